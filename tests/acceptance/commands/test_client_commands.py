import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.clips import count_frames
from tests.support.service import COMMAND, Cluster, free_port
from tests.support.web import web_server
from transcoder.cli import job_filters
from transcoder.cli.commands import keys
from transcoder.domain.access import Scope
from transcoder.domain.jobs import Status


@pytest.fixture
def run(service, tmp_path):
    """Runs a command in an empty directory, against the shared service."""
    with Cluster(tmp_path, url=service.url) as commands:
        yield lambda *arguments: commands.run(*arguments, url=service.url)


def test_submit_saves_the_result_and_jobs_shows_and_deletes_it(run, small_clip, tmp_path):
    done = run("submit", small_clip, "--out", "out.mp4", "--external-id", tmp_path.name)

    assert (done.returncode, done.stdout) == (0, "out.mp4\n")
    assert count_frames(tmp_path / "out.mp4") == count_frames(small_clip)
    listing = run("jobs", "list", "--external-id", tmp_path.name, "--json").stdout
    (job,) = json.loads(listing)["items"]
    assert "video.mp4" in run("jobs", "show", job["id"]).stdout
    saved = json.loads(run("jobs", "download", job["id"], "--json").stdout)["path"]
    assert (tmp_path / saved).read_bytes() == (tmp_path / "out.mp4").read_bytes()
    assert run("jobs", "delete", job["id"]).returncode == 0
    assert "Job not found" in run("jobs", "show", job["id"]).stderr


def test_attempts_can_be_listed_in_pages(run, service):
    job = service.complete(service.submit(jobType="scripted", payload={"parts": 2}))
    ids = [attempt["id"] for attempt in service.attempts(job)]

    first = run("jobs", "attempts", job["id"], "--limit", "3")
    rest = run("jobs", "attempts", job["id"], "--after", ids[2], "--json")

    assert len(first.stdout.splitlines()) == 1 + 3
    assert f"--after {ids[2]}" in first.stderr
    assert [attempt["id"] for attempt in json.loads(rest.stdout)] == ids[3:]


def test_a_directory_gets_every_output(run, small_clip, tmp_path):
    assert run("submit", small_clip, "--preset", "stream", "--out", "talk").returncode == 0

    outputs = json.loads((tmp_path / "talk/metadata.json").read_text())["result"]["outputs"]
    assert {"hls", "poster", "sprites"} <= {output["kind"] for output in outputs}
    assert all((tmp_path / "talk" / output["path"]).is_file() for output in outputs)
    assert count_frames(tmp_path / "talk" / outputs[0]["path"]) == count_frames(small_clip)


def test_one_bad_input_of_several_is_reported_and_the_others_are_saved(run, small_clip, tmp_path):
    (tmp_path / "notes.mov").write_text("not a video")
    (tmp_path / "empty.mov").touch()
    with web_server(lambda request: request.reply(body=small_clip.read_bytes())) as origin:
        inputs = ["notes.mov", "empty.mov", small_clip, f"{origin.url}/remote.mp4"]
        done = run("submit", *inputs, "--out", "all")

    assert done.returncode == 1
    assert "unsupported_media" in done.stderr
    assert "empty.mov: The `file` is empty." in done.stderr
    assert len(list((tmp_path / "all").glob("*.mp4"))) == 2


def test_a_job_can_be_left_cancelled_and_retried(run):
    waiting = ("--type", "scripted", "--payload", '{"needs": ["luck"]}')
    job_id = run("submit", *waiting, "--no-wait").stdout.strip()

    assert "CANCELLED" in run("jobs", "cancel", job_id).stdout
    assert "QUEUED" in run("jobs", "retry", job_id).stdout
    assert re.search("Waiting for .*luck", run("jobs", "list").stdout)
    assert "healthy" in run("workers").stdout


def test_a_job_that_refuses_is_named_and_the_others_go_ahead(run, service):
    ended = service.complete(service.submit(jobType="scripted"))["id"]
    waiting = service.submit(jobType="scripted", payload={"needs": ["luck"]})["id"]

    done = run("jobs", "cancel", ended, waiting)

    assert (done.returncode, done.stdout.split()) == (1, [waiting, "CANCELLED"])
    assert f"{ended}: The job is COMPLETED" in done.stderr


def test_a_result_that_cannot_be_saved_still_gives_its_jobs_id(run, service, tmp_path):
    (tmp_path / "file").touch()

    done = run("submit", "--type", "scripted", "--payload", "{}", "--out", "file/out.txt")

    assert done.returncode == 1
    assert service.job({"id": done.stdout.strip()})["status"] == "COMPLETED"


def test_the_choices_that_help_spells_out_are_the_real_ones():
    assert (set(job_filters._STATUSES), set(keys._SCOPES)) == (set(Status), set(Scope))


def test_a_job_that_is_playable_but_unfinished_has_nothing_to_download(run, service, tmp_path):
    (tmp_path / "part0.txt").touch()
    job = service.submit(
        jobType="scripted", payload={"parts": 2, "wait_for": f"{tmp_path}/{{name}}"}
    )
    service.wait(job, lambda state: state["playable"])

    done = run("jobs", "download", job["id"], "--out", "out.txt")
    service.call("DELETE", f"/api/jobs/{job['id']}")

    assert done.returncode == 1
    assert "so it has no results" in done.stderr


def test_a_terminal_gets_progress_bars_and_no_control_codes_from_a_name(
    service, small_clip, tmp_path
):
    source = shutil.copy(small_clip, tmp_path / "[bold]\x1b[31ma.mp4")
    ours, theirs = pty.openpty()
    command = [*COMMAND, "submit", source, "--url", service.url, "--out", tmp_path / "out.mp4"]
    shown = b""
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)

    assert b"100%" in shown
    assert b"[bold]\\x1b[31ma.mp4" in shown


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["submit", "missing.mov"], "missing.mov is not a file"),
        (["submit", "a.mov", "--out", "a.mov"], "overwrite"),
        (["submit", "a.mov", "--preset", "9p"], "9p"),
        (["submit", "a.mov", "--payload", "{"], "--payload"),
        (["submit", "a.mov", "--metadata", '{"a": NaN}'], "--metadata"),
        (["jobs", "show", "17"], "UUID"),
        (["jobs", "list", "--url", f"http://127.0.0.1:{free_port()}"], "transcoder serve"),
    ],
    ids=range(7),
)
def test_a_mistake_is_reported_without_a_traceback(run, tmp_path, arguments, said):
    (tmp_path / "a.mov").write_text("a")

    done = run(*arguments)

    assert done.returncode != 0
    assert said in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("code", ["-m transcoder --help", "-c import\ttranscoder.client"])
def test_help_and_the_client_import_none_of_the_servers_libraries(code):
    command = [sys.executable, "-X", "importtime", *code.split(" ")]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip().split(".")[0] for line in trace.splitlines()}

    assert "transcoder" in imported
    server = {"litestar", "piccolo", "asyncpg", "redis", "uvicorn", "rattler", "obstore", "loguru"}
    assert not imported & server
