"""Workers that share no disk with the API."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.faults.pool import CLIP_FRAMES
from tests.support import internals, namespaces
from tests.support.clips import count_frames
from tests.support.relay import Relay, postgres_socket, postgres_url
from tests.support.s3 import s3_server
from tests.support.service import until


@pytest.mark.usefixtures("needs_namespaces")
def test_a_worker_with_its_own_network_and_disk_works_over_http(pool, api, clip, tmp_path):
    targets = {5432: postgres_socket(pool.data), 6379: pool.data.redis_socket, 8000: api.port}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # A short path.
        sockets = {port: folder / str(port) for port in targets}
        for port, target in targets.items():
            stack.enter_context(Relay(target, at=sockets[port]))
        worker = pool.worker(
            2,
            wrapper=namespaces.own_disk(pool.data.path, "64m") + namespaces.own_network(sockets),
            database_url=postgres_url(5432),
            redis_url="redis://127.0.0.1:6379",
            storage_url="http://127.0.0.1:8000",
            chunk_seconds=1,
        )
        assert not namespaces.as_seen_by(worker, pool.data.storage).exists()
        assert Path(f"/proc/{worker.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()

        job = api.submit(clip)

        pool.completes_once(job)
        pool.assert_plays(job)
        assert len(pool.outcomes(job, "chunk")) > 1
        assert worker.stop() == 0


def test_an_api_that_goes_down_costs_its_workers_no_retry(pool, api, clip, throttle, tmp_path):
    throttle.hold()
    with Relay(api.port) as cable:
        worker = pool.worker(storage_url=f"http://127.0.0.1:{cable.port}", ffmpeg=throttle.path)
        job = api.submit(clip, maxRetries=0)
        throttle.wait_until_held()

        cable.cut()
        throttle.release()
        pool.wait_for_problem(worker, "API")
        cable.reconnect()

        pool.completes_once(job)
        pool.assert_plays(job)


def test_a_worker_works_with_s3_and_waits_through_its_outage(cluster, clip, throttle, tmp_path):
    with s3_server(tmp_path / "s3") as s3:
        cluster.settings |= {"storage_url": s3.url, **s3.env}
        api = cluster.serve(0)
        throttle.hold()
        worker = cluster.worker(
            2,
            data_dir=tmp_path / "other-host",
            database_url=cluster.data.database_url,
            redis_url=cluster.data.redis_url,
            ffmpeg=throttle.path,
            chunk_seconds=1,
        )
        job = api.submit(clip, maxRetries=0)
        throttle.wait_until_held()

        s3.stop()
        throttle.release()
        until(lambda: not api.workers()[0]["healthy"], "the worker to notice")
        s3.start()

        assert api.complete(job)["retryCount"] == 0
        internals.wait_until_healthy(api)
        assert count_frames(api.download(job, tmp_path / "result.mp4")) == CLIP_FRAMES
        assert not cluster.stored()
        assert (worker.stop(), api.stop()) == (0, 0)
