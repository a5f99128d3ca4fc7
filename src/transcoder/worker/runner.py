"""One attempt, from its claim to the record of how it ended."""

import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import msgspec
from loguru import logger

from transcoder.app.accounts.limits import fail_if_over_storage
from transcoder.app.services import Services
from transcoder.app.tasks.fail import fail_task, hand_back
from transcoder.app.tasks.fetch import fetch_input
from transcoder.app.tasks.finish import finish_task
from transcoder.app.tasks.indexing import IndexReader
from transcoder.app.tasks.lone import complete_and_claim, is_lone_result
from transcoder.app.tasks.lost_files import redo_lost_steps, require_published
from transcoder.concurrency.backoff import retry_outages
from transcoder.concurrency.cpu_time import metering
from transcoder.domain.errors import (
    AttemptFailed,
    CodedError,
    FileMissing,
    JobFailed,
    Superseded,
    Unavailable,
    first_of,
    is_disk_full,
)
from transcoder.domain.inputs import InputFile, stored_input
from transcoder.domain.jobs import Failure
from transcoder.domain.sources import Received
from transcoder.domain.tasks import FETCH_STAGE, START_STAGE, AttemptLog, Claim, Claimant
from transcoder.domain.work import Plan, Publication, Result, TaskOutput
from transcoder.plugin.context import BACKGROUND_NICENESS, Context
from transcoder.storage.relay import InputRelay, input_relay
from transcoder.worker.capabilities import Capabilities
from transcoder.worker.health import DISK_FULL, STORAGE_FULL, WorkerHealth
from transcoder.worker.leases import STOPPED, Lease
from transcoder.worker.reporter import Reporter
from transcoder.worker.scratch import Scratch

# A task that fills the disk or meets an outage this often is the likely cause, and spends retries.
_MAX_HAND_BACKS = 5
_SAVE_LEASES = 20  # Five minutes by default: how long storage may refuse one file.

NextClaimant = Callable[[], Claimant | None]


@dataclass(frozen=True)
class Resources:
    """A task's share of the processor."""

    threads: Callable[[], int]
    niceness: int = BACKGROUND_NICENESS


class TaskRunner:
    def __init__(
        self, services: Services, scratch: Scratch, health: WorkerHealth, capabilities: Capabilities
    ) -> None:
        self._services = services
        self._scratch = scratch
        self._health = health
        self._capabilities = capabilities
        self._hand_backs: Counter[int] = Counter()

    async def run(
        self,
        lease: Lease,
        resources: Resources,
        segment: int | None = None,
        claimant: NextClaimant = lambda: None,
    ) -> Claim | None:
        """`segment` is the number of the one that a viewer needs from this task.

        Returns the slot's next task, if `claimant` gave a worker and one was claimed on the way.
        """
        claim = lease.claim
        reporter = Reporter(self._services, claim)
        logger.info("Started {}", claim.task.label)
        # A `CodedError` fails the attempt, and a `Failure` requeues it without spending a retry.
        ending: TaskOutput | Received | CodedError | Failure | None = None
        started = anyio.current_time()
        async with AsyncExitStack() as stack:
            with lease.scope, metering(reporter.trace):
                try:
                    scratch = await stack.enter_async_context(self._scratch.directory())
                    async with input_relay(self._services.storage) as relay:
                        ending = await self._perform(
                            claim, reporter, scratch, relay, resources, segment
                        )
                except Exception as error:
                    # Before the scratch files go, or a full disk would no longer show.
                    ending = await self._classify(claim, reporter, error, started)
        try:
            ending = lease.reason if ending is None else ending
            return await self._record(claim, reporter, ending, claimant)
        except Superseded:
            logger.info("Dropped {}: it is no longer ours", claim.task.label)
            await retry_outages(self._confirm_stopped, claim, reporter.trace.cpu_seconds)
            return None

    async def _perform(
        self,
        claim: Claim,
        reporter: Reporter,
        scratch: Callable[[], Path],
        relay: InputRelay,
        resources: Resources,
        segment: int | None,
    ) -> TaskOutput | Received:
        if claim.task.stage == FETCH_STAGE:
            reporter.trace.saved_files = True
            return await fetch_input(self._services, claim)
        if claim.task.stage == START_STAGE and claim.source is not None:
            await retry_outages(fail_if_over_storage, self._services.db, claim.job)
        job_type = self._services.types[claim.job.job_type]
        kind = None if claim.task.stage == START_STAGE else claim.task.kind

        async def find_published(path: str) -> Publication | None:
            async with self._services.db.autocommit() as work:
                own, parent_id = await work.files.get(claim.job.id, path), claim.job.parent_id
                return await work.files.get(parent_id, path) if parent_id and not own else own

        context = Context(
            job_id=claim.job.id,
            attempt_id=claim.attempt_id,
            payload=msgspec.json.decode(claim.request, type=job_type.payload),
            storage=self._services.storage,
            relay=relay,
            use_scratch=scratch,
            source=claim.source.file if claim.source else None,
            inputs={
                stored_input(each.id): InputFile(each.file, each.filename)
                for each in claim.inputs
                if each.file
            },
            filename=claim.job.filename,
            parent=claim.parent,
            host=self._services.host,
            raw_shared=claim.plan,
            raw_results=claim.results,
            is_last_attempt=claim.task.failures >= claim.job.max_retries,
            find_published=find_published,
            raw_params=claim.task.params.encode(),
            index=IndexReader(self._services.db, claim.job.id),
            segment=segment,
            threads=resources.threads,
            niceness=resources.niceness,
            progress=reporter.progress,
            record=reporter.record,
            save_failed=self._health.request_write_test,
            save_seconds=_SAVE_LEASES * self._services.policy.lease_seconds,
        )
        try:
            async with reporter.sending():
                outcome = await job_type.run(kind, context)
        finally:
            reporter.trace.saved_files = context.has_saved
        await require_published(self._services, claim, outcome)
        return outcome

    async def _classify(
        self, claim: Claim, reporter: Reporter, error: Exception, started: float
    ) -> CodedError | Failure:
        error = first_of(error)
        if isinstance(error, Superseded):
            return STOPPED
        if not await self._health.test():  # Postgres is down, and storage may be too.
            return Failure("worker_unfit", "Postgres was away when the task failed.")
        problem = self._health.problem_since(started)
        if problem not in (None, DISK_FULL, STORAGE_FULL):  # No task can have caused it.
            return Failure("worker_unfit", f"{problem}")
        outage = problem or _outage(error)
        if outage is None:
            return _as_coded_error(error, reporter)
        self._hand_backs[claim.task.id] += 1
        if self._hand_backs[claim.task.id] > _MAX_HAND_BACKS:
            reason = "The worker's disk or storage gave out each time that it ran this job."
            reporter.append_to_log(outage)
            return AttemptFailed("worker_unfit", reason)
        return Failure("worker_unfit", outage)

    async def _record(
        self,
        claim: Claim,
        reporter: Reporter,
        ending: TaskOutput | Received | CodedError | Failure,
        claimant: NextClaimant,
    ) -> Claim | None:
        services, trace, task = self._services, reporter.trace, claim.task
        if isinstance(ending, Failure):
            await retry_outages(hand_back, services.db, claim, ending, trace)
            logger.info("Handed back {}. {}", task.label, ending.reason)
        elif isinstance(ending, CodedError):
            if await retry_outages(redo_lost_steps, services, claim, ending, trace):
                logger.warning("Handed back {}, to make its job's lost files again", task.label)
                return None
            await retry_outages(fail_task, services.db, services.policy, claim, ending, trace)
            logger.warning("Failed {} with {}: {}", task.label, ending.code, ending.reason)
            if not isinstance(ending, JobFailed) and task.stage != FETCH_STAGE:
                self._capabilities.record_failure(claim, ending.reason)
        else:
            if (
                isinstance(ending, TaskOutput)
                and task.stage > START_STAGE
                and not isinstance(ending.value, Plan | Result)
            ):
                reporter.progress(1)
                await reporter.flush()
            try:
                following = await self._finish(claim, ending, trace, claimant())
            except Superseded:
                raise
            except Exception as error:  # The job type gave something that cannot be stored.
                await self._record(claim, reporter, _as_coded_error(error, reporter), claimant)
            else:
                logger.info("Finished {}", task.label)
                self._capabilities.record_success(claim)
                self._hand_backs.pop(task.id, None)
                return following
        return None

    async def _finish(
        self,
        claim: Claim,
        output: TaskOutput | Received,
        trace: AttemptLog,
        claimant: Claimant | None,
    ) -> Claim | None:
        db, policy = self._services.db, self._services.policy
        if claimant and isinstance(output, TaskOutput) and is_lone_result(claim, output, trace):
            # The error may be the next claim's. If it is this task's, it is met again below.
            with suppress(Exception):
                return await complete_and_claim(db, policy, claim, output, trace, claimant)
        job_type = self._services.types[claim.job.job_type]
        await retry_outages(finish_task, db, job_type, claim, output, trace)
        return None

    async def _confirm_stopped(self, claim: Claim, cpu_seconds: float) -> None:
        """Only the sweeper removes files: our commit may have succeeded with its reply lost."""
        async with self._services.db.autocommit() as work:
            await work.attempts.confirm_stopped(claim.attempt_id, cpu_seconds)


def _outage(error: Exception) -> str | None:
    if is_disk_full(error):
        return DISK_FULL
    return str(error) if isinstance(error, Unavailable) else None


def _as_coded_error(error: Exception, reporter: Reporter) -> CodedError:
    if isinstance(error, CodedError):
        return error
    reporter.append_to_log("".join(traceback.format_exception(error)))
    if isinstance(error, FileMissing):
        return AttemptFailed("file_missing", "A file of this job is missing from storage.")
    logger.opt(exception=error).error("A task raised an unexpected error")
    return AttemptFailed("task_failed", f"The task stopped on an error ({type(error).__name__}).")
