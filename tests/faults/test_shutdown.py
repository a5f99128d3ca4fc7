import signal

from tests.faults.pool import submit_script
from tests.support.relay import Relay, postgres_socket, postgres_url
from tests.support.service import is_alive, until
from tests.support.throttle import slowed_encoder


def test_sigterm_hands_an_encode_back_without_spending_a_retry(pool, api, clip, throttle):
    throttle.slow_down()
    worker = pool.worker(ffmpeg=throttle.path, drain_seconds=0.2)
    job = api.submit(clip, maxRetries=0)
    encoder = slowed_encoder(worker)

    assert worker.stop() == 0

    assert not is_alive(encoder)
    assert pool.entry(worker) is None
    assert pool.outcomes(job, "chunk") == ["handed_back"]
    assert (api.job(job)["status"], api.job(job)["waitingFor"]) == ("QUEUED", "worker")
    pool.worker()
    pool.completes_once(job)


def test_a_draining_worker_finishes_what_it_has_and_takes_no_more(pool, api, gate):
    worker = pool.worker(2, drain_seconds=600)
    job = pool.script(wait_for=gate)
    pool.wait_until_saved(job)
    worker.send(signal.SIGTERM)
    worker.wait_for_log("Stopping")
    late = pool.script()

    gate.touch()

    assert worker.popen.wait(60) == 0
    assert pool.outcomes(job) == ["succeeded"]
    assert api.job(late)["status"] == "QUEUED"
    assert "succeeded" not in pool.outcomes(late)


def test_a_worker_that_cannot_reach_postgres_still_stops(pool, gate):
    with Relay(postgres_socket(pool.data)) as cable:
        worker = pool.worker(database_url=postgres_url(cable.port), drain_seconds=0)
        pool.wait_until_saved(pool.script(wait_for=gate))
        cable.cut()

        assert worker.stop() == 0


def test_serve_hands_back_before_its_private_servers_stop(cluster, gate):
    first = cluster.serve(drain_seconds=600)
    job = submit_script(first, wait_for=gate)
    until(cluster.stored, "its output")
    first.send(signal.SIGINT)
    first.wait_for_log("Stopping")

    assert first.stop(signal.SIGINT) == 0  # The second signal cuts the drain short.

    gate.touch()
    second = cluster.serve()
    second.complete(job)
    assert [each["outcome"] for each in second.attempts(job)] == ["handed_back", "succeeded"]
