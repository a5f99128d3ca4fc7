"""The programs that a page runs, and the copy of the document that they read."""

import subprocess
import sys
from types import SimpleNamespace

import anyio
import psutil
import pytest

from tests.integration.ocr.documents import CARD, Writer
from tests.integration.ocr.driver import Driver
from transcoder.domain.errors import AttemptFailed, SetupError
from transcoder.jobtypes.ocr.source_cache import SourceCache
from transcoder.storage.local import LocalStorage


@pytest.fixture
def document(tmp_path):
    writer = Writer(tmp_path / "two.pdf", CARD).text("The harbour").next_page().text("The river")
    return writer.save().path


def fake_tesseract(folder, script):
    """A Tesseract that has English, and runs this script for a page."""
    path = folder / "tesseract"
    path.write_text(f'#!/bin/sh\n[ "$1" = --list-langs ] && echo eng && exit\n{script}\n')
    path.chmod(0o755)

    async def program():
        return path

    return program


def descendants():
    return {process.pid for process in psutil.Process().children(recursive=True)}


async def test_a_page_that_hangs_is_stopped_with_all_its_processes(tmp_path, document):
    before = descendants()
    driver = Driver(tmp_path, fake_tesseract(tmp_path, "sleep 600"), ocr_page_seconds=1)
    with pytest.raises(AttemptFailed, match="Page 1 took over 1 s"):
        await driver.run(document, forceOcr=True)
    assert descendants() <= before


async def test_tesseract_sees_no_secret_and_its_failure_is_retried(tmp_path, document, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    driver = Driver(tmp_path, fake_tesseract(tmp_path, f"env > {tmp_path}/env; exit 3"))
    with pytest.raises(AttemptFailed, match="exit status 3"):
        await driver.run(document, forceOcr=True)
    assert "OMP_THREAD_LIMIT=1" in (tmp_path / "env").read_text()
    assert "hunter2" not in (tmp_path / "env").read_text()


async def test_a_failed_install_is_retried_and_says_what_to_do(tmp_path, document):
    async def program():
        raise SetupError("Tesseract could not be installed: check the network.")

    with pytest.raises(AttemptFailed, match="check the network") as raised:
        await Driver(tmp_path, program).run(document, forceOcr=True)
    assert raised.value.code == "ocr_unavailable"


async def test_one_reader_takes_several_pages_and_exits_when_idle(tmp_path, tesseract, document):
    before = descendants()
    await Driver(tmp_path, tesseract).run(document)
    assert len(descendants() - before) <= 2  # The reader and its guard.
    while descendants() - before:
        await anyio.sleep(0.05)


async def test_a_remote_document_is_downloaded_once_for_all_its_pages(
    tmp_path, tesseract, document
):
    reads = []

    class Remote(LocalStorage):
        async def local_path(self, key):
            return None

        def read(self, key, *span):
            reads.append(key)
            return super().read(key, *span)

    run = await Driver(tmp_path, tesseract, Remote).run(document)
    assert run.contents == ["The harbour", "The river"]
    assert sum(key.startswith("sources/") for key in reads) == 1


async def test_the_copy_of_a_document_is_deleted_when_idle(tmp_path, monkeypatch):
    monkeypatch.setattr("transcoder.jobtypes.ocr.source_cache._IDLE_SECONDS", 0)

    async def locate(file):
        return "remote:"

    async def fetch(file):
        (tmp_path / "fetched").write_text("a document")
        return tmp_path / "fetched"

    source = SimpleNamespace(key="key")
    context = SimpleNamespace(
        input_file=source, scratch=tmp_path / "task", locate=locate, fetch=fetch
    )
    async with SourceCache().local_path(context) as copy:
        assert copy.read_text() == "a document"
    while copy.exists():
        await anyio.sleep(0.01)


def test_the_service_itself_loads_neither_pillow_nor_pdfium():
    script = """
import sys, transcoder.cli.serve
from transcoder.jobtypes import ocr
ocr.job_type(ocr.Settings(), None)
sys.exit(" ".join(name for name in sys.modules if name.startswith(("PIL", "pypdfium2"))) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
