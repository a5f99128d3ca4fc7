"""Measures how accounts share the slots, and what the scheduling costs.

    python -m benchmarks.fair_shares [behind] [weights] [claim] [drain]

With no names it measures all four. `drain` needs `pip install procrastinate`. Exits 1 if a figure
misses its target.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from benchmarks.queue_cost import JOBS, SLOTS, Figure, main, new_cluster
from benchmarks.queue_job import NOTHING
from tests.support import internals
from tests.support.backlog import WAITING_JOBS
from tests.support.clips import make_clip
from tests.support.service import ROOT, until
from transcoder.app.tasks.claim import claim_next
from transcoder.app.tasks.finish import finish_task
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import AttemptLog, Claimant
from transcoder.domain.work import TaskOutput
from transcoder.postgres import database

_WEIGHTS = {"short": (1, 0.05), "long": (1, 2), "medium": (2, 0.4)}  # With the jobs' seconds.
_WEIGHTS_SLOTS, _WEIGHTS_SECONDS = 4, 45
_CLAIMS, _WARM_UP = 300, 30
_DRAINS = 3


def add_account(cluster, name, weight=1):
    query = (
        "INSERT INTO accounts (id, name, weight) VALUES (gen_random_uuid(), $1, $2) RETURNING id"
    )
    return internals.sql(cluster, query, name, weight)[0][0]


def add_backlog(cluster, owners, each, seconds=0):
    request = json.dumps({"seconds": seconds})
    internals.sql(cluster, WAITING_JOBS, owners, each, "nothing", request, "normal")


def behind():
    """A real clip, sent over HTTP with another account's key."""
    with new_cluster() as cluster:
        api, clip = cluster.serve(0), make_clip(cluster.folder / "clip.mp4", 1, "64x36")
        busy = add_account(cluster, "busy")
        add_backlog(cluster, [busy], 1000, seconds=0.2)
        api.http.headers["Authorization"] = f"Bearer {internals.new_key(cluster, 'quiet')}"
        cluster.worker(SLOTS)
        overtaking = []
        for _ in range(5):
            time.sleep(1)
            job = api.submit(clip)
            accepted_at = datetime.now(UTC)
            ((count,),) = internals.sql(
                cluster,
                """SELECT count(*) FROM attempts
                WHERE account_id = $1 AND started_at BETWEEN $2 AND $3""",
                *(busy, accepted_at, datetime.fromisoformat(api.complete(job)["startedAt"])),
            )
            overtaking.append(count)
    # Its place in the order: 1 is the next free slot.
    yield Figure(
        "a clip behind 1,000 jobs starts, worst of 5", 1 + max(overtaking), "th", at_most=1
    )


def weights():
    with new_cluster() as cluster:
        cluster.serve(0)
        for name, (weight, seconds) in _WEIGHTS.items():
            count = round(_WEIGHTS_SLOTS * _WEIGHTS_SECONDS / seconds)
            add_backlog(cluster, [add_account(cluster, name, weight)], count, seconds)
        cluster.worker(_WEIGHTS_SLOTS)
        end = datetime.now(UTC) + timedelta(seconds=_WEIGHTS_SECONDS)
        time.sleep(_WEIGHTS_SECONDS)
        rows = internals.sql(
            cluster,
            """SELECT account, sum(least(attempts.finished_at, $1) - attempts.started_at)
            FROM attempts JOIN jobs ON jobs.id = job_id
            WHERE attempts.started_at < $1 GROUP BY 1""",
            end,
        )
    used = {name: span.total_seconds() for name, span in rows}
    unit = sum(used.values()) / sum(weight for weight, _ in _WEIGHTS.values())
    for name, (weight, seconds) in _WEIGHTS.items():
        label = f"slot time at weight {weight}, with jobs of {seconds} s"
        yield Figure(label, used[name] / unit, "shares", 0.9 * weight, 1.1 * weight)


def claim():
    with new_cluster() as small, new_cluster() as large:
        for cluster, accounts, each in ((small, 1, 1000), (large, 10_000, 100)):
            cluster.serve(0)
            _fill(cluster, accounts, each)
        few, many = asyncio.run(_time_claims(small, large))
    label = f"claim: {1000 * many:.2f} ms at a million jobs, {1000 * few:.2f} at 1,000"
    yield Figure(label, many / few, "times", at_most=2)


def _fill(cluster, accounts, each):
    """Every account has jobs waiting, and a share that earlier work has left it."""
    rows = internals.sql(
        cluster,
        """WITH account AS (
            INSERT INTO accounts (id, name, weight)
            SELECT gen_random_uuid(), n, 1 + n % 3 FROM generate_series(1, $1) AS n RETURNING id
        ) INSERT INTO shares (account_id, used) SELECT id, random() FROM account
        RETURNING account_id""",
        accounts,
    )
    owners = sorted(row[0] for row in rows)
    # With no triggers or foreign keys the rows go in twice as fast, and the queues are added after.
    internals.sql(cluster, "ALTER DATABASE postgres SET session_replication_role = replica")
    for at in range(0, accounts, 1000):
        add_backlog(cluster, owners[at : at + 1000], each)
    internals.sql(cluster, "ALTER DATABASE postgres RESET session_replication_role")
    internals.sql(
        cluster,
        """INSERT INTO queues (account_id, needs, due_at, used)
        SELECT account_id, '{type:nothing}', now(), used FROM shares""",
    )
    internals.sql(cluster, "VACUUM ANALYZE")
    internals.sql(cluster, "CHECKPOINT")


async def _time_claims(*clusters):
    """The median on each. They take turns, and each task is finished before the next claim."""
    claimant = Claimant("benchmark", ("type:nothing",), is_idle=True)
    async with AsyncExitStack() as stack:
        sides = [
            (await stack.enter_async_context(database.connect(cluster.data.database_url)), [])
            for cluster in clusters
        ]
        for _ in range(_CLAIMS + _WARM_UP):
            for db, taken in sides:
                started = time.perf_counter()
                claimed = await claim_next(db, Policy(), claimant)
                taken.append(time.perf_counter() - started)
                await finish_task(db, NOTHING, claimed, TaskOutput(), AttemptLog())
    return [statistics.median(taken[_WARM_UP:]) for _, taken in sides]


def drain():
    """One worker process each, in turns, on one Postgres that syncs every commit."""
    with new_cluster() as cluster:
        cluster.serve(0)
        internals.sql(cluster, "CREATE DATABASE baseline")
        owner = add_account(cluster, "busy")
        rates = [(_our_rate(cluster, owner), _baseline_rate(cluster)) for _ in range(_DRAINS)]
    ours, theirs = map(statistics.median, zip(*rates, strict=True))
    label = f"a backlog on {SLOTS} slots: {ours:.0f} jobs/s, Procrastinate {theirs:.0f}"
    yield Figure(label, ours / theirs, "times", at_least=1)


def _our_rate(cluster, owner):
    def is_drained():
        time.sleep(1)  # Each look opens a connection, on the cores that are being measured.
        return not internals.sql(cluster, "SELECT FROM jobs WHERE finished_at IS NULL LIMIT 1")

    since = datetime.now(UTC)
    add_backlog(cluster, [owner], JOBS)
    internals.sql(cluster, "ANALYZE")
    worker = cluster.worker(SLOTS)
    until(is_drained)
    worker.stop()
    ((count, span),) = internals.sql(
        cluster,
        """SELECT count(*), max(finished_at) - min(started_at) FROM jobs
        WHERE status = 'COMPLETED' AND created_at > $1""",
        since,
    )
    assert count == JOBS
    return count / span.total_seconds()


def _baseline_rate(cluster):
    url = cluster.data.database_url
    url = url.replace(f"{urlsplit(url).path}?", "/baseline?")
    assert "/baseline?" in url, "the baseline empties its database"
    # Procrastinate warns of an app in the main module.
    script = "from benchmarks.procrastinate_app import main; main()"
    command = [sys.executable, "-c", script, url, str(JOBS), str(SLOTS)]
    return float(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    sys.exit(main(__doc__, behind, weights, claim, drain))
