from tests.support import backstage
from tests.support.service import free_port, until


def test_a_worker_beats_and_answers_on_its_health_port(fleet, api, gate):
    port = free_port()
    worker = fleet.worker(3, health_port=port)
    job = fleet.script(wait_for=gate)

    (running,) = until(lambda: (fleet.entry(worker) or {}).get("running"), "its task")

    entry = fleet.entry(worker)
    assert (running["jobId"], entry["slots"], entry["healthy"]) == (job["id"], 3, True)
    assert "type:transcode" in entry["capabilities"]
    state = backstage.health(port)
    assert (state["http"], state["status"], state["worker"]) == (200, "ok", "ok")
    until(lambda: fleet.entry(worker)["lastHeartbeatAt"] != entry["lastHeartbeatAt"], "a beat")

    worker.kill()

    key = f"transcode:worker:{entry['id']}"
    assert 0 < backstage.redis_command(fleet, "TTL", key) <= 35
    backstage.redis_command(fleet, "PEXPIRE", key, 1)
    until(lambda: fleet.entry(worker) is None, "the worker to be forgotten")


def test_a_worker_with_other_storage_says_so_and_takes_no_work(fleet, api, tmp_path):
    job, port = fleet.script(), free_port()
    (tmp_path / "elsewhere").mkdir()

    worker = fleet.worker(storage_url=tmp_path / "elsewhere", health_port=port, wait=False)

    worker.wait_for_log("storage is not the API's")
    fleet.wait_for_problem(worker, "not the API's")
    assert backstage.health(port)["http"] == 503
    assert api.job(job)["waitingFor"] == "worker"
    assert worker.stop() == 0
    assert fleet.outcomes(job) == []
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_worker_older_than_the_schema_says_so_and_takes_no_work(fleet, api):
    job = fleet.script()
    backstage.sql(fleet, "INSERT INTO migration (name, app_name) VALUES ('9999', 'transcoder')")
    try:
        worker = fleet.worker(wait=False)
        worker.wait_for_log("migrated by a newer Transcoder")
        fleet.wait_for_problem(worker, "newer")
        assert fleet.outcomes(job) == []
    finally:
        backstage.sql(fleet, "DELETE FROM migration WHERE name = '9999'")

    fleet.completes_once(job)


def test_a_worker_on_which_every_job_fails_rests_and_returns(fleet, api, tmp_path):
    broken = tmp_path / "broken"
    broken.touch()
    jobs = [fleet.script({"maxRetries": 20}, fail_while=broken) for _ in range(12)]
    worker = fleet.worker(retry_delay=0.5)

    fleet.wait_for_problem(worker, "jobs in a row failed")
    broken.unlink()

    for job in jobs:
        api.complete(job)
    until(lambda: fleet.entry(worker)["healthy"], "the worker to be healthy")


def test_the_time_left_grows_while_a_job_stands_still(fleet, api, gate):
    fleet.worker()
    job = fleet.script(wait_for=gate)
    first = api.wait(job, lambda job: job["etaSeconds"] is not None)

    later = api.wait(job, lambda job: job["etaSeconds"] > first["etaSeconds"])

    assert later["progress"] == first["progress"]
