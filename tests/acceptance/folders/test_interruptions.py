import itertools
import signal

import pytest

from tests.support.clips import count_frames, make_clip
from tests.support.service import free_port, until
from transcoder.cli.folders.outages import Outages, RunStopped
from transcoder.client import AsyncClient, Client

ECHO = ("--type", "echo")


def nth(number, method, ending=""):
    seen = itertools.count(1)
    return lambda r: r.command == method and r.path.endswith(ending) and next(seen) == number


def half_of(is_the_moment):
    def cut(request):
        if is_chosen := is_the_moment(request):
            request.body = request.body[: len(request.body) // 2]
        return is_chosen

    return cut


def test_thirty_lessons_interrupted_again_and_again_cost_thirty_jobs_and_one_upload(
    folders, tmp_path
):
    clip = make_clip(tmp_path / "clip.mp4", seconds=0.2, size="64x64", audio=False)
    lessons = [f"week {number // 10}/lesson {number}" for number in range(30)]
    folders.write({f"{lesson}.mov": clip.read_bytes() for lesson in lessons})

    folders.interrupt(half_of(nth(3, "PATCH")))
    folders.interrupt(nth(3, "POST", "/api/jobs"))
    stopped = folders.interrupt(nth(3, "PATCH"), signal.SIGINT)
    folders.interrupt(nth(2, "GET", ".mp4"))
    so_far = folders.results()
    folders.run("--priority", "high")

    assert "Run the same command again" in stopped.log
    assert "Traceback" not in stopped.log
    assert folders.results().keys() == {f"{lesson}.mp4" for lesson in lessons}
    assert so_far.items() <= folders.results().items()
    assert count_frames(folders.out / "week 2/lesson 29.mp4") == count_frames(clip)
    assert [job["status"] for job in folders.jobs()] == ["COMPLETED"] * 30
    assert folders.proxy.uploaded == 30 * clip.stat().st_size
    assert list((folders.out / ".transcoder/staging").rglob("*")) == []


def test_lost_replies_cost_no_second_job(folders):
    folders.write({"a.txt": b"content"})
    moments = [half_of(nth(1, "PATCH")), nth(1, "POST", "/api/jobs"), nth(1, "GET", ".bin")]
    folders.proxy.fault = lambda request: any(each(request) for each in moments) and (lambda: None)

    folders.run(*ECHO)

    assert folders.results() == {"a.bin": b"content"}
    assert (len(folders.jobs()), folders.proxy.uploaded) == (1, len(b"content"))


def test_an_upload_that_expired_meanwhile_is_sent_again(folders):
    folders.write({"a.txt": b"content"})
    paths = []
    moment = half_of(nth(1, "PATCH"))
    folders.interrupt(lambda r: moment(r) and not paths.append(r.path), options=ECHO)
    with Client(folders.service.url) as client:
        client.delete_upload(paths[0])

    folders.run(*ECHO)

    assert folders.results() == {"a.bin": b"content"}


def test_a_file_that_changes_during_its_upload_gives_no_result(folders):
    folders.write({"a.txt": b"first"})
    moment = nth(1, "PATCH")
    folders.proxy.fault = lambda request: moment(request) and folders.write({"a.txt": b"second"})

    assert "changed while it was being converted" in folders.run(*ECHO, expect=1).stderr
    assert (folders.results(), folders.jobs()) == ({}, [])
    folders.run(*ECHO)
    assert folders.results() == {"a.bin": b"second"}


async def test_a_run_gives_up_on_a_service_that_stays_away():
    said = []
    async with AsyncClient(f"127.0.0.1:{free_port()}") as client:
        with pytest.raises(RunStopped, match="transcoder serve"):
            await Outages(client, 0, said.append).outlasting(client.jobs)
    assert said[0].startswith("Waiting for the service")


def test_a_file_that_grows_after_its_upload_gives_no_result(folders):
    folders.write({"a.txt": b"the first half"})
    moment = nth(1, "POST", "/api/jobs")
    folders.proxy.fault = lambda r: (
        moment(r) and folders.write({"a.txt": b"the first half, and more"})
    )

    folders.run(*ECHO, expect=1)

    assert folders.results() == {}


def test_limits_cancels_and_a_restart_of_the_service(folders_on, cluster):
    """One test, since each service takes seconds to start."""
    service = cluster.serve(0, api_key="secret")
    folders = folders_on(cluster, service)
    with Client(service.url, "secret") as admin:
        admin.create_account("school", max_waiting_jobs=2, max_event_streams=1)
        cluster.settings["api_key"] = admin.create_key("school").key
    folders.write({f"{number}.txt": b"%d" % number for number in range(5)})

    once = folders.start(*ECHO)
    until(lambda: len(folders.jobs()) == 2, "as many jobs as the account may have")
    once.stop(signal.SIGINT)
    assert folders.proxy.uploaded == 2
    service.call("POST", f"/api/jobs/{folders.jobs()[0]['id']}/cancel")
    service.kill()

    watching = folders.start(*ECHO, "--watch", "--settle-seconds", "0.2")
    watching.wait_for_log("Waiting for the service")
    folders.service = cluster.serve(api_key="secret")
    for number in range(5):
        watching.wait_for_log(f"out/{number}.bin")

    assert watching.stop(signal.SIGINT) == 0
    assert folders.results() == {f"{number}.bin": b"%d" % number for number in range(5)}
    assert (len(folders.jobs()), folders.proxy.uploaded) == (5, 5)
