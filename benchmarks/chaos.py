"""Sends short jobs through three workers while killing workers, Redis and Postgres at random.

One job in ten is a stream, in which a viewer seeks from the moment that it is playable. The jobs
belong to three accounts, and in the end each one's usage must equal what its jobs did. Backups
are taken on the way, while other jobs are uploaded and deleted, and each is then restored.

    python -m benchmarks.chaos [--jobs 500] [--seed 1] [--backups 3]

The seed fixes the jobs, the victims and the pauses between kills. What each kill interrupts
depends on the machine. Exits 1 if the promise was broken.
"""

import argparse
import hashlib
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from urllib.parse import urljoin

from benchmarks import chaos_backups
from tests.support import hls, internals
from tests.support.clips import count_frames, make_clip, run_ffmpeg
from tests.support.service import Cluster, until

WORKERS, SLOTS, RATE = 3, 2, 10
WHOLE_SECONDS, CHUNKED_SECONDS, STREAM_SECONDS = 1, 2, 6
STREAM = {"outputs": [{"kind": "hls", "segmentSeconds": 1}]}
VIEWERS = 4
KEY = "the-key-of-the-chaos-run"
ACCOUNTS = {"plain": (1, None), "heavy": (2, None), "limited": (1, 2)}  # Weight and running tasks.
SETTINGS = {
    "api_key": KEY,
    "chunk_seconds": 1,
    "lease_seconds": 4,
    "stray_sweep_seconds": 10,
    "max_crashes": 10,  # At 3, an unlucky job would rightly be taken for one that kills workers.
}
STUCK_SECONDS = 120  # After the last kill, give up if no job ends for this long.

_CHUNKED = "SELECT job_id FROM tasks WHERE kind = 'chunk' GROUP BY job_id HAVING count(*) > 1"
_TWO_RESULTS = """SELECT DISTINCT job_id FROM attempts WHERE outcome = 'succeeded'
    GROUP BY job_id, stage, seq HAVING count(*) > 1"""
_STALE_FILES = """SELECT DISTINCT files.job_id FROM files JOIN attempts USING (job_id)
    WHERE strpos(key, attempts.id::text) > 0 AND outcome IS DISTINCT FROM 'succeeded'"""
# At some start, more were running than the account may have: twice its limit if it has viewers.
_OVER_LIMIT = """SELECT DISTINCT name FROM attempts AS own JOIN accounts ON accounts.id = account_id
    WHERE (
        SELECT count(*) FROM attempts WHERE account_id = own.account_id
            AND started_at <= own.started_at AND finished_at > own.started_at
    ) > max_running_tasks * CASE WHEN EXISTS (
        SELECT FROM jobs WHERE owner_id = account_id AND playback_path IS NOT NULL
    ) THEN 2 ELSE 1 END"""
_UNRELEASED = "SELECT account_id FROM shares WHERE running <> 0"
_WORK_DONE = """SELECT sum(cpu_seconds), (
        SELECT sum(bytes) FROM files JOIN jobs ON jobs.id = job_id WHERE owner_id = $1
    ) + (SELECT sum(bytes) FROM sources WHERE owner_id = $1 AND state = 'ready')
    FROM attempts JOIN jobs ON jobs.id = job_id WHERE owner_id = $1"""


@dataclass
class Report:
    seconds: float = 0
    jobs: int = 0
    chunked: int = 0
    on_demand: int = 0
    kills: Counter = field(default_factory=Counter)
    attempts: dict = field(default_factory=dict)
    deleted: int = 0
    backups: list = field(default_factory=list)
    breaches: dict = field(default_factory=dict)  # Each kind, with its cases. All must be empty.


def run(folder, jobs, seed, mean_pause, backups):
    report, accepted, verdicts = Report(), {}, {}

    def is_whole(api, job_id):
        seconds = accepted[job_id]
        return _frames(api, job_id, seconds, folder, verdicts) == seconds * RATE

    _run_with_kills(folder, jobs, seed, mean_pause, backups, accepted, is_whole, report)
    for number, backup in enumerate(report.backups, 1):
        with Cluster(folder / f"restored-{number}", **SETTINGS) as cluster:
            for kind, cases in chaos_backups.restore(backup, cluster, is_whole, _wait_for_jobs):
                report.breaches.setdefault(f"after a restore: {kind}", []).extend(cases)
    return report


def _run_with_kills(folder, jobs, seed, mean_pause, backups, accepted, is_whole, report):
    started, stop = time.monotonic(), threading.Event()
    with (
        Cluster(folder, **SETTINGS) as cluster,
        ThreadPoolExecutor(3 + VIEWERS) as client,
        ExitStack() as stack,
    ):
        stack.callback(stop.set)
        api = cluster.serve(0)
        keys = [_add_account(cluster, name) for name in ACCOUNTS]
        workers = [cluster.worker(SLOTS, wait=False) for _ in range(WORKERS)]
        _wait_until_ready(workers)
        viewings = []

        def watch(job_id):
            viewings.append(client.submit(_seek, api, job_id, random.Random(seed + len(viewings))))

        def share_done():
            return _total(api, "COMPLETED") / jobs

        submitting = client.submit(
            _submit, api, keys, folder, jobs, random.Random(seed), watch, accepted
        )
        churning = client.submit(chaos_backups.churn, cluster, api, stop)
        backing_up = client.submit(chaos_backups.take, cluster, accepted, backups, share_done, stop)

        chance, progress = random.Random(seed), _Progress(api)
        for victim in _victims(chance):
            time.sleep(chance.uniform(0, 2 * mean_pause))
            # The killing stops for the last jobs, since each kill of Postgres delays the reaper.
            is_over = submitting.done() and progress.unfinished() <= WORKERS * SLOTS
            if (is_over and len(report.kills) == 3) or progress.has_stalled():
                break
            report.kills[victim] += 1
            if victim == "worker":
                _wait_until_ready(workers)  # Or a slow machine would do nothing but start them.
                at = chance.randrange(WORKERS)
                workers[at].kill()
                workers[at] = cluster.worker(SLOTS, wait=False)
            else:
                getattr(internals, f"kill_{victim}")(api, cluster)

        submitting.result()
        _wait_for_jobs(api)
        report.seconds = time.monotonic() - started
        stop.set()
        report.deleted, report.backups = churning.result(), backing_up.result()
        _audit(cluster, api, accepted, is_whole, report)
        served = (each for viewing in viewings for each in viewing.result().items())
        changed = [url for url, content in served if api.http.get(url).content != content]
        report.breaches["segments that changed after they were served"] = changed
        ended = [process for process in (api, *workers) if process.popen.poll() is not None]
        report.breaches["processes that died unasked"] = [process.log for process in ended]


def _wait_for_jobs(api):
    progress = _Progress(api)
    while progress.unfinished() and not progress.has_stalled():
        time.sleep(0.5)


def _add_account(cluster, name):
    key = internals.new_key(cluster, name)
    change = "UPDATE accounts SET weight = $2, max_running_tasks = $3 WHERE name = $1"
    internals.sql(cluster, change, name, *ACCOUNTS[name])
    return key


def _wait_until_ready(workers):
    for worker in workers:
        worker.wait_for_log("Ready for work")


def _victims(chance):
    while True:
        yield from chance.sample(["worker", "worker", "redis", "postgres"], 4)


def _seek(api, job_id, chance):
    """Asks for each segment of a stream in random order. Returns what was served, by URL."""

    def job():
        reply = api.http.get(f"/api/jobs/{job_id}")
        found = reply.is_success and reply.json()["data"]
        return found if found and (found["playable"] or found["finishedAt"]) else None

    if not (master := until(job, "a playable job", timeout=10 * STUCK_SECONDS)["playbackUrl"]):
        return {}
    names = [f"{t}/{n + 1:05}.m4s" for t in ("64x36", "audio-1") for n in range(STREAM_SECONDS)]
    urls = [urljoin(master, name) for name in chance.sample(names, len(names))]
    return {url: hls.fetch(api.http, url) for url in urls}


def _submit(api, keys, folder, count, chance, watch, accepted):
    """Adds each job's seconds to `accepted`, by id. As a client would, it repeats after a 503."""
    clips = {
        seconds: make_clip(folder / f"{seconds}.mp4", seconds, "64x36", RATE, options="-g 5")
        for seconds in (WHOLE_SECONDS, CHUNKED_SECONDS, STREAM_SECONDS)
    }
    for number in range(count):
        seconds = CHUNKED_SECONDS if number % 5 == 0 else WHOLE_SECONDS
        fields = {
            "priority": chance.choice(["high", "normal", "normal", "low"]),
            "headers": {
                "Idempotency-Key": f"chaos-{number}",
                "Authorization": f"Bearer {keys[number % len(keys)]}",
            },
        }
        if number % 10 == 0:
            seconds, fields["payload"] = STREAM_SECONDS, STREAM
        while (reply := api.post_job(clips[seconds], **fields)).status_code == 503:
            time.sleep(0.1)
        assert reply.is_success, reply.text
        accepted[job_id := reply.json()["data"]["id"]] = seconds
        if seconds == STREAM_SECONDS:
            watch(job_id)


class _Progress:
    def __init__(self, api):
        self._api = api
        self._count, self._changed_at = None, time.monotonic()

    def unfinished(self):
        count = sum(_total(self._api, status) for status in ("QUEUED", "PROCESSING", "QUEUED"))
        if count != self._count:
            self._count, self._changed_at = count, time.monotonic()
        return count

    def has_stalled(self):
        return bool(self._count) and time.monotonic() - self._changed_at > STUCK_SECONDS


def _total(api, status):
    def ask():
        params = {"status": status, "jobType": "transcode", "size": 1}
        reply = api.http.get("/api/jobs", params=params)
        return reply.is_success and reply.json()["data"]

    return until(ask, "Postgres")["total"]


def _audit(cluster, api, accepted, is_whole, report):
    def column(query):
        return [str(row[0]) for row in internals.sql(cluster, query)]

    def jobs_where(test):
        return column(f"SELECT id FROM jobs WHERE job_type = 'transcode' AND {test}")

    def orphans():
        return sorted(cluster.stored() - internals.needed_keys(cluster))

    internals.wait_until_healthy(api)
    with suppress(AssertionError):
        until(lambda: not orphans(), timeout=60)
    completed = set(jobs_where("status = 'COMPLETED'"))
    report.jobs = len(accepted)
    report.chunked = len(column(_CHUNKED))
    report.on_demand = len(column("SELECT id FROM tasks WHERE kind = 'segment'"))
    report.attempts = dict(Counter(column("SELECT outcome FROM attempts")))
    report.breaches = {
        "lost": sorted(accepted.keys() - set(jobs_where("true"))),
        "stuck": jobs_where("finished_at IS NULL"),
        "ended without a result": jobs_where("finished_at IS NOT NULL AND result IS NULL"),
        "charged a retry": jobs_where("retry_count > 0"),
        "with two results": column(_TWO_RESULTS) + column(_STALE_FILES),
        "outputs that do not decode": [
            job_id for job_id in accepted if job_id in completed and not is_whole(api, job_id)
        ],
        "files missing": sorted(internals.needed_keys(cluster) - cluster.stored()),
        "orphans": orphans(),
        "accounts over their limit": column(_OVER_LIMIT),
        "accounts that still hold a slot": column(_UNRELEASED),
        "accounts with the wrong usage": list(_wrong_usage(cluster, api, accepted)),
    }


def _wrong_usage(cluster, api, accepted):
    reported = {each["account"]: each for each in api.call("GET", "/api/usage")["items"]}
    for at, name in enumerate(ACCOUNTS):
        usage, lengths = reported[name], list(accepted.values())[at :: len(ACCOUNTS)]
        ((cpu_seconds, stored),) = internals.sql(cluster, _WORK_DONE, usage["accountId"])
        expected = {
            "jobs": len(lengths),
            "failedJobs": 0,
            "inputSeconds": sum(lengths),
            "outputSeconds": sum(lengths),
            "cpuSeconds": cpu_seconds,
            "storedBytes": int(stored),
        }
        if not cpu_seconds or any(abs(usage[n] - value) > 0.01 for n, value in expected.items()):
            yield f"{usage} is not {expected}"


def _frames(api, job_id, seconds, folder, verdicts):
    """Outputs with the same bytes are decoded once."""
    with suppress(AssertionError):
        if seconds == STREAM_SECONDS:
            master = hls.download(api.http, api.job({"id": job_id})["playbackUrl"], folder)
            run_ffmpeg("-xerror -i", master, "-f null -")
            return count_frames(master)
        output = api.download({"id": job_id}, folder / "output.mp4")
        digest = hashlib.sha256(output.read_bytes()).digest()
        if digest not in verdicts:
            run_ffmpeg("-xerror -i", output, "-f null -")
            verdicts[digest] = count_frames(output)
        return verdicts[digest]
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=3, help="mean seconds between kills")
    parser.add_argument("--backups", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a new directory for the logs and the data")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, redirect_stdout(StringIO()):
        folder = (options.keep or Path(temporary)).absolute()
        report = run(folder, options.jobs, options.seed, options.pause, options.backups)
    print(f"{report.jobs} jobs, {report.chunked} of them chunked, in {report.seconds:.0f} s")
    print("Segments encoded on demand:", report.on_demand)
    print("Kills:", dict(report.kills))
    print("Attempts:", report.attempts)
    print("Other jobs deleted meanwhile:", report.deleted)
    for backup in report.backups:
        print(
            f"Backup: {backup.finished} jobs finished and {backup.unfinished} not;",
            "{copiedFiles} of {files} files copied, {removedFiles} removed".format(
                **backup.summary
            ),
        )
    for kind, cases in report.breaches.items():
        print(f"{len(cases):5} {kind}", *cases[:3])
    return any(report.breaches.values())


if __name__ == "__main__":
    sys.exit(main())
