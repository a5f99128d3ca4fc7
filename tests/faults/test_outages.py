import time
from datetime import datetime

import pytest

from tests.faults.pool import SHORT_LEASE
from tests.support import internals
from tests.support.relay import Relay, postgres_socket, postgres_url
from tests.support.service import until
from tests.support.throttle import slowed_encoder


def kill_both(api, pool):
    internals.kill_redis(api, pool)
    internals.kill_postgres(api, pool)


@pytest.mark.parametrize("kill", [internals.kill_redis, internals.kill_postgres, kill_both])
def test_killing_the_private_servers_under_a_backlog_costs_nothing(pool, api, gate, kill):
    pool.worker(2)
    jobs = [pool.script(wait_for=gate, parts=n % 3) for n in range(24)]
    pool.wait_until_saved(jobs[0])

    kill(api, pool)
    gate.touch()
    api.complete(jobs[0])
    kill(api, pool)  # This time amid claims and commits.

    ended = [api.complete(job) for job in jobs]
    assert {job["retryCount"] for job in ended} == {0}
    internals.wait_until_healthy(api)
    assert pool.outcomes(jobs[0]) == ["succeeded"]


def test_an_encode_goes_on_while_both_servers_die(pool, api, clip, throttle):
    throttle.slow_down(1)
    worker = pool.worker(ffmpeg=throttle.path)
    job = api.submit(clip)
    encoder = slowed_encoder(worker)

    with internals.frozen([encoder]):
        kill_both(api, pool)

    pool.completes_once(job)
    pool.assert_plays(job)
    assert pool.outcomes(job, "chunk") == ["succeeded"]


def test_a_flushed_redis_changes_no_order(pool, api):
    jobs = [pool.script() for _ in range(5)]

    internals.redis_command(pool, "FLUSHALL")

    pool.worker()
    starts = [pool.completes_once(job)["startedAt"] for job in jobs]
    assert starts == sorted(starts, key=datetime.fromisoformat)


def test_duplicates_and_malformed_entries_in_the_queue_run_nothing(pool, api, gate):
    job = pool.script(wait_for=gate)
    rubbish = ["not an id", b"\xff\xfe", "00000000-0000-4000-8000-000000000000"]
    internals.redis_command(pool, "RPUSH", "transcode:queue", *[job["id"]] * 5, *rubbish)

    pool.worker(3)
    pool.wait_until_saved(job)
    until(lambda: not internals.redis_command(pool, "LLEN", "transcode:queue"), "an empty queue")
    gate.touch()
    api.complete(job)
    internals.redis_command(pool, "RPUSH", "transcode:queue", job["id"])

    api.complete(pool.script())
    assert pool.outcomes(job) == ["succeeded"]


def test_a_worker_without_redis_works_from_postgres(pool, api):
    with Relay(pool.data.redis_socket) as cable:
        worker = pool.worker(redis_url=f"redis://127.0.0.1:{cable.port}")
        cable.cut()
        worker.wait_for_log("Redis is unavailable")

        pool.completes_once(pool.script(parts=3))

        cable.reconnect()
        worker.wait_for_log("Redis is back")


def test_a_postgres_that_hangs_for_longer_than_a_lease_discards_no_work(pool, api, gate):
    pool.worker(lease_seconds=SHORT_LEASE)
    job = pool.script(wait_for=gate)
    pool.wait_until_saved(job)

    with internals.frozen(internals.postgres_processes(api, pool)):
        gate.touch()
        assert internals.health(api.port)["http"] == 503
        time.sleep(SHORT_LEASE)  # The length of the outage is the point.

    pool.completes_once(job)
    assert pool.outcomes(job) == ["succeeded"]


def test_a_result_waits_for_postgres_to_come_back(pool, api, gate):
    with Relay(postgres_socket(pool.data)) as cable:
        worker = pool.worker(database_url=postgres_url(cable.port), lease_seconds=600)
        job = pool.script(wait_for=gate)
        pool.wait_until_saved(job)
        cable.cut()
        gate.touch()
        worker.wait_for_log("Waiting for a service")

        cable.reconnect()

        pool.completes_once(job)
        assert pool.outcomes(job) == ["succeeded"]


def test_an_error_that_nobody_expected_does_not_end_the_worker(pool, api):
    worker = pool.worker()
    internals.sql(pool, "ALTER TABLE attempts ADD CONSTRAINT no_more CHECK (false) NOT VALID")
    try:
        job = pool.script()
        worker.wait_for_log("no_more")
    finally:
        internals.sql(pool, "ALTER TABLE attempts DROP CONSTRAINT no_more")

    pool.completes_once(job)
