"""How Postgres's work grows with the length of a stream: `python -m benchmarks.bookkeeping`.

Runs the `stream` preset on a short and a long input of tiny frames, while a client follows the
job's events. Exits 1 if WAL or CPU time grows over a quarter faster than the length.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support import internals
from tests.support.clips import make_clip, run_ffmpeg
from tests.support.service import Cluster, until

_TOLERANCE = 1.25
_WAL_BYTES = "SELECT pg_current_wal_insert_lsn() - '0/0'"
_UNSWEPT = "SELECT FROM attempts WHERE sweep_at IS NOT NULL LIMIT 1"


def make_input(folder, hours):
    """One frame a second and no audio, so that little time goes into encoding."""
    minute = make_clip(folder / "minute.mp4", seconds=60, size="64x36", rate=1, audio=False)
    path = folder / "input.mp4"
    run_ffmpeg(f"-stream_loop {round(60 * hours) - 1} -i", minute, "-c copy", path)
    return path


def counters(service, cluster):
    """Postgres's WAL bytes, its CPU seconds with those of ended backends, and the clock."""
    ((wal,),) = internals.sql(cluster, _WAL_BYTES)
    postmaster, *backends = internals.postgres_processes(service, cluster)
    running = [each.as_dict(["cpu_times"])["cpu_times"] for each in backends if each.is_running()]
    cpu = sum(sum(times[:4]) for times in (*running, postmaster.cpu_times()))
    return int(wal), cpu, time.monotonic()


def measure(cluster, hours):
    """From the submit until the sweeper has dealt with the job's attempts."""
    source, service = make_input(cluster.folder, hours), cluster.serve()
    before = counters(service, cluster)
    service.complete(service.submit(source, preset="stream"))
    until(lambda: time.sleep(1) or not internals.sql(cluster, _UNSWEPT), "the sweeper")
    return [now - then for now, then in zip(counters(service, cluster), before, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs=2, default=(1, 12), metavar=("SHORT", "LONG"))
    lengths, costs = parser.parse_args().hours, []
    for hours in lengths:
        with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), quiet=True) as cluster:
            wal, cpu, took = measure(cluster, hours)
        print(f"{hours:4g} h: {wal / 1e6:6.1f} MB of WAL, {cpu:6.2f} s of CPU, in {took:.0f} s")
        costs.append((wal, cpu))
    limit = _TOLERANCE * lengths[1] / lengths[0]
    wal, cpu = (long / short for short, long in zip(*costs, strict=True))
    print(f"WAL grew {wal:.1f}x and CPU time {cpu:.1f}x. The target is at most {limit:g}x")
    sys.exit(max(wal, cpu) > limit)


if __name__ == "__main__":
    main()
