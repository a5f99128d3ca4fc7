"""Start-up time, and memory during a large upload: `python -m benchmarks.service`."""

import argparse
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.service import Cluster, until


def warm_start(cluster):
    def is_healthy():
        with suppress(httpx.TransportError):
            return service.http.get("/healthz").json()["status"] == "ok"

    started = time.monotonic()
    service = cluster.serve(wait=False)
    until(is_healthy)
    took = time.monotonic() - started
    service.stop()
    return took


def upload(cluster, size):
    """The rise in memory, the slowest answer of /healthz, and the time that the upload took."""
    service = cluster.serve(0)
    file = cluster.folder / "upload"
    with file.open("wb") as sparse:
        sparse.truncate(size)
    service.http.get("/healthz")
    memory = psutil.Process(service.pid).memory_info
    before = peak = memory().rss
    slowest, started = 0, time.monotonic()
    command = ["curl", "-sSf", "-o", "/dev/null", "-F", f"file=@{file}", f"{service.url}/api/jobs"]
    with subprocess.Popen(command) as curl:
        while curl.poll() is None:
            reply = service.http.get("/healthz").raise_for_status()
            slowest = max(slowest, reply.elapsed.total_seconds())
            peak = max(peak, memory().rss)
            time.sleep(0.02)
    assert curl.returncode == 0
    return before, peak, slowest, time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=2_000_000_000)
    size = parser.parse_args().bytes
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), quiet=True) as cluster:
        first, *warm = (warm_start(cluster) for _ in range(6))
        print(
            f"Healthy after {first:.2f} s when new, and {statistics.median(warm):.2f} s when warm"
        )
        before, peak, slowest, took = upload(cluster, size)
    print(f"{size / 1e9:g} GB uploaded at {size / took / 1e6:.0f} MB/s")
    print(f"Memory rose by {(peak - before) / 1e6:.1f} MB, to {peak / before:.2f}x")
    print(f"The slowest /healthz took {slowest * 1000:.0f} ms")


if __name__ == "__main__":
    main()
