"""Measures the queue itself, at default settings.

    python -m benchmarks.queue_cost [throughput] [pooler] [latency] [idle] [history] [recovery]

With no names it measures all six. Exits 1 if a figure misses its target.
"""

import argparse
import http.client
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import datetime
from io import StringIO
from pathlib import Path

import psutil

from benchmarks import queue_history
from tests.support import hosted, internals
from tests.support.clips import make_clip
from tests.support.relay import postgres_url
from tests.support.service import Cluster, is_alive, register_plugins, until
from tests.support.throttle import Throttle, slowed_encoder
from transcoder.embedded.datadir import DATABASE_USER

JOBS, CLIENTS = 3000, 4
SLOTS = max(2, os.cpu_count() or 1)
IDLE_SECONDS = 30


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_met(self):
        return (self.at_least or 0) <= self.value <= (self.at_most or self.value)

    def __str__(self):
        target = f">= {self.at_least}" if self.at_least else f"<= {self.at_most}"
        if self.at_least and self.at_most:
            target = f"{self.at_least:g} to {self.at_most:g} "
        verdict = f"{target:7}{'met' if self.is_met else 'MISSED'}"
        has_target = self.at_least or self.at_most
        return f"{self.name:62}{self.value:8.2f} {self.unit:7}{verdict if has_target else ''}"


@contextmanager
def new_cluster():
    with tempfile.TemporaryDirectory() as temporary, redirect_stdout(StringIO()):
        folder = Path(temporary)
        plugins = register_plugins(folder / "own", nothing="benchmarks.queue_job:NOTHING")
        with Cluster(folder, PYTHONPATH=plugins) as cluster:
            yield cluster


def submit(api, count):
    """With the lightest client there is, since it shares the cores."""
    body, headers = (
        json.dumps({"jobType": "nothing"}).encode(),
        {"Content-Type": "application/json"},
    )
    with closing(http.client.HTTPConnection("127.0.0.1", api.port)) as connection:
        for _ in range(count):
            connection.request("POST", "/api/jobs", body, headers)
            reply = connection.getresponse()
            text = reply.read()
            assert reply.status == 201, text


def rate(cluster, since, jobs=JOBS):
    while internals.sql(cluster, "SELECT FROM jobs WHERE finished_at IS NULL LIMIT 1"):
        time.sleep(0.5)
    query = f"SELECT count(*), max(finished_at) - min({since}) FROM jobs WHERE result IS NOT NULL"
    ((count, span),) = internals.sql(cluster, query)
    assert count == jobs
    return count / span.total_seconds()


@contextmanager
def hosted_cluster(pool_mode):
    """With Postgres on a TCP port, and PgBouncer before it if there is a mode."""
    with hosted.open_folder() as folder, new_cluster() as cluster:
        cluster.run("migrate")
        shutil.move(cluster.data.cluster, folder / "data")
        port = hosted.start_postgres(cluster, folder)
        cluster.data.database_url = postgres_url(port)
        if pool_mode:
            server, users = f"host=127.0.0.1 port={port}", {DATABASE_USER: ""}
            options = {"pool_mode": pool_mode, "auth_type": "trust"}
            port = hosted.start_pgbouncer(cluster, folder, server, users, **options)
        cluster.settings["database_url"] = postgres_url(port)
        yield cluster


def end_to_end(cluster, jobs):
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(submit, [cluster.serve(SLOTS)] * CLIENTS, [jobs // CLIENTS] * CLIENTS))
    return rate(cluster, "created_at", jobs)


def pooler():
    rates = []
    for pool_mode in (None, "transaction"):
        with hosted_cluster(pool_mode) as cluster:
            rates.append(end_to_end(cluster, JOBS // 3))
    direct, pooled = rates
    name = f"through PgBouncer: {pooled:.0f} jobs/s, and {direct:.0f} without it"
    yield Figure(name, pooled / direct, "times")


def throughput():
    with new_cluster() as cluster:
        jobs_a_second = end_to_end(cluster, JOBS)
    yield Figure("submitted over HTTP and completed, by one `serve`", jobs_a_second, "jobs/s", 100)
    with new_cluster() as cluster:
        submit(cluster.serve(0), JOBS)
        cluster.worker(SLOTS)
        jobs_a_second = rate(cluster, "started_at")
    yield Figure("a backlog completed, by one `worker`", jobs_a_second, "jobs/s", 100)


def latency():
    """From `createdAt`, which is taken before the commit, to the job type's first line."""
    waits, chance = [], random.Random(1)
    with new_cluster() as cluster:
        api = cluster.serve(SLOTS)
        for _ in range(100):
            job = api.submit(jobType="nothing")
            time.sleep(chance.uniform(0.05, 0.15))
            started_at = api.complete(job)["result"]["startedAt"]
            waits.append(1000 * (started_at - datetime.fromisoformat(job["createdAt"]).timestamp()))
    yield Figure("commit to start, median", statistics.median(waits), "ms", at_most=50)
    yield Figure("commit to start, 95th percentile", statistics.quantiles(waits, n=20)[-1], "ms")


def idle_percent(api):
    """Of one core, by `serve` with its Postgres and Redis, and their children that have ended."""

    def used():
        return sum(sum(p.cpu_times()[:4]) for p in (psutil.Process(api.pid), *api.descendants()))

    api.complete(api.submit(jobType="nothing"))
    time.sleep(3)
    before = used()
    time.sleep(IDLE_SECONDS)
    return 100 * (used() - before) / IDLE_SECONDS


def idle():
    with new_cluster() as cluster:
        percent = idle_percent(cluster.serve(SLOTS))
    yield Figure("idle, with Postgres and Redis", percent, "% core", at_most=2)


def history():
    with new_cluster() as short, new_cluster() as long:
        short.serve(0)
        api = long.serve(0)
        queue_history.fill(short, 1000)
        queue_history.fill(long, 1_000_000)
        costs = queue_history.compare(short, long)
        api.stop()
        percent = idle_percent(long.serve(SLOTS))
    for name, (few, many) in costs.items():
        label = f"{name}: {1000 * many:.2f} ms at a million, {1000 * few:.2f} at 1,000"
        yield Figure(label, many / few, "times", at_most=2)
    yield Figure("idle, with a million finished jobs", percent, "% core", at_most=2)


def recovery():
    """With real encodes, slowed down so that they are still running when the fault is injected."""
    with new_cluster() as cluster:
        throttle = Throttle(cluster.folder)
        throttle.slow_down()
        clip = make_clip(cluster.folder / "clip.mp4", seconds=4, size="96x54")
        api, doomed = cluster.serve(0), cluster.worker(ffmpeg=throttle.path)
        job = api.submit(clip)
        encoder, heir = slowed_encoder(doomed), cluster.worker(ffmpeg=throttle.path)

        # The worst moment for a kill is just after a renewal.
        lease = "SELECT max(lease_until) FROM tasks"
        before = internals.sql(cluster, lease)
        until(lambda: internals.sql(cluster, lease) != before)
        killed_at = time.monotonic()
        doomed.kill()
        until(lambda: not is_alive(encoder))
        orphaned = time.monotonic() - killed_at
        encoder = slowed_encoder(heir)
        resumed = time.monotonic() - killed_at

        stops = []
        for method, path in [*3 * [("POST", "/cancel")], *3 * [("DELETE", "")]]:
            asked_at = time.monotonic()
            api.call(method, f"/api/jobs/{job['id']}{path}")
            until(lambda encoder=encoder: not is_alive(encoder))
            stops.append(time.monotonic() - asked_at)
            job = api.submit(clip)
            encoder = slowed_encoder(heir)
    yield Figure("SIGKILL of a worker to the end of its FFmpeg", orphaned, "s")
    yield Figure("SIGKILL of a worker to FFmpeg running on another", resumed, "s", at_most=30)
    yield Figure("cancel or delete to the end of FFmpeg, worst of 6", max(stops), "s", at_most=2)


def main(description, *functions):
    measures = {each.__name__: each for each in functions}
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="|".join(measures))
    names = parser.parse_args().names or measures
    if unknown := set(names) - measures.keys():
        parser.error(f"there is no measure called {', '.join(unknown)}")
    has_missed = False
    for name in names:
        for figure in measures[name]():
            print(figure, flush=True)
            has_missed |= not figure.is_met
    return has_missed


if __name__ == "__main__":
    sys.exit(main(__doc__, throughput, pooler, latency, idle, history, recovery))
