"""What an autoscaler reads, from two APIs, while workers come and go."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import psutil

from tests.support import internals
from tests.support.clips import make_clip
from tests.support.metrics import scrape
from tests.support.service import TIMEOUT, free_port, until
from tests.support.wrappers import holding_chunks
from transcoder.client import Client

NAMES = ("ready_tasks", "running_tasks", "unmatched_tasks", "slots_wanted")


def load(*services):
    """Ready, running, unmatched and wanted, if every API says the same."""
    found = {tuple(metrics.get((name,)) for name in NAMES) for metrics in map(scrape, services)}
    return found.pop() if len(found) == 1 else None


def test_from_no_worker_to_work_and_back(cluster, tmp_path):
    cluster.settings |= {"api_key": "operator", "retry_delay": 3600, "drain_seconds": TIMEOUT}
    api = cluster.serve(0)
    servers = {"database_url": cluster.data.database_url, "redis_url": cluster.data.redis_url}
    apis = (api, cluster.serve(0, port=free_port(), **servers))
    gate, fault = tmp_path / "gate", tmp_path / "fault"
    fault.touch()
    assert load(*apis) == (0, 0, 0, 0)
    assert api.http.get("/healthz").json()["status"] == "ok"

    # With no worker, jobs are accepted. An account counts only up to its limit.
    with Client(api.url, "operator") as admin:
        key = admin.create_key(admin.create_account("shop", max_running_tasks=2)).key
    held = {"jobType": "scripted", "payload": {"wait_for": str(gate)}}
    jobs = [api.submit(headers={"Authorization": f"Bearer {key}"}, **held) for _ in range(5)]
    failing = apis[1].submit(jobType="scripted", payload={"fail_while": str(fault)})
    assert api.job(failing)["waitingFor"] == "worker"
    assert load(*apis) == (3, 0, 0, 3)

    # Running tasks keep their worker. A retry that is not due wants none.
    worker = cluster.worker(4)
    api.wait(failing, lambda job: job["waitingFor"] == "retry")
    until(lambda: load(*apis) == (0, 2, 0, 2), "two running tasks")

    # A worker that is scaled away finishes its tasks, which count until then.
    worker.popen.terminate()
    worker.wait_for_log("Stopping")
    assert load(*apis) == (0, 2, 0, 2)
    gate.touch()
    assert worker.popen.wait(TIMEOUT) == 0
    assert [api.job(job)["status"] for job in jobs].count("COMPLETED") == 2
    assert load(*apis) == (2, 0, 0, 2)

    # The retry falls due with no worker alive.
    fault.unlink()
    internals.sql(cluster, "UPDATE tasks SET run_at = now() WHERE failures > 0")
    assert load(*apis) == (3, 0, 0, 3)
    cluster.worker(4)
    for job in (*jobs, failing):
        api.complete(job)
    assert load(*apis) == (0, 0, 0, 0)

    # More workers of this kind would not help these, so they keep only one.
    for _ in range(3):
        api.submit(jobType="scripted", payload={"needs": ["a miracle"]})
    until(lambda: load(*apis) == (0, 0, 3, 1), "the worker's heartbeat")

    # Without Redis nothing is known of the workers.
    with internals.frozen([psutil.Process(internals.redis_pid(cluster.data))]):
        assert load(*apis) == (3, 0, 0, 3)


def test_the_task_of_the_last_worker_is_ready_again_once_that_is_lost(cluster, tmp_path):
    cluster.settings["lease_seconds"] = 2
    api, worker = cluster.serve(0), cluster.worker()
    job = api.submit(jobType="scripted", payload={"wait_for": str(tmp_path / "never")})
    api.wait(job, lambda job: job["status"] == "PROCESSING")

    worker.kill()

    def is_ready():
        found = load(api)
        assert found in ((0, 1, 0, 1), (1, 0, 0, 1))
        return found[0]

    until(is_ready, "the API to take the task back")


def test_a_viewers_segments_count_once_however_many_ask(cluster, tmp_path):
    gate = tmp_path / "gate"
    cluster.settings |= {"stall_seconds": 10 * TIMEOUT, "segment_wait_seconds": TIMEOUT / 2}
    api = cluster.serve(0)
    worker = cluster.worker(2, drain_seconds=0, ffmpeg=holding_chunks(tmp_path / "ffmpeg", gate))
    clip = make_clip(tmp_path / "in.mp4", seconds=4, size="256x144")
    ladder = {"kind": "hls", "resolutions": [72, 144], "segmentSeconds": 1}
    job = api.wait(api.submit(clip, payload={"outputs": [ladder]}), lambda job: job["playable"])
    worker.stop()
    until(lambda: load(api)[1] == 0, "its tasks to be handed back")
    planned = load(api)[0]
    url = urljoin(job["playbackUrl"], "256x144/00003.m4s")

    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(api.http.get, url, headers={"User-Agent": name}) for name in "ab"]
        viewers = "SELECT DISTINCT viewer FROM demands"
        until(lambda: len(internals.sql(cluster, viewers)) == 2, "both requests")
        assert load(api) == (planned + 2, 0, 0, planned + 2)  # That segment, and the last one.
        cluster.worker(2)
        assert [reply.result().status_code for reply in replies] == [200, 200]

    api.complete(job)
    assert load(api) == (0, 0, 0, 0)
