"""The backups of the chaos run: taking them amid the kills, and restoring each afterwards."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support import internals, tus
from tests.support.service import until

_KEPT_JOBS = 3
_UNFINISHED = "SELECT id FROM jobs WHERE finished_at IS NULL"
_COMPLETED = "SELECT id FROM jobs WHERE status = 'COMPLETED' AND deleted_at IS NULL"
_ECHOES = "SELECT id FROM jobs WHERE job_type = 'echo' AND deleted_at IS NULL"


@dataclass
class Backup:
    path: Path
    accepted: set  # The jobs that were accepted before it began.
    summary: dict
    finished: int = 0
    unfinished: int = 0


def churn(cluster, api, stop):
    """Uploads in pieces, and makes and deletes jobs, until `stop`. Returns how many it deleted."""
    deleted = 0

    def delete_all_but(count):
        nonlocal deleted
        listed = api.call("GET", "/api/jobs", params={"jobType": "echo"})["items"]
        for job in listed[count:]:
            api.call("DELETE", f"/api/jobs/{job['id']}")
            deleted += 1

    while not stop.is_set():
        with suppress(AssertionError):  # Postgres is down.
            tus.patch(api, upload := tus.create(api, 2000), 0, os.urandom(1000))
            stop.wait(0.5)
            tus.patch(api, upload, 1000, os.urandom(1000))
            api.submit(jobType="echo", payload=tus.as_input(upload))
            delete_all_but(_KEPT_JOBS)
        stop.wait(0.1)
    internals.wait_until_healthy(api)
    delete_all_but(0)
    internals.sql(cluster, "UPDATE sources SET expires_at = now() WHERE expires_at > now()")
    return deleted


def take(cluster, accepted, count, share_done, stop):
    """Backs up `count` times into one place, evenly over the run, and keeps each state of it."""
    place, backups = cluster.folder / "backup", []
    for number in range(1, count + 1):
        while share_done() < number / (count + 1) and not stop.wait(0.5):
            pass
        before, done = set(accepted), cluster.run("backup", place, "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        kept = shutil.copytree(place, place.with_name(f"backup-{number}"), copy_function=os.link)
        backups.append(Backup(kept, before, json.loads(done.stdout)))
    return backups


def restore(backup, cluster, is_whole, wait):
    """Yields each kind of breach with its cases. `is_whole` takes the API and a job's id."""

    def column(query):
        return {str(row[0]) for row in internals.sql(cluster, query)}

    def broken(job_ids):
        echoes = column(_ECHOES)
        return [
            job_id
            for job_id in job_ids
            if not (_echoes(cluster, api, job_id) if job_id in echoes else is_whole(api, job_id))
        ]

    def leftovers():
        return cluster.stored() - internals.needed_keys(cluster) - column("SELECT key FROM pieces")

    done = cluster.run("restore", backup.path)
    assert done.returncode == 0, done.stdout + done.stderr
    api = cluster.serve(0)
    finished, unfinished = column(_COMPLETED), column(_UNFINISHED)
    backup.finished, backup.unfinished = len(finished), len(unfinished)
    yield "lost", backup.accepted - finished - unfinished
    yield "finished, and not whole", broken(finished)

    cluster.worker(2)
    wait(api)
    with suppress(AssertionError):
        until(lambda: not column(_UNFINISHED) and not leftovers(), timeout=60)
    yield "not completed unaided", unfinished - column(_COMPLETED)
    yield "completed, and not whole", broken(unfinished & column(_COMPLETED))
    yield "charged a retry", column("SELECT id FROM jobs WHERE retry_count > 0")
    yield "missed a file", column("SELECT job_id FROM attempts WHERE failure_code = 'file_missing'")
    yield "orphans", leftovers()


def _echoes(cluster, api, job_id):
    query = "SELECT sha256 FROM sources JOIN jobs ON source_id = sources.id WHERE jobs.id = $1"
    content = api.http.get(f"/api/jobs/{job_id}/download").content
    return hashlib.sha256(content).hexdigest() == internals.sql(cluster, query, job_id)[0][0]
