"""The queue's use cases over a real Postgres, Redis and directory, with the test as the worker."""

import json
from contextlib import asynccontextmanager

from tests.support.scripted import SCRIPTED
from transcoder.app.jobs.submit import submit_job
from transcoder.app.services import Services
from transcoder.app.tasks.claim import claim_from_job
from transcoder.app.tasks.fail import fail_task, reap
from transcoder.app.tasks.finish import finish_task
from transcoder.broker import broker as redis
from transcoder.domain.access import OPERATOR
from transcoder.domain.errors import AttemptFailed
from transcoder.domain.policy import Policy
from transcoder.domain.storage_keys import attempt_prefix
from transcoder.domain.submissions import Submission
from transcoder.domain.tasks import Claimant, Trace
from transcoder.domain.work import Plan, Publication, Result, Step, StoredFile, TaskOutput
from transcoder.postgres import database
from transcoder.postgres.engine import fetch
from transcoder.storage.local import LocalStorage

IDLE = Claimant("tester", ("type:scripted",), is_idle=True)
SAVED = Trace(saved_files=True)
MISHAP = AttemptFailed("mishap", "It went wrong.")


@asynccontextmanager
async def open_harness(data, folder):
    """With no job in it."""
    async with (
        redis.connect(data.redis_url) as broker,
        database.connect(data.database_url, broker.announce, size=4) as db,
    ):
        harness = QueueHarness(
            Services(
                db=db,
                broker=broker,
                storage=LocalStorage(folder),
                types={"scripted": SCRIPTED},
                host=None,  # No job here runs a program.
                policy=Policy(),
                address_policy=None,  # No job here names a URL.
                download=None,
            )
        )
        await harness.sql("DELETE FROM jobs")
        await harness.redis("FLUSHALL")
        yield harness


class QueueHarness:
    def __init__(self, services):
        self.services = services
        self.db, self.policy = services.db, services.policy

    async def sql(self, query, *arguments):
        async with self.db.autocommit():
            return await fetch(query, *arguments)

    async def redis(self, *words):
        return await self.services.broker._client.execute_command(*words)

    async def job(self, job_id):
        async with self.db.autocommit() as work:
            return await work.jobs.get(job_id)

    async def submit(self, parts=0, needs=(), **fields):
        payload = {"parts": parts, "needs": needs}
        submission = Submission(job_type="scripted", payload=payload, **fields)
        return (await submit_job(self.services, OPERATOR, submission)).job

    async def claim(self, job_id, claimant=IDLE):
        return await claim_from_job(self.db, self.policy, claimant, job_id)

    async def write(self, claim):
        async def content():
            yield claim.attempt_id.bytes

        key = attempt_prefix(claim.job.id, claim.attempt_id) + "out"
        size = await self.services.storage.write(key, content())
        return Publication(
            f"{claim.task.kind}{claim.task.seq}", "text/plain", StoredFile(key, size)
        )

    async def finish(self, claim, files=(), value=None):
        """By default, with what the scripted job type would return."""
        if value is None and claim.task.kind == "part":
            value = claim.task.seq
        elif (
            value is None
            and claim.task.kind == "start"
            and (parts := json.loads(claim.request)["parts"])
        ):
            value = Plan([*[Step(kind="part")] * parts, Step(kind="join", stage=2)], parts)
        elif value is None:
            value = Result(outputs=(), details={"attempt": claim.attempt_id})
        made = TaskOutput(value, {file.path: file for file in files})
        await finish_task(self.db, SCRIPTED, claim, made, SAVED)

    async def fail(self, claim, fault=MISHAP):
        await fail_task(self.db, self.policy, claim, fault, SAVED)

    async def expire(self, claim):
        query = "UPDATE tasks SET lease_until = '2000-01-01' WHERE attempt_id = $1"
        await self.sql(query, claim.attempt_id)

    async def reap(self, claim):
        await reap(self.db, self.policy, claim.job.id, claim.attempt_id)

    async def crash(self, claim):
        await self.expire(claim)
        await self.reap(claim)

    async def skip_delays(self):
        await self.sql("UPDATE tasks SET run_at = '2000-01-01' WHERE state = 'ready'")
