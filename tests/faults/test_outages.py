import time

import pytest

from tests.faults.fleet import SHORT_LEASE
from tests.support import backstage
from tests.support.relay import Relay, postgres_socket, postgres_url
from tests.support.service import until
from tests.support.throttle import slowed_encoder


def kill_both(api, fleet):
    backstage.kill_redis(api, fleet)
    backstage.kill_postgres(api, fleet)


def queued_ids(fleet):
    return backstage.redis_command(fleet, "LRANGE", "transcode:queue", 0, -1)[::-1]


@pytest.mark.parametrize("kill", [backstage.kill_redis, backstage.kill_postgres, kill_both])
def test_killing_the_private_servers_under_a_backlog_costs_nothing(fleet, api, gate, kill):
    fleet.worker(2)
    jobs = [fleet.script(wait_for=gate, parts=n % 3) for n in range(24)]
    fleet.wait_until_saved(jobs[0])

    kill(api, fleet)
    gate.touch()
    api.complete(jobs[0])
    kill(api, fleet)  # This time amid claims and commits.

    ended = [api.complete(job) for job in jobs]
    assert {job["retryCount"] for job in ended} == {0}
    backstage.wait_until_healthy(api)
    assert fleet.outcomes(jobs[0]) == ["succeeded"]


def test_an_encode_goes_on_while_both_servers_die(fleet, api, clip, throttle):
    throttle.slow_down(1)
    worker = fleet.worker(ffmpeg=throttle.path)
    job = api.submit(clip)
    encoder = slowed_encoder(worker)

    with backstage.frozen([encoder]):
        kill_both(api, fleet)

    fleet.completes_once(job)
    fleet.assert_plays(job)
    assert fleet.outcomes(job, "encode") == ["succeeded"]


def test_a_flushed_redis_is_refilled_in_order(fleet, api):
    jobs = [fleet.script() for _ in range(5)]

    backstage.redis_command(fleet, "FLUSHALL")

    until(lambda: queued_ids(fleet) == [job["id"] for job in jobs], "the queue to be refilled")
    fleet.worker()
    for job in jobs:
        fleet.completes_once(job)


def test_duplicates_and_rubbish_in_the_queue_run_nothing(fleet, api, gate):
    job = fleet.script(wait_for=gate)
    rubbish = ["not an id", b"\xff\xfe", "00000000-0000-4000-8000-000000000000"]
    backstage.redis_command(fleet, "RPUSH", "transcode:queue", *[job["id"]] * 5, *rubbish)

    fleet.worker(3)
    fleet.wait_until_saved(job)
    until(lambda: not backstage.redis_command(fleet, "LLEN", "transcode:queue"), "an empty queue")
    gate.touch()
    api.complete(job)
    backstage.redis_command(fleet, "RPUSH", "transcode:queue", job["id"])

    api.complete(fleet.script())
    assert fleet.outcomes(job) == ["succeeded"]


def test_a_worker_without_redis_works_from_postgres(fleet, api):
    with Relay(fleet.data.redis_socket) as cable:
        worker = fleet.worker(redis_url=f"redis://127.0.0.1:{cable.port}")
        cable.cut()
        worker.wait_for_log("Redis is unavailable")

        fleet.completes_once(fleet.script(parts=3))

        cable.mend()
        worker.wait_for_log("Redis is back")


def test_a_postgres_that_hangs_for_longer_than_a_lease_discards_no_work(fleet, api, gate):
    fleet.worker(lease_seconds=SHORT_LEASE)
    job = fleet.script(wait_for=gate)
    fleet.wait_until_saved(job)

    with backstage.frozen(backstage.postgres_processes(api, fleet)):
        gate.touch()
        assert backstage.health(api.port)["http"] == 503
        time.sleep(SHORT_LEASE)  # The length of the outage is the point.

    fleet.completes_once(job)
    assert fleet.outcomes(job) == ["succeeded"]


def test_a_result_waits_for_postgres_to_come_back(fleet, api, gate):
    with Relay(postgres_socket(fleet.data)) as cable:
        worker = fleet.worker(database_url=postgres_url(cable.port), lease_seconds=600)
        job = fleet.script(wait_for=gate)
        fleet.wait_until_saved(job)
        cable.cut()
        gate.touch()
        worker.wait_for_log("Waiting for a service")

        cable.mend()

        fleet.completes_once(job)
        assert fleet.outcomes(job) == ["succeeded"]


def test_an_error_that_nobody_expected_does_not_end_the_worker(fleet, api):
    worker = fleet.worker()
    backstage.sql(fleet, "ALTER TABLE attempts ADD CONSTRAINT no_more CHECK (false) NOT VALID")
    try:
        job = fleet.script()
        worker.wait_for_log("no_more")
    finally:
        backstage.sql(fleet, "ALTER TABLE attempts DROP CONSTRAINT no_more")

    fleet.completes_once(job)
