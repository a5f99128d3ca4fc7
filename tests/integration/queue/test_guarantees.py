"""No order of transitions breaks the guarantee: one final state, one result, nothing left over.

The machine plays every worker, the stale ones too, and keeps its own record of who may write
and of what each account has used.
"""

import json
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, nullcontext
from functools import partial, wraps
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.integration.queue.harness import IDLE, open_harness
from transcoder.app.jobs import actions
from transcoder.app.retention.orphans import remove_abandoned
from transcoder.app.retention.sweep import sweep
from transcoder.app.tasks.fail import hand_back
from transcoder.app.tasks.finish import replan_job
from transcoder.app.tasks.lone import complete_and_claim
from transcoder.domain.access import OPERATOR
from transcoder.domain.errors import JobFailed, Refused, Superseded
from transcoder.domain.jobs import Failure, Priority, Status
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import AttemptLog, Claim
from transcoder.domain.work import TaskOutput

# Counted from the newest, and wrapping around, so that every choice names something.
which = st.integers(0, 5)
repeats = st.sampled_from([3, 1, 2])
requests = st.tuples(st.integers(0, 3), st.integers(0, 2), st.sampled_from(Priority), which)

_ACCOUNTS = {"plain": {}, "heavy": {"weight": 3}, "limited": {"max_running_tasks": 1}}
_TRACE = AttemptLog(saved_files=True, cpu_seconds=0.25)  # What the worker of every attempt reports.

_END_ALL_WAITS = (
    "UPDATE attempts SET writes_until = NULL, sweep_at = now() WHERE sweep_at IS NOT NULL"
)
_IMPOSSIBLE = {
    "an unfinished job has nothing ready or running": """
        SELECT id FROM jobs WHERE finished_at IS NULL AND NOT EXISTS (
            SELECT FROM tasks WHERE job_id = jobs.id AND state IN ('ready', 'running'))""",
    "a finished job has work left": """
        SELECT job_id FROM tasks JOIN jobs ON jobs.id = job_id
        WHERE finished_at IS NOT NULL AND state NOT IN ('done', 'stopped')""",
    "a task is out before an earlier stage is done": """
        SELECT late.id FROM tasks AS late JOIN tasks AS early USING (job_id)
        WHERE early.stage < late.stage AND early.state <> 'done'
            AND late.state IN ('ready', 'running', 'done')""",
    "a file of an attempt that did not succeed is published": """
        SELECT files.job_id FROM files JOIN attempts ON strpos(files.key, attempts.id::text) > 0
        WHERE outcome IS DISTINCT FROM 'succeeded'""",
    "a ready task is in no queue of its account": """
        SELECT tasks.id FROM tasks JOIN jobs ON jobs.id = job_id WHERE state = 'ready'
            AND NOT EXISTS (SELECT FROM queues WHERE (account_id, needs) = (
                account_key(owner_id), tasks.needs) AND due_at <= run_at)""",
    "a share has lost count of its running attempts": """
        SELECT account_id FROM (
            SELECT account_id, running FROM shares
            UNION ALL SELECT account_id, change FROM slot_changes
            UNION ALL SELECT account_id, -1 FROM attempts WHERE outcome IS NULL
        ) AS counts GROUP BY 1 HAVING sum(running) <> 0""",
    "a failed or cancelled job has files": """
        SELECT job_id FROM files JOIN jobs ON jobs.id = job_id
        WHERE status IN ('FAILED', 'CANCELLED')""",
}
_BREACHES = " UNION ".join(f"SELECT '{what}' WHERE EXISTS ({q})" for what, q in _IMPOSSIBLE.items())


def on_the_loop(method):
    @wraps(method)
    def run(self, *arguments, **named):
        return self.portal.call(lambda: method(self, *arguments, **named))

    return run


class Queue(RuleBasedStateMachine):
    def __init__(self, portal, servers, seen):
        super().__init__()
        self.portal, self.seen, self.stack = portal, seen, ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        opening = portal.wrap_async_context_manager(open_harness(servers, self.folder))
        self.harness = self.stack.enter_context(opening)
        self.db = self.harness.db
        # A retry falls due only when a rule says so.
        self.harness.policy = Policy(retry_delay=3600)
        self.jobs, self.claims = [], []
        self.holders = {}  # The claims that may still write, by attempt.
        self.expired = set()
        self.failures, self.crashes = Counter(), Counter()  # By task.
        self.endings = {}  # By job: its status, and the attempt that made its result.
        self.deleted = set()
        self.callers = [OPERATOR, *map(partial(portal.call, self.add_account), _ACCOUNTS)]
        self.usage = defaultdict(Counter)  # By account.
        self.charged = set()  # The attempts whose processor time is in it.

    async def add_account(self, name):
        return await self.harness.account(name, **_ACCOUNTS[name])

    @initialize(request=requests)
    def begin(self, request):
        self.submit(request=request)
        self.take_next(count=1)

    @rule(request=requests)
    @on_the_loop
    async def submit(self, request):
        parts, retries, priority, n = request
        fields = {"caller": pick(self.callers, n), "max_retries": retries, "priority": priority}
        self.jobs.append(await self.harness.submit(parts, **fields))

    @rule(n=which)
    @on_the_loop
    async def take_by_id(self, n):
        self.hold(await self.harness.claim(pick(self.jobs, n).id))

    @rule(count=st.integers(1, 3))
    @on_the_loop
    async def take_next(self, count):
        for _ in range(count):
            await self.take()

    @rule(n=which, go_on=st.booleans())
    @on_the_loop
    async def finish(self, n, go_on):
        claim = await self.some_claim(n)
        await self.succeed(claim)
        if go_on:
            self.hold(await self.harness.claim(claim.job.id))

    @rule(n=which)
    @on_the_loop
    async def finish_and_take_next(self, n):
        claim, following = await self.some_claim(n), []
        if json.loads(claim.request)["parts"]:
            return
        result = TaskOutput({"attempt": claim.attempt_id})

        async def complete():
            policy = self.harness.policy
            following.append(await complete_and_claim(self.db, policy, claim, result, _TRACE, IDLE))

        if await self.report(claim, complete()):
            self.seen["completed with a claim"] += 1
            self.end(claim.job.id, Status.COMPLETED, str(claim.attempt_id))
            assert self.hold(following[0]) or not await self.take()

    @rule(n=which, times=repeats)
    @on_the_loop
    async def fail(self, n, times):
        async for claim in self.repeat_attempts(n, times):
            if await self.report(claim, self.harness.fail(claim, trace=_TRACE)):
                self.failures[claim.task.id] += 1
                if self.failures[claim.task.id] > claim.job.max_retries:
                    self.end(claim.job.id, Status.DEAD_LETTER)

    @rule(n=which)
    @on_the_loop
    async def refuse(self, n):
        claim = await self.some_claim(n)
        refusing = self.harness.fail(claim, JobFailed("bad", "Bad input."), _TRACE)
        if await self.report(claim, refusing):
            self.end(claim.job.id, Status.FAILED)

    @rule(n=which)
    @on_the_loop
    async def hand_back_task(self, n):
        claim = await self.some_claim(n)
        await self.report(claim, hand_back(self.db, claim, Failure("stop", "Stopped."), _TRACE))

    @rule(n=which)
    @on_the_loop
    async def lose_worker(self, n):
        claim = await self.some_claim(n)
        await self.harness.expire(claim)
        self.expired.add(claim.attempt_id)

    @rule(n=which)
    @on_the_loop
    async def renew(self, n):
        attempt_id = (await self.some_claim(n)).attempt_id
        async with self.db.autocommit() as work:
            assert await work.tasks.renew([attempt_id], 600) == {attempt_id} & self.holders.keys()
        self.expired.discard(attempt_id)

    @rule(n=which)
    @on_the_loop
    async def reap(self, n):
        await self.try_reaping(await self.some_claim(n))

    @rule(n=which, times=repeats)
    @on_the_loop
    async def crash(self, n, times):
        async for claim in self.repeat_attempts(n, times):
            await self.harness.expire(claim)
            self.expired.add(claim.attempt_id)
            await self.try_reaping(claim)

    @rule()
    @on_the_loop
    async def let_time_pass(self):
        await self.harness.skip_delays()

    @rule()
    @on_the_loop
    async def sweep(self):
        await sweep(self.db, self.harness.services.storage)

    @rule()
    @on_the_loop
    async def settle(self):
        async with self.db.autocommit() as work:
            await work.queue.settle_shares()
        async with self.db.unit_of_work() as work:
            await work.usage.settle(1000)

    @rule(n=which)
    @on_the_loop
    async def replan(self, n):
        if (job_id := pick(self.jobs, n).id) not in self.endings:
            async with self.db.unit_of_work() as work:
                await replan_job(work, await work.jobs.lock(job_id))
            self.halt(job_id)

    @rule(n=which)
    @on_the_loop
    async def cancel(self, n):
        job_id = pick(self.jobs, n).id
        with refused_unless(job_id not in self.endings):
            await actions.cancel_job(self.db, OPERATOR, job_id)
            self.end(job_id, Status.CANCELLED)

    @rule(n=which)
    @on_the_loop
    async def retry(self, n):
        job_id = pick(self.jobs, n).id
        status, _ = self.endings.get(job_id, (Status.COMPLETED, None))
        with refused_unless(status is not Status.COMPLETED and job_id not in self.deleted):
            await actions.retry_job(self.db, OPERATOR, job_id)
            del self.endings[job_id]
            for claim in self.claims:
                if claim.job.id == job_id:
                    del self.failures[claim.task.id], self.crashes[claim.task.id]

    @rule(n=which)
    @on_the_loop
    async def delete(self, n):
        job_id = pick(self.jobs, n).id
        with refused_unless(job_id not in self.deleted):
            await actions.delete_job(self.db, OPERATOR, job_id)
            self.deleted.add(job_id)
            self.end(job_id, Status.CANCELLED)

    @invariant()
    def invariants_hold(self):
        self.portal.call(self.check)

    def teardown(self):
        with self.stack:
            self.portal.call(self.drain)

    async def check(self):
        sql = self.harness.sql
        assert [row[0] for row in await sql(_BREACHES)] == []
        rows = await sql("SELECT * FROM jobs WHERE deleted_at IS NULL")
        assert {row["id"] for row in rows} == {job.id for job in self.jobs} - self.deleted
        for row in rows:
            ending = (row["status"], (row["result"] or {}).get("attempt"))
            assert self.endings.get(row["id"]) == (ending if row["finished_at"] else None)
        running = await sql("SELECT id FROM attempts WHERE outcome IS NULL")
        holding = await sql("SELECT attempt_id FROM tasks WHERE state = 'running'")
        assert {row[0] for row in running} == {row[0] for row in holding} == self.holders.keys()
        assert await self.published() <= self.stored()
        await self.check_usage()

    async def check_usage(self):
        kept = await self.harness.sql(
            """SELECT account, sum(bytes) FROM files JOIN jobs ON jobs.id = job_id
            WHERE finished_at IS NOT NULL AND deleted_at IS NULL GROUP BY 1"""
        )
        async with self.db.autocommit() as work:
            totals = {usage.account: usage for usage in await work.usage.totals()}
        for account in (None, *_ACCOUNTS):
            expected = self.usage[account] + Counter(stored_bytes=dict(kept).get(account, 0))
            names = ("jobs", "failed_jobs", "cpu_seconds", "stored_bytes")
            assert Counter({n: getattr(totals.get(account), n, 0) for n in names}) == expected

    async def drain(self):
        """From any state, working workers bring every job to a final state."""
        await self.harness.skip_delays()
        while self.holders or await self.take():
            await self.succeed(next(iter(self.holders.values())))
        await self.check()
        assert self.endings.keys() == {job.id for job in self.jobs}
        for job in self.jobs:
            if job.id not in self.deleted and self.endings[job.id][0] is Status.DEAD_LETTER:
                await actions.delete_job(
                    self.db, OPERATOR, job.id
                )  # It keeps its parts until then.
        await self.harness.sql(_END_ALL_WAITS)
        while await sweep(self.db, self.harness.services.storage):
            pass
        left = {key for key in self.stored() if not any(str(j) in key for j in self.deleted)}
        assert left == await self.published()
        # What a worker wrote after its job's rows had gone is found by their tombstones.
        await remove_abandoned(self.db, self.harness.services.storage)
        assert self.stored() == await self.published()

    async def some_claim(self, n):
        """Mostly one that holds its task, since a stale one can do nothing."""
        if n >= 4:
            return pick(self.claims, n)
        if not (self.holders or await self.take()):
            self.jobs.append(await self.harness.submit(n, caller=self.callers[n], max_retries=1))
            await self.take()
        return pick(list(self.holders.values()), n)

    async def repeat_attempts(self, n, times):
        """Runs of one job's tasks, each with a file written."""
        claim = await self.some_claim(n)
        for left in reversed(range(times)):
            await self.harness.write(claim)
            yield claim
            if left:
                await self.harness.skip_delays()
                if not self.hold(claim := await self.harness.claim(claim.job.id)):
                    return

    async def take(self):
        """It leaves no slot idle, and takes no account past its limit."""
        is_at_limit = any(claim.job.account == "limited" for claim in self.holders.values())
        due = await self.harness.sql(
            "SELECT account FROM tasks JOIN jobs ON jobs.id = job_id WHERE run_at <= now()"
        )
        able = {row[0] for row in due} - ({"limited"} if is_at_limit else set())
        claim = await self.harness.claim_next()
        if isinstance(claim, Claim):
            assert claim.job.account in able
        else:
            assert not able
        return self.hold(claim)

    def hold(self, claim):
        if not isinstance(claim, Claim):
            return False
        assert claim.job.id not in self.endings
        assert claim.task.id not in {other.task.id for other in self.holders.values()}
        assert claim.task.failures == self.failures[claim.task.id]
        if claim.task.kind == "join":
            assert len(claim.results) == json.loads(claim.request)["parts"]
        self.claims.append(claim)
        self.holders[claim.attempt_id] = claim
        return True

    async def succeed(self, claim):
        finishing = self.harness.finish(claim, [await self.harness.write(claim)], trace=_TRACE)
        is_last = claim.task.kind == "join" or not json.loads(claim.request)["parts"]
        if await self.report(claim, finishing) and is_last:
            self.end(claim.job.id, Status.COMPLETED, str(claim.attempt_id))

    async def report(self, claim, transition, is_from_worker=True):
        """It goes through if, and only if, the claim still holds its task."""
        may_write = self.holders.pop(claim.attempt_id, None) is not None
        with nullcontext() if may_write else pytest.raises(Superseded):
            await transition
        if not may_write:
            self.seen["refused"] += 1
            async with self.db.autocommit() as work:
                seconds = _TRACE.cpu_seconds if is_from_worker else 0
                await work.attempts.confirm_stopped(claim.attempt_id, seconds)
                is_from_worker &= await work.attempts.get(claim.attempt_id) is not None
        if is_from_worker and claim.attempt_id not in self.charged:
            self.charged.add(claim.attempt_id)
            self.usage[claim.job.account]["cpu_seconds"] += _TRACE.cpu_seconds
        return may_write

    async def try_reaping(self, claim):
        if claim.attempt_id in self.expired:
            if await self.report(claim, self.harness.reap(claim), is_from_worker=False):
                self.crashes[claim.task.id] += 1
                if self.crashes[claim.task.id] == 3:
                    self.end(claim.job.id, Status.DEAD_LETTER)
        else:
            with pytest.raises(Superseded):
                await self.harness.reap(claim)

    def end(self, job_id, status, attempt=None):
        self.seen[status] += 1
        account = next(job.account for job in self.jobs if job.id == job_id)
        self.usage[account]["jobs"] += status is Status.COMPLETED
        self.usage[account]["failed_jobs"] += status in (Status.FAILED, Status.DEAD_LETTER)
        self.endings[job_id] = (status, attempt)
        self.halt(job_id)

    def halt(self, job_id):
        self.holders = {key: c for key, c in self.holders.items() if c.job.id != job_id}

    async def published(self):
        query = """SELECT key FROM files JOIN jobs ON jobs.id = job_id
            WHERE deleted_at IS NULL"""
        return {row["key"] for row in await self.harness.sql(query)}

    def stored(self):
        return {path.relative_to(self.folder).as_posix() for path in self.folder.rglob("out")}


def pick(items, n):
    return items[-1 - n % len(items)]


def refused_unless(is_allowed):
    return nullcontext() if is_allowed else pytest.raises(Refused)


def test_no_order_of_transitions_breaks_the_guarantee(servers):
    seen = Counter()
    with start_blocking_portal() as portal:
        run_state_machine_as_test(
            lambda: Queue(portal, servers, seen),
            settings=settings(max_examples=40, stateful_step_count=30),
        )

    finals = [status for status in Status if status.is_final]
    assert all(seen[what] for what in (*finals, "refused", "completed with a claim")), seen
