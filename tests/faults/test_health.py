from tests.support import internals
from tests.support.service import free_port, until


def test_a_worker_beats_and_answers_on_its_health_port(pool, api, gate):
    port = free_port()
    worker = pool.worker(3, health_port=port)
    job = pool.script(wait_for=gate)

    (running,) = until(lambda: (pool.entry(worker) or {}).get("running"), "its task")

    entry = pool.entry(worker)
    assert (running["jobId"], entry["slots"], entry["healthy"]) == (job["id"], 3, True)
    assert "type:transcode" in entry["capabilities"]
    state = internals.health(port)
    assert (state["http"], state["status"], state["worker"]) == (200, "ok", "ok")
    until(lambda: pool.entry(worker)["lastHeartbeatAt"] != entry["lastHeartbeatAt"], "a beat")

    worker.kill()

    key = f"transcode:worker:{entry['id']}"
    assert 0 < internals.redis_command(pool, "TTL", key) <= 35
    internals.redis_command(pool, "PEXPIRE", key, 1)
    until(lambda: pool.entry(worker) is None, "the worker to be forgotten")
    assert pool.worker().stop() == 0  # One that shuts down is not lost.
    (lost,) = api.call("GET", "/api/jobs/workers?includeLost=true")
    assert (lost["id"], lost["lost"], lost["takingWork"]) == (entry["id"], True, False)


def test_a_worker_with_other_storage_says_so_and_takes_no_work(pool, api, tmp_path):
    job, port = pool.script(), free_port()
    (tmp_path / "elsewhere").mkdir()

    worker = pool.worker(storage_url=tmp_path / "elsewhere", health_port=port, wait=False)

    worker.wait_for_log("storage is not the API's")
    pool.wait_for_problem(worker, "not the API's")
    assert internals.health(port)["http"] == 503
    assert api.job(job)["waitingFor"] == "worker"
    assert worker.stop() == 0
    assert pool.outcomes(job) == []
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_worker_older_than_the_schema_says_so_and_takes_no_work(pool, api):
    job = pool.script()
    internals.sql(pool, "INSERT INTO migration (name, app_name) VALUES ('9999', 'transcoder')")
    try:
        worker = pool.worker(wait=False)
        worker.wait_for_log("migrated by a newer Transcoder")
        pool.wait_for_problem(worker, "newer")
        assert pool.outcomes(job) == []
    finally:
        internals.sql(pool, "DELETE FROM migration WHERE name = '9999'")

    pool.completes_once(job)


def test_a_worker_on_which_every_job_fails_pauses_and_resumes(pool, api, tmp_path):
    broken = tmp_path / "broken"
    broken.touch()
    jobs = [pool.script({"maxRetries": 20}, fail_while=broken) for _ in range(12)]
    worker = pool.worker(retry_delay=0.5)

    pool.wait_for_problem(worker, "jobs in a row failed on this worker. The last said: ")
    broken.unlink()

    for job in jobs:
        api.complete(job)
    until(lambda: pool.entry(worker)["healthy"], "the worker to be healthy")


def test_the_time_left_grows_while_a_job_stands_still(pool, api, gate):
    pool.worker()
    job = pool.script(wait_for=gate)
    first = api.wait(job, lambda job: job["etaSeconds"] is not None)

    later = api.wait(job, lambda job: job["etaSeconds"] > first["etaSeconds"])

    assert later["progress"] == first["progress"]
