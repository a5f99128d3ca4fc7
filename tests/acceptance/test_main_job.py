"""Upload a video, get a checked 720p MP4."""

import json
import signal
import uuid
from datetime import datetime

import pytest

from tests.support.clips import count_frames, make_clip, stream
from tests.support.service import is_alive, until
from tests.support.throttle import Throttle, slowed_encoder


def test_an_upload_becomes_a_720p_mp4_that_starts_before_it_is_downloaded(service, tmp_path):
    source = make_clip(tmp_path / "talk.avi", seconds=0.6, size="1600x900")

    job = service.submit(source, externalId="talk-1", metadata={"by": "é"})
    done = service.complete(job)
    output = service.download(job, tmp_path / "out.mp4")

    uuid.UUID(job["id"])
    assert job["createdAt"].endswith("Z")
    assert (job["status"], job["filename"], job["metadata"]) == ("QUEUED", "talk.avi", {"by": "é"})
    assert (done["progress"], done["retryCount"], done["failureCode"]) == (100, 0, None)
    times = [datetime.fromisoformat(done[f"{at}At"]) for at in ("created", "started", "finished")]
    assert times == sorted(times)
    video = stream(output, "video")
    assert (video["codec_name"], video["width"], video["height"]) == ("h264", 1280, 720)
    assert stream(output, "audio")["codec_name"] == "aac"
    assert abs(count_frames(output) - count_frames(source)) <= 1
    assert b"moov" in output.read_bytes()[:128]
    (listed,) = done["result"]["outputs"]
    assert listed["bytes"] == output.stat().st_size
    assert service.http.get(listed["url"]).content == output.read_bytes()


def test_a_file_that_is_not_media_fails_at_once(service, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video\n" * 100)

    job = service.wait(service.submit(tmp_path / "notes.mp4"))

    assert (job["status"], job["failureCode"]) == ("FAILED", "unsupported_media")
    assert len(service.attempts(job)) == 1


def test_a_second_job_can_use_the_source_of_the_first(service, small_clip, tmp_path):
    first = service.complete(service.submit(small_clip))
    second = service.submit(payload={"input": {"jobId": first["id"]}, "preset": "360p"})
    service.call("DELETE", f"/api/jobs/{first['id']}")

    assert service.complete(second)["filename"] == small_clip.name
    assert stream(service.download(second, tmp_path / "out.mp4"), "video")["height"] == 90


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("../../etc/passwd.mp4", "passwd.mp4"),
        ("-i $(touch x); é'.mp4", "-i $(touch x); é'.mp4"),
        ("concat:a|b.m3u8", "concat:a|b.m3u8"),
    ],
)
def test_a_file_name_is_only_ever_a_label(service, small_clip, name, shown):
    reply = service.http.post("/api/jobs", files={"file": (name, small_clip.read_bytes())})
    job = service.complete(reply.json()["data"])

    assert job["filename"] == shown
    assert not any(shown in key for key in service.stored())
    assert not any(shown in (run["command"] or "") for run in service.attempts(job))


def test_progress_rises_in_steps_and_is_100_only_when_completed(cluster, tmp_path):
    throttle = Throttle(tmp_path)
    throttle.slow_down(2)
    service = cluster.serve(ffmpeg=throttle.path)
    job = service.submit(make_clip(tmp_path / "clip.mp4", seconds=8, size="160x90"))

    with service.events(job) as events:
        seen = [(state, service.job(job)) for state in events]

    for states in zip(*seen, strict=True):
        progress = [state["progress"] for state in states]
        assert progress == sorted(progress)
        assert len({value for value in progress if 0 < value < 100}) >= 3
        assert all((s["progress"] == 100) == (s["status"] == "COMPLETED") for s in states)
        assert states[-1]["status"] == "COMPLETED"


def test_a_job_waits_for_a_worker_that_joins_the_data_directory(cluster, small_clip):
    service = cluster.serve(workers=0)
    job = service.submit(small_clip)
    waiting = service.job(job)
    assert (waiting["status"], waiting["waitingFor"], service.workers()) == ("QUEUED", "worker", [])

    cluster.worker(2)

    service.complete(job)
    (worker,) = until(lambda: [worker for worker in service.workers() if worker["healthy"]])
    assert worker["slots"] == 2


def test_ctrl_c_leaves_nothing_behind_and_a_restart_finishes_the_work(cluster, small_clip):
    throttle = Throttle(cluster.folder)
    throttle.slow_down()
    service = cluster.serve(1, ffmpeg=throttle.path, drain_seconds=0.2)
    finished = service.complete(service.submit(jobType="scripted"))
    running = service.submit(make_clip(cluster.folder / "long.mp4", seconds=6, size="160x90"))
    slowed_encoder(service)
    queued = service.submit(small_clip)
    children = service.descendants()
    assert {"ffmpeg", "postgres", "redis-server"} <= {child.name() for child in children}

    with service.events(queued) as events:
        assert service.stop(signal.SIGINT) == 0
        assert {state["status"] for state in events} == {"QUEUED"}

    assert not any(map(is_alive, children))
    throttle.release()
    service = cluster.serve(ffmpeg=throttle.path)
    assert service.job(finished) == finished
    assert [service.complete(job)["retryCount"] for job in (running, queued)] == [0, 0]


def test_log_lines_are_json_that_names_worker_job_and_request(cluster):
    service = cluster.serve(api_key="a-secret-key", log_level="debug")
    reply = service.post_job(jobType="scripted", headers={"X-Request-Id": "mine-1"})
    job = service.complete(reply.json()["data"])
    link = service.call("POST", f"/api/jobs/{job['id']}/links", 201)["baseUrl"]
    service.http.get(link + "out.txt")
    service.stop()

    lines = [json.loads(line) for line in service.log.splitlines() if line.startswith("{")]
    assert all({"time", "level", "message", "worker", "job", "request"} <= set(x) for x in lines)
    assert any((line["job"], line["request"]) == (job["id"], "mine-1") for line in lines)
    assert reply.headers["X-Request-Id"] == "mine-1"
    assert "a-secret-key" not in service.log
    assert link.split("/")[-2] not in service.log
