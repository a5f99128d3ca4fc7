"""The queue's use cases over a real Postgres, Redis and directory, with the test as the worker."""

import json
from contextlib import asynccontextmanager
from uuid import uuid4

from tests.support.backlog import WAITING_JOBS
from tests.support.scripted import SCRIPTED
from transcoder.app.accounts.keys import create_key
from transcoder.app.jobs.submit import submit_job
from transcoder.app.services import Services
from transcoder.app.tasks.claim import claim_next
from transcoder.app.tasks.fail import fail_task, reap
from transcoder.app.tasks.finish import finish_task
from transcoder.broker import broker as redis
from transcoder.domain.access import OPERATOR, Caller, NewKey
from transcoder.domain.accounts import AccountSettings
from transcoder.domain.errors import AttemptFailed
from transcoder.domain.policy import Policy
from transcoder.domain.storage_keys import attempt_prefix
from transcoder.domain.submissions import Submission
from transcoder.domain.tasks import AttemptLog, Claimant, NoClaim
from transcoder.domain.work import Plan, Publication, Result, Step, StoredFile, TaskOutput
from transcoder.postgres import database
from transcoder.postgres.engine import fetch, fetch_value, run_script
from transcoder.storage.local import LocalStorage

IDLE = Claimant("tester", ("type:scripted",), is_idle=True)
SAVED = AttemptLog(saved_files=True)
MISHAP = AttemptFailed("mishap", "It went wrong.")

_CLEAR = """DELETE FROM jobs; DELETE FROM queues; DELETE FROM slot_changes; DELETE FROM shares;
    DELETE FROM demands; DELETE FROM ledger; DELETE FROM usage; DELETE FROM api_keys;
    UPDATE accounts SET removed_at = now() WHERE removed_at IS NULL;
    SELECT setval('share_clock', 0)"""


@asynccontextmanager
async def open_harness(data, folder):
    """With no job and no account in it."""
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
        async with db.autocommit():
            await run_script(_CLEAR)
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

    async def account(self, name, **settings):
        """A caller with a key of that new account."""
        async with self.db.autocommit() as work:
            account = await work.accounts.add(name, AccountSettings(**settings))
        return Caller((await create_key(self.db, NewKey(), name))[0], account)

    async def backlog(self, caller, count, priority="normal"):
        owner = caller.key and caller.key.account_id
        await self.sql(WAITING_JOBS, [owner], count, "scripted", '{"parts": 0}', priority)

    async def submit(self, parts=0, needs=(), caller=OPERATOR, **fields):
        payload = {"parts": parts, "needs": needs}
        submission = Submission(job_type="scripted", payload=payload, **fields)
        return (await submit_job(self.services, caller, submission)).job

    async def claim_next(self, claimant=IDLE):
        return await claim_next(self.db, self.policy, claimant)

    async def claim(self, job_id):
        """This job's first due task, whether or not it is its turn."""
        first = "SELECT id FROM tasks WHERE job_id = $1 AND run_at <= now() ORDER BY rank, seq"
        async with self.db.unit_of_work() as work:
            if await work.jobs.lock(job_id) and (task_id := await fetch_value(first, job_id)):
                return await work.queue.start(task_id, uuid4(), "tester", self.policy.lease_seconds)
        return NoClaim.NOTHING_READY

    async def write(self, claim):
        async def content():
            yield claim.attempt_id.bytes

        key = attempt_prefix(claim.job.id, claim.attempt_id) + "out"
        size = await self.services.storage.write(key, content())
        return Publication(
            f"{claim.task.kind}{claim.task.seq}", "text/plain", StoredFile(key, size)
        )

    async def finish(self, claim, files=(), value=None, trace=SAVED):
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
        await self.record(claim, TaskOutput(value, {file.path: file for file in files}), trace)

    async def record(self, claim, output, trace):
        await finish_task(self.db, SCRIPTED, claim, output, trace)

    async def fail(self, claim, fault=MISHAP, trace=SAVED):
        await fail_task(self.db, self.policy, claim, fault, trace)

    async def expire(self, claim):
        query = "UPDATE tasks SET lease_until = '2000-01-01' WHERE attempt_id = $1"
        await self.sql(query, claim.attempt_id)

    async def reap(self, claim):
        await reap(self.db, self.policy, claim.job.id, claim.attempt_id)

    async def crash(self, claim):
        await self.expire(claim)
        await self.reap(claim)

    async def elapse(self, seconds):
        """For the shares and the running attempts, it is as if this much time had passed."""
        await self.sql(
            """WITH shares AS (
                UPDATE shares SET settled_at = settled_at - make_interval(secs => $1)
            ), attempts AS (
                UPDATE attempts SET started_at = started_at - make_interval(secs => $1)
                WHERE outcome IS NULL
            ) UPDATE slot_changes SET at = at - make_interval(secs => $1)""",
            seconds,
        )

    async def skip_delays(self):
        await self.sql("UPDATE tasks SET run_at = now() WHERE run_at > now()")
