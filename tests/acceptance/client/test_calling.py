"""The synchronous client wherever it is called from, and the asynchronous one's manners."""

import asyncio
import itertools
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio
import psutil
import pytest

from tests.support.clips import count_frames
from tests.support.service import ROOT
from transcoder.client import AsyncClient, Client, ClientError, Unreachable
from transcoder.client.uploads import SourceFile

CONTENT = random.Random(1).randbytes(3_500_000)
STUCK = {"job_type": "scripted", "payload": {"needs": ["luck"]}}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in.bin").write_bytes(CONTENT)
    return tmp_path / "in.bin"


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


def open_under(folder):
    return [each.path for each in psutil.Process().open_files() if str(folder) in each.path]


def test_threads_share_a_client_and_callbacks_run_in_the_callers_thread(client, file):
    def round_trip(number):
        threads = set()

        def note(*values):
            threads.add(threading.get_ident())

        job = client.submit(file, job_type="echo", resumable=bool(number % 2), on_upload=note)
        saved = client.download(client.wait(job, on_change=note), f"{file}{number}", on_bytes=note)
        return saved.read_bytes() == CONTENT and threads == {threading.get_ident()}

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trip, range(4)))


def test_an_iteration_that_began_inside_an_event_loop_outlives_the_loop(client):
    job = client.submit(**STUCK)
    states = client.watch(job)

    async def as_in_a_notebook():
        return next(states)

    assert asyncio.run(as_in_a_notebook()).status == "QUEUED"
    client.cancel(job)
    assert [*states][-1].status == "CANCELLED"


def test_ctrl_c_leaves_no_file_and_a_client_that_works(client, file, tmp_path):
    job = client.wait(client.submit(file, job_type="echo"))

    def press(*values):
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for interrupted in (
            partial(client.download, job, tmp_path / "out.bin", on_bytes=press),
            partial(client.submit, file, job_type="echo", on_upload=press),
            partial(client.wait, job, on_change=press),
        ):
            with pytest.raises(KeyboardInterrupt):
                interrupted()
    finally:
        signal.signal(signal.SIGINT, before)

    assert (list(tmp_path.iterdir()), open_under(tmp_path)) == ([file], [])
    assert client.job(job).status == "COMPLETED"


def test_wait_gives_up_after_its_timeout(client):
    job = client.submit(**STUCK)
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.2)
    client.delete(job)


def test_an_upload_is_not_resumed_with_another_file(client, file):
    upload_id = client.create_upload(file)
    file.write_bytes(b"other")
    with pytest.raises(ClientError, match="other than"):
        client.resume_upload(upload_id, file)
    client.delete_upload(upload_id)


async def test_a_service_that_never_answers_is_a_time_out(file):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with Client(url, timeout=0.05) as client, pytest.raises(Unreachable):
            client.submit(file)
        async with AsyncClient(url, timeout=0.05) as client:
            with pytest.raises(Unreachable, match="Timeout"):
                await client.jobs()
            assert not await client.is_healthy()


async def test_the_event_loop_touches_no_file(service, file, tmp_path, monkeypatch):
    loop_thread, touched, seen = threading.get_ident(), [], []
    is_listening = True

    def audit(event, arguments):
        is_ours = is_listening and threading.get_ident() == loop_thread
        if is_ours and event.startswith(("open", "os.")) and str(tmp_path) in repr(arguments):
            touched.append(event)

    def read(self, size, real=SourceFile.read):
        audit("open", self.name)
        return real(self, size)

    async def on_change(job):
        seen.append(job.status)

    monkeypatch.setattr(SourceFile, "read", read)
    sys.addaudithook(audit)
    try:
        async with AsyncClient(service.url) as client:
            job = await client.submit(
                file, job_type="echo", payload={"also": [file]}, resumable=False
            )
            await client.delete_upload(await client.upload(file))
            await client.wait(job, on_change=on_change)
            await client.download(job, tmp_path / "new/out.bin")
            await client.download_all(job, tmp_path / "all")
    finally:
        is_listening = False

    assert (touched, seen[-1]) == ([], "COMPLETED")
    assert (tmp_path / "new/out.bin").read_bytes() == CONTENT
    assert (tmp_path / "all/also/0").read_bytes() == b"in.bin:" + CONTENT


@pytest.mark.parametrize("by", ["asyncio", "anyio"])
async def test_a_cancel_during_any_work_on_a_file_leaves_nothing_open_or_half_written(
    by, service, file, tmp_path, monkeypatch
):
    loop = asyncio.get_running_loop()

    async def is_cancelled_at(step, work):
        steps, scope = itertools.count(), anyio.CancelScope()

        def in_thread(*arguments):
            if next(steps) == step:
                loop.call_soon(task.cancel if by == "asyncio" else scope.cancel)
            return type(loop).run_in_executor(loop, *arguments)

        async def scoped():
            with scope:
                await work()

        with monkeypatch.context() as patch:
            patch.setattr(loop, "run_in_executor", in_thread)
            await asyncio.wait([task := asyncio.create_task(scoped())])
        assert task.cancelled() or task.exception() is None
        return next(steps) > step

    async with AsyncClient(service.url) as client:
        job = await client.wait(await client.submit(file, job_type="echo"))
        for work in (
            partial(client.download, job, tmp_path / "copy.bin"),
            partial(client.download_all, job, tmp_path),
            partial(client.submit, file, job_type="echo"),
        ):
            step = 0
            while await is_cancelled_at(step, work):
                step += 1
                assert open_under(tmp_path) == []
                assert {each.name for each in tmp_path.iterdir()} <= {
                    "in.bin",
                    "copy.bin",
                    "metadata.json",
                }
                assert all(each.read_bytes() == CONTENT for each in tmp_path.glob("*.bin"))
            assert step > 3


def test_the_manuals_example_for_asyncio_saves_a_result(service, small_clip, tmp_path):
    shutil.copy(small_clip, tmp_path / "talk.mov")
    (example,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/client.md").read_text(), re.S)

    environment = os.environ | {"TRANSCODER_URL": service.url}
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, env=environment, check=True)

    assert count_frames(tmp_path / "talk-360p.mp4") == count_frames(small_clip)
