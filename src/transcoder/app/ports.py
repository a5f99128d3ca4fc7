"""What the use cases need from the outside. These are the project's only Protocols."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Protocol
from uuid import UUID

from transcoder.domain.access import Key, Scope
from transcoder.domain.jobs import (
    Failure,
    Job,
    JobContent,
    JobFilter,
    NewJob,
    Priority,
    Progress,
    Status,
    Total,
)
from transcoder.domain.measures import Backlog, Series
from transcoder.domain.news import News, Ticket
from transcoder.domain.retention import FileState
from transcoder.domain.sources import Received, ResumableUpload, Source, SourceState
from transcoder.domain.stats import Cause, History
from transcoder.domain.tasks import Attempt, Claim, Due, Ending, Standing, Task, Trace
from transcoder.domain.webhooks import Delivery, DeliveryAttempt, DeliveryState
from transcoder.domain.work import Preview, Publication, Step, StoredFile
from transcoder.domain.workers import Worker


class Storage(Protocol):
    """Immutable files by key. A write is durable when it returns, and is seen whole or not at all.

    Methods raise `StorageUnavailable` (or `StorageFull`), `FileMissing`, and `ValueError` for
    text that is not a key. An error of the caller's `chunks` passes through unchanged.
    """

    async def write(self, key: str, chunks: AsyncIterable[bytes]) -> int: ...

    async def put(self, key: str, path: Path) -> int:
        """Store a local file, which stays where it is, and return its size."""

    def read(self, key: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes]:
        """The bytes from `start` up to, and not including, `end`."""

    async def size(self, key: str) -> int: ...

    async def locate(self, key: str) -> str:
        """An absolute path or a signed URL, from which another program can read by range."""

    def list(self, prefix: str, after: str = "") -> AsyncGenerator[StoredFile]:
        """In key order, the files under a prefix that ends in a slash, or under "" for all."""

    async def delete(self, keys: Sequence[str]) -> None:
        """Keys that are not there are passed over."""

    async def delete_prefix(self, prefix: str) -> None:
        """Remove all under a prefix that ends in a slash, unfinished writes too."""

    async def delete_drafts(self, prefix: str) -> None:
        """Remove the unfinished writes under a prefix that have had no byte for a day."""

    async def free_bytes(self) -> int | None:
        """None where the store has no limit that we can see."""

    async def aclose(self) -> None: ...


class Jobs(Protocol):
    """Every transition locks the job's row first, and only then touches its other rows."""

    async def add(self, new: NewJob, source: Source | None) -> Job: ...
    async def lock(self, job_id: UUID) -> Job | None: ...
    async def get(self, job_id: UUID) -> Job | None: ...
    async def content(self, job_id: UUID) -> JobContent | None: ...
    async def result(self, job_id: UUID) -> str | None: ...
    async def standings(self, job_ids: Sequence[UUID]) -> list[Standing]: ...
    async def request_and_plan(self, job_id: UUID) -> tuple[bytes, bytes]: ...
    async def count(self, filter: JobFilter) -> Total: ...
    async def count_unfinished(self, owner_id: UUID) -> int: ...
    async def newest(
        self, filter: JobFilter, limit: int, offset: int = 0, before: int | None = None
    ) -> list[Standing]: ...
    async def by_idempotency_key(self, key: str, owner_id: UUID | None) -> Job | None: ...

    async def start(self, job_id: UUID, phase: str) -> Job: ...
    async def plan(self, job_id: UUID, shared: Any) -> None: ...
    async def advance(self, job_id: UUID, done: float, preview: Preview) -> Job: ...
    async def replan(self, job_id: UUID) -> None: ...
    async def complete(self, job_id: UUID, result: Any, playback_path: str | None) -> Job: ...
    async def stop(self, job_id: UUID, status: Status, failure: Failure | None) -> Job: ...
    async def reopen(self, job_id: UUID, *, keep_plan: bool) -> Job: ...
    async def mark_results_removed(self, job_id: UUID) -> None: ...
    async def mark_deleted(self, job_id: UUID) -> None: ...
    async def purge(self, job_id: UUID) -> None: ...

    async def wait(self, job_id: UUID, failures: int) -> None:
        """A task went back to the queue. So does the job, unless another of its tasks runs."""

    async def deleted(self, limit: int) -> list[tuple[UUID, bool]]:
        """Each with whether all its workers have surely stopped writing."""


class Tasks(Protocol):
    async def add(self, job_id: UUID, steps: Sequence[Step]) -> None: ...
    async def claim(self, task_id: int, attempt_id: UUID, lease: float) -> Task: ...
    async def finish(self, task_id: int, value: Any) -> None: ...
    async def requeue(self, task_id: int, *, delay: float, failures: int, crashes: int) -> None: ...
    async def stop_unfinished(self, job_id: UUID) -> None: ...
    async def forget_plan(self, job_id: UUID, hint: Any) -> None: ...
    async def reopen(self, job_id: UUID) -> None: ...
    async def parts(self, job_id: UUID, below: int | None = None) -> list[tuple[str, bytes]]: ...
    async def oldest_due_jobs(self, limit: int) -> dict[Priority, list[UUID]]: ...

    async def release_stage(self, job_id: UUID) -> bool:
        """Make the lowest unfinished stage ready, and say whether it was not yet."""

    async def due(self, job_id: UUID, capabilities: Sequence[str]) -> list[Due]:
        """The job's next two tasks, those within reach first."""

    async def lock_next_job(
        self, order: Sequence[Priority], capabilities: Sequence[str]
    ) -> UUID | None:
        """The job that has waited longest with a task within reach, and that nobody has locked."""

    async def renew(self, attempt_ids: Sequence[UUID], lease: float) -> set[UUID]:
        """Returns the attempts that still hold their task."""

    async def hold(self, attempt_id: UUID, *, if_expired: bool = False) -> Task | None:
        """The fence: the attempt's task, locked, or None if the task has moved on."""

    async def tally(self, job_id: UUID) -> tuple[float, int]:
        """The weight of the plan's finished steps, and the number of unfinished tasks."""

    async def expired(self) -> list[tuple[UUID, UUID]]:
        """Job and attempt of each lease that has run out."""

    async def long_unclaimed(self, seconds: float) -> list[tuple[UUID, list[str], list[str]]]:
        """Job, the needs of a step that has waited that long, and the needs of planning anew."""


class Attempts(Protocol):
    async def start(self, attempt_id: UUID, task: Task, worker_id: str) -> None: ...
    async def note(self, attempt_id: UUID, trace: Trace) -> None: ...
    async def cancel_running(self, job_id: UUID) -> int: ...
    async def get(self, attempt_id: UUID) -> Attempt | None: ...
    async def of_job(self, job_id: UUID) -> list[Attempt]: ...
    async def swept(self, attempt_id: UUID, *, kept_files: bool) -> None: ...
    async def end(
        self, attempt_id: UUID, ending: Ending, trace: Trace, failure: Failure | None = None
    ) -> None: ...

    async def release_files(self, job_id: UUID, from_stage: int) -> None:
        """Have the sweeper remove what the job's ended attempts saved and did not publish."""

    async def went_quiet(self, attempt_id: UUID) -> None:
        """Its worker has learnt that it was superseded, and will write no more."""

    async def take_for_sweeping(self, limit: int, lease: float) -> list[Attempt]:
        """They come up again after `lease` seconds, unless they are reported `swept`."""


class Files(Protocol):
    async def get(self, job_id: UUID, path: str) -> Publication | None: ...
    async def of_job(self, job_id: UUID) -> list[Publication]: ...
    async def keys_under(self, prefix: str) -> set[str]: ...
    async def withdraw(self, job_id: UUID) -> None: ...
    async def withdraw_preview(self, job_id: UUID) -> None: ...
    async def publish(
        self, job_id: UUID, files: Sequence[Publication], *, is_preview: bool = False
    ) -> None: ...


class Sources(Protocol):
    async def get(self, source_id: UUID) -> Source | None: ...
    async def lock(self, source_id: UUID) -> Source | None: ...
    async def any_stored(self) -> bool: ...
    async def mark_stale(self, source_id: UUID) -> None: ...
    async def is_unused(self, source_id: UUID) -> bool: ...
    async def expire_in(self, source_id: UUID, seconds: float | None) -> None: ...
    async def renew(self, source_id: UUID, seconds: float) -> None:
        """`expire_in` for use outside a transaction. A crash of Postgres may lose the latest."""

    async def make_ready(self, source_id: UUID, received: Received) -> Source: ...
    async def await_joining(self, source_id: UUID) -> None: ...
    async def start_removing(self, source_id: UUID) -> None: ...
    async def take_expired(self, limit: int) -> list[UUID]: ...
    async def removed(self, source_id: UUID) -> None: ...
    async def add(
        self,
        state: SourceState,
        *,
        source_id: UUID | None = None,
        owner_id: UUID | None,
        filename: str | None,
        url: str | None = None,
        expires_in: float | None = None,
    ) -> Source: ...


class Uploads(Protocol):
    async def add(self, source_id: UUID, length: int, metadata: str | None) -> None: ...
    async def get(self, source_id: UUID) -> ResumableUpload | None: ...
    async def append(self, source_id: UUID, start: int, piece: StoredFile) -> None: ...
    async def pieces(self, source_id: UUID) -> list[StoredFile]: ...


class Deliveries(Protocol):
    async def add(self, job_id: UUID, event: str, url: str, body: str) -> None: ...
    async def take_due(self, except_to: Sequence[str], lease: float) -> Delivery | None: ...
    async def resend(self, job_id: UUID, delivery_id: UUID) -> Delivery | None: ...
    async def of_job(self, job_id: UUID) -> list[Delivery]: ...
    async def record(
        self, delivery: Delivery, attempt: DeliveryAttempt, state: DeliveryState, delay: float
    ) -> None: ...

    async def forget_settled(self, job_id: UUID) -> None:
        """If the job is deleted, drop those of its events that are no longer being tried."""


class Ageing(Protocol):
    async def old_jobs(self, seconds: float | None, limit: int) -> list[UUID]: ...
    async def is_old_job(self, seconds: float | None, job_id: UUID) -> bool: ...
    async def old_results(self, seconds: float, limit: int) -> list[UUID]: ...
    async def old_sources(
        self, seconds: float, limit: int, only: UUID | None = None
    ) -> list[UUID]: ...

    async def file_states(self, keys: Sequence[str]) -> dict[str, FileState]: ...
    async def expire_tombstones(self, seconds: float) -> None: ...
    async def add_tombstones(self, job_id: UUID) -> None:
        """Before a job's rows go, record those of its attempts whose files may yet appear."""

    async def mark_stale(self) -> int:
        """Mark the rows that a restore may have outdated, and count the unfinished ones."""

    async def last_activity(self) -> datetime | None:
        """When a job was last accepted or ended."""


class Gauges(Protocol):
    async def measure(self) -> Backlog: ...


class Keys(Protocol):
    async def by_secrets(self, secrets: Sequence[str]) -> dict[str, Key]: ...
    async def get(self, key_id: UUID) -> Key | None: ...
    async def revoked_among(self, key_ids: Sequence[UUID]) -> set[UUID]: ...
    async def any_exists(self) -> bool: ...
    async def all(self) -> list[Key]: ...
    async def revoke(self, key_id: UUID) -> None: ...
    async def add(
        self,
        secret: str,
        name: str,
        scopes: Sequence[Scope],
        requests_per_minute: int | None,
        max_waiting_jobs: int | None,
    ) -> Key: ...


class Facts(Protocol):
    async def get(self, name: str) -> str | None: ...
    async def put(self, name: str, value: str) -> None: ...
    async def server_started_at(self) -> datetime: ...

    async def row_version(self, name: str) -> str:
        """Changes when the row is written, which loading a dump does too."""

    async def establish(self, name: str, value: str) -> str:
        """Store the value unless there is one, and return the one that stands."""


class Stats(Protocol):
    async def history(self, span: timedelta, owner_id: UUID | None) -> History: ...
    async def dead_letters(self, owner_id: UUID | None) -> list[Cause]: ...


class Work(Protocol):
    @property
    def news(self) -> News: ...
    @property
    def jobs(self) -> Jobs: ...
    @property
    def tasks(self) -> Tasks: ...
    @property
    def attempts(self) -> Attempts: ...
    @property
    def files(self) -> Files: ...
    @property
    def sources(self) -> Sources: ...
    @property
    def keys(self) -> Keys: ...
    @property
    def facts(self) -> Facts: ...
    @property
    def stats(self) -> Stats: ...
    @property
    def uploads(self) -> Uploads: ...
    @property
    def deliveries(self) -> Deliveries: ...
    @property
    def retention(self) -> Ageing: ...
    @property
    def backlog(self) -> Gauges: ...

    async def take_turns(self, at: str) -> None:
        """Other transactions that give the same name wait for our commit."""


class Database(Protocol):
    """Every call may raise `DatabaseUnavailable`."""

    def unit_of_work(self) -> AbstractAsyncContextManager[Work]:
        """One transaction, whose news is told after the commit."""

    def autocommit(self) -> AbstractAsyncContextManager[Work]:
        """For reads and lone statements: no transaction, and no news."""


class Queue(Protocol):
    async def pop(self, order: Sequence[Priority], seconds: float) -> Ticket | None:
        """Waits for 2 s at most. Cancelling it may lose an id: use `interrupt`."""

    async def interrupt(self) -> None: ...

    async def refill(self, oldest: Mapping[Priority, Sequence[UUID]]) -> None:
        """Put the ids that are missing in their places."""


class LiveProgress(Protocol):
    async def report(self, claim: Claim, fraction: float, elapsed: float) -> None: ...
    async def read(self, jobs: Sequence[Job]) -> dict[UUID, Progress]: ...


class Heartbeats(Protocol):
    async def beat(self, worker: Worker) -> None: ...
    async def leave(self, worker_id: str) -> None: ...
    async def alive(self) -> list[Worker]: ...


class Broker(Protocol):
    """Calls may raise `BrokerUnavailable`, except those that say what they do instead."""

    @property
    def queue(self) -> Queue: ...
    @property
    def progress(self) -> LiveProgress: ...
    @property
    def heartbeats(self) -> Heartbeats: ...

    async def ping(self) -> None: ...
    async def counts(self) -> dict[Series, float]: ...

    async def announce(self, news: News) -> None:
        """Says nothing if Redis is away: upkeep and re-reads make up for it."""

    async def count_request(self, key_id: UUID) -> tuple[int, float]:
        """The key's requests in its current minute, and the seconds left of that."""

    async def elect(self, chore: str, seconds: float) -> bool:
        """True for one caller in each period, and for all of them while Redis is away."""

    async def follow_changes(self, changed: Callable[[UUID], None]) -> None:
        """Runs until cancelled. Messages can be lost, so they only ever hurry a re-read."""

    async def follow_stops(self, stopped: Callable[[], None]) -> None:
        """Likewise, for word that some running attempt has been cancelled."""
