import time

from tests.faults.pool import SHORT_LEASE
from tests.support import internals
from tests.support.relay import Relay
from tests.support.service import is_alive, until
from tests.support.throttle import slowed_encoder

# No renewal falls within a test, so only a message from Redis can have stopped the work.
ENDLESS_LEASE = 3000


def sources(pool):
    return {key for key in pool.stored() if key.startswith("sources/")}


def source_of(pool, job):
    query = "SELECT key FROM sources JOIN jobs ON source_id = sources.id WHERE jobs.id = $1"
    return internals.sql(pool, query, job["id"])[0]["key"]


def test_cancel_stops_ffmpeg_in_another_process_and_keeps_the_source(pool, api, clip, throttle):
    throttle.slow_down()
    worker = pool.worker(ffmpeg=throttle.path, lease_seconds=ENDLESS_LEASE)
    job = api.submit(clip)
    encoder = slowed_encoder(worker)
    throttle.release()

    assert api.call("POST", f"/api/jobs/{job['id']}/cancel")["status"] == "CANCELLED"

    until(lambda: not is_alive(encoder), "FFmpeg to end", 30)
    assert pool.outcomes(job, "chunk") == ["cancelled"]
    api.call("POST", f"/api/jobs/{job['id']}/retry")
    assert api.complete(job)["retryCount"] == 0
    pool.assert_plays(job)


def test_without_redis_cancel_stops_ffmpeg_at_the_next_renewal(pool, api, clip, throttle):
    throttle.slow_down()
    with Relay(pool.data.redis_socket) as cable:
        url = f"redis://127.0.0.1:{cable.port}"
        worker = pool.worker(ffmpeg=throttle.path, redis_url=url, lease_seconds=2 * SHORT_LEASE)
        job = api.submit(clip)
        encoder = slowed_encoder(worker)
        cable.cut()

        api.call("POST", f"/api/jobs/{job['id']}/cancel")

        until(lambda: not is_alive(encoder), "FFmpeg to end", 30)


def test_cancel_removes_finished_parts_and_unfinished_ones(pool, api, tmp_path):
    pool.worker()
    (tmp_path / "part0.txt").touch()
    job = pool.script(parts=3, wait_for=tmp_path / "{name}")
    until(lambda: any(key.endswith("part1.txt") for key in pool.files_of(job)), "two parts")

    api.call("POST", f"/api/jobs/{job['id']}/cancel")

    assert api.http.get(f"/api/jobs/{job['id']}/files/part0.txt").is_client_error
    until(lambda: not pool.files_of(job), "its files to go")


def test_delete_while_running_leaves_only_a_source_that_is_shared(pool, api, clip, throttle):
    throttle.slow_down()
    worker = pool.worker(ffmpeg=throttle.path, lease_seconds=ENDLESS_LEASE)
    job = api.submit(clip)
    encoder = slowed_encoder(worker)
    throttle.release()
    other = api.submit(payload={"input": {"jobId": job["id"]}})
    source = source_of(pool, job)

    api.call("DELETE", f"/api/jobs/{job['id']}")

    until(lambda: not is_alive(encoder), "FFmpeg to end", 30)
    api.call("GET", f"/api/jobs/{job['id']}", expect=404)
    pool.completes_once(other)
    until(lambda: not internals.sql(pool, "SELECT FROM jobs WHERE id = $1", job["id"]), "its row")
    assert not pool.files_of(job)
    assert source in sources(pool)

    api.call("DELETE", f"/api/jobs/{other['id']}")

    until(lambda: source not in sources(pool) and not pool.files_of(other), "all to go")


def test_cancel_racing_finish_has_one_winner(pool, api, tmp_path):
    pool.worker(2)
    ends = {}
    for turn in range(30):
        gate = tmp_path / f"gate{turn}"
        job = pool.script(wait_for=gate)
        pool.wait_until_saved(job)
        gate.touch()
        time.sleep(turn * 0.001)  # Sweeps the cancel across the moment of the finish.
        ends[job["id"]] = api.http.post(f"/api/jobs/{job['id']}/cancel").status_code

    for job_id, status in ends.items():
        job = {"id": job_id}
        if status == 200:
            assert (api.job(job)["status"], api.job(job)["result"]) == ("CANCELLED", None)
            assert pool.outcomes(job) == ["cancelled"]
            until(lambda job=job: not pool.files_of(job), "its files to go")
        else:
            assert status == 409
            pool.completes_once(job)
            assert api.download(job, tmp_path / "out").read_text() == "done"
