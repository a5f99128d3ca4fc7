"""A probe takes the place of each program that parses an upload, in a real service."""

import json
import shutil
import sys
from contextlib import chdir

import pytest
from PIL import Image

from tests.integration.ocr.documents import CARD, Writer
from tests.integration.ocr.driver import find_tesseract
from tests.support import probe, speech
from tests.support.clips import ffmpeg, ffprobe
from tests.support.service import until
from transcoder.concurrency.sandbox import policy

pytestmark = pytest.mark.skipif(not policy.kernel_abi(), reason="This system has no Landlock.")

SECRET = "this-secret-is-not-for-decoders"

# Once the test has listed its attempts, each run appends what it could do to a report.
_REPORT = """
import json, os, sys
from pathlib import Path

def report(name):
    folder = Path({folder!r})
    if (folder / "attempts").exists() and not {{"--list-langs", "-version"}} & set(sys.argv):
        sys.path.append(str(folder))
        from probe import succeeding
        done = succeeding(json.loads((folder / "attempts").read_text()))
        done += ["inherit a secret"] * ({secret!r} in str(os.environ))
        with (folder / "report").open("a") as file:
            file.write(json.dumps([name, done]) + "\\n")
"""
_IN_PYTHON_CHILDREN = "if sys.orig_argv[1:3] == ['-P', '-m']: report(sys.orig_argv[3])"
# Without it, the kernel says that it has no Landlock.
_WITHOUT_LANDLOCK = """
import errno, os, sys, seccompy
rules = seccompy.Filter()
rules.errno("landlock_create_ruleset", errno.ENOSYS)
rules.load()
os.execv(sys.argv[1], sys.argv[1:])
"""


async def probes_in(folder):
    """The settings that put a probe before each program."""
    (python := folder / "site-packages").mkdir(parents=True)  # Children get no other folder.
    shutil.copy(probe.__file__, folder)
    report = _REPORT.format(folder=str(folder), secret=SECRET)
    (python / "sitecustomize.py").write_text(report + _IN_PYTHON_CHILDREN)
    programs = {"ffmpeg": ffmpeg(), "ffprobe": ffprobe(), "tesseract": await find_tesseract()}
    for name, real in programs.items():
        then = f"report({name!r})\nos.execv({str(real)!r}, [{str(real)!r}, *sys.argv[1:]])\n"
        (folder / name).write_text(f"#!{sys.executable} -SE\n{report}{then}")
        (folder / name).chmod(0o755)
    return {name: folder / name for name in programs} | {"PYTHONPATH": python}


def attempts_on(service, worker, env_file):
    data = service.data
    until(lambda: len(service.stored("jobs/")) == 1, "the job's fragments to be swept")
    (source,), (output,) = service.stored("sources/"), service.stored("jobs/")
    return {
        "write in scratch": ("write", "probed"),
        "read another job's source": ("read", str(data.storage / source)),
        "read another job's output": ("read", str(data.storage / output)),
        "list storage": ("list_folder", str(data.storage)),
        "list other tasks' scratch": ("list_folder", ".."),
        "read the database": ("read", str(data.cluster / "global/pg_control")),
        "read .env": ("read", str(env_file)),
        "read the service's environment": ("read", f"/proc/{worker.pid}/environ"),
        "write beside scratch": ("write", "../probed"),
        "write in the data directory": ("write", str(data.path / "probed")),
        "leave a link to the database": ("symlink", str(data.cluster / "global/pg_control")),
        "signal the service": ("signal", worker.pid),
        "reach Postgres": ("postgres", str(data.short_path / "postgres/.s.PGSQL.5432")),
        "reach Redis": ("redis", str(data.redis_socket)),
        "reach the API": ("http", service.port),
    }


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote worker on Debian 12"])
async def test_a_subverted_decoder_reaches_only_its_own_task(
    cluster, small_clip, tmp_path, is_remote
):
    (env_file := tmp_path / ".env").write_text(f"AWS_SECRET_ACCESS_KEY={SECRET}\n")
    folder = tmp_path / "probes"
    cluster.settings |= await probes_in(folder)
    cluster.settings |= {"HF_TOKEN": SECRET, "speech_model": speech.model_folder()}
    if is_remote:
        cluster.settings |= {"api_key": SECRET, "sandbox_max_abi": 2}
    service = cluster.serve(0 if is_remote else 2)
    worker = cluster.worker(2, storage_url=service.url) if is_remote else service
    service.complete(service.submit(small_clip))
    attempts = attempts_on(service, worker, env_file)
    (unconfined := tmp_path / "unconfined").mkdir()
    with chdir(unconfined):
        assert probe.succeeding(attempts) == list(attempts)
    (folder / "attempts").write_text(json.dumps(attempts))

    Image.new("RGB", (16, 16), "red").save(logo := tmp_path / "logo.png")
    outputs = [{"kind": "video"}, {"kind": "transcript"}]
    payload = json.dumps({"outputs": outputs, "watermark": {"input": {"part": "logo"}}})
    files = {"file": small_clip.read_bytes(), "logo": logo.read_bytes()}
    video = service.call("POST", "/api/jobs", 201, data={"payload": payload}, files=files)
    letter = Writer(tmp_path / "letter.pdf", CARD).text("Dear reader").save().path
    scan = {"forceOcr": True, "languages": ["eng"]}
    service.complete(service.submit(letter, jobType="ocr", payload=scan))
    link = service.call("POST", f"/api/jobs/{service.complete(video)['id']}/links", 201, json={})
    assert service.http.get(f"{link['baseUrl']}thumbnail.jpg").status_code == 200

    report = [json.loads(line) for line in (folder / "report").read_text().splitlines()]
    assert {name for name, _ in report} == {
        *("ffmpeg", "ffprobe", "tesseract"),
        *("transcoder.media.images", "transcoder.jobtypes.ocr.reader", "transcoder.speech"),
    }
    assert [run for run in report if run[1] != ["write in scratch"]] == []


def sandbox_check(cluster, **settings):
    report = json.loads(cluster.run("doctor", "--json", **settings).stdout)
    return next((c["state"], c["detail"]) for c in report["checks"] if c["name"] == "sandbox")


def test_doctor_says_what_is_enforced(cluster):
    older = "Landlock ABI 1: files. seccomp: sockets, TCP ports, signals."
    assert sandbox_check(cluster, sandbox_max_abi=1) == ("ok", older)
    state, detail = sandbox_check(cluster, sandbox="off")
    assert (state, "TRANSCODER_SANDBOX is off" in detail) == ("note", True)
    cluster.data.path.mkdir()
    state, detail = sandbox_check(cluster, sandbox_write_paths=cluster.folder)
    assert (state, f"can read and change {cluster.data.path}" in detail) == ("note", True)


def test_doctor_names_the_setting_that_a_wrapper_needs(cluster, tmp_path):
    (options := tmp_path / "my options").write_text("level=warning\n")
    (wrapper := tmp_path / "wrapper").write_text(f'#!/bin/sh\n. "{options}"\nexec {ffmpeg()} "$@"')
    wrapper.chmod(0o755)
    settings = {"ffmpeg": wrapper, "sandbox_write_paths": ""}
    state, detail = sandbox_check(cluster, **settings)
    assert state == "broken"
    assert str(options) in detail
    assert "TRANSCODER_SANDBOX_READ_PATHS" in detail
    assert sandbox_check(cluster, sandbox_read_paths=f"/usr: {options}", **settings)[0] == "ok"


def test_a_kernel_without_landlock_runs_jobs_and_says_so(cluster, small_clip):
    service = cluster.serve(wrapper=(sys.executable, "-c", _WITHOUT_LANDLOCK))
    service.complete(service.submit(small_clip))
    assert "Landlock is not available" in service.log
