"""The connection pool and the unit of work."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import asyncpg
from anyio.to_thread import run_sync

from transcoder.domain.errors import DatabaseUnavailable
from transcoder.domain.events import Events
from transcoder.postgres import engine
from transcoder.postgres.accounts import AccountRepository
from transcoder.postgres.attempts import AttemptRepository
from transcoder.postgres.connections import Connector
from transcoder.postgres.deliveries import DeliveryRepository
from transcoder.postgres.demands import DemandRepository
from transcoder.postgres.files import FileRepository
from transcoder.postgres.jobs import JobRepository
from transcoder.postgres.keys import KeyRepository
from transcoder.postgres.links import LinkRepository
from transcoder.postgres.metadata import MetadataRepository
from transcoder.postgres.queue import QueueRepository
from transcoder.postgres.retention import RetentionRepository
from transcoder.postgres.segments import SegmentRepository
from transcoder.postgres.sources import SourceRepository
from transcoder.postgres.stats import StatsRepository
from transcoder.postgres.steps import StepRepository
from transcoder.postgres.tasks import TaskRepository
from transcoder.postgres.uploads import UploadRepository
from transcoder.postgres.url import read_url
from transcoder.postgres.usage import UsageRepository

Announce = Callable[[Events], Awaitable[None]]

_ACQUIRE_SECONDS = 20
_CLEANUP_SECONDS = 2


class UnitOfWork:
    # These hold no state, so every unit of work shares them.
    queue = QueueRepository()
    tasks = TaskRepository()
    steps = StepRepository()
    segments = SegmentRepository()
    demands = DemandRepository()
    attempts = AttemptRepository()
    files = FileRepository()
    sources = SourceRepository()
    accounts = AccountRepository()
    usage = UsageRepository()
    keys = KeyRepository()
    links = LinkRepository()
    metadata = MetadataRepository()
    stats = StatsRepository()
    uploads = UploadRepository()
    deliveries = DeliveryRepository()
    retention = RetentionRepository()

    def __init__(self) -> None:
        self.events = Events()
        self.jobs = JobRepository(self.events)

    async def advisory_lock(self, name: str) -> None:
        """Held until this transaction ends."""
        await engine.fetch("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", name)


class Database:
    """Every call may raise `DatabaseUnavailable`."""

    def __init__(
        self, pool: "asyncpg.Pool[asyncpg.Record]", connector: Connector, announce: Announce | None
    ) -> None:
        self._pool = pool
        self.connector = connector
        self._announce = announce

    @asynccontextmanager
    async def unit_of_work(self) -> AsyncIterator[UnitOfWork]:
        """One transaction. Start no task inside it: the task would inherit its connection."""
        async with self.autocommit() as work:
            await engine.run_script("BEGIN")
            yield work
            await engine.run_script("COMMIT")
        await self.announce(work.events)

    async def announce(self, events: Events) -> None:
        """For what a lone statement has committed."""
        if self._announce is not None:
            await self._announce(events)

    @asynccontextmanager
    async def autocommit(self) -> AsyncIterator[UnitOfWork]:
        """For reads and lone statements: no transaction, and no events are published."""
        try:
            with engine.outages():
                async with asyncio.timeout(_ACQUIRE_SECONDS):  # The pool's own costs a task.
                    connection = await self._pool.acquire()
        except (asyncpg.PostgresError, ValueError) as error:  # A refused login, or a bad URL.
            raise DatabaseUnavailable(f"Postgres is unavailable: {error}") from error
        token = engine.current.set(connection)
        try:
            yield UnitOfWork()
        except BaseException as error:
            await _roll_back(connection, error)
            raise
        finally:
            engine.current.reset(token)
            with anyio.CancelScope(shield=True), suppress(DatabaseUnavailable), engine.outages():
                await self._pool.release(connection, timeout=_CLEANUP_SECONDS)


async def _roll_back(connection: engine.Connection, error: BaseException) -> None:
    if isinstance(error, Exception) and not isinstance(error, DatabaseUnavailable):
        with anyio.move_on_after(_CLEANUP_SECONDS, shield=True), suppress(DatabaseUnavailable):
            await engine.run_script("ROLLBACK")
            return
    # Cancelled or cut off in mid-query: its state is unknown, so it is not used again.
    with suppress(asyncpg.InterfaceError):
        connection.terminate()


@asynccontextmanager
async def connect(
    url: str,
    announce: Announce | None = None,
    *,
    size: int = 10,
    query_seconds: float | None = 30,
    idle_transaction_seconds: float = 15,
) -> AsyncIterator[Database]:
    """Connections are made when they are first needed, and again after an outage."""
    settings = {
        # A process that freezes in a transaction must not keep a job's row locked.
        "idle_in_transaction_session_timeout": str(round(idle_transaction_seconds * 1000)),
        "jit": "off",
        # These two scans ignore an index's order, so they would read all of a job's tasks to
        # find the first. Postgres still uses them where no index fits.
        "enable_bitmapscan": "off",
        "enable_seqscan": "off",
    }
    connector = Connector(await run_sync(read_url, url), settings)
    pool = await asyncpg.create_pool(
        min_size=0,
        max_size=size,
        connect=connector,
        command_timeout=query_seconds,
        reset=_skip_reset,
    )
    try:
        yield Database(pool, connector, announce)
    finally:
        with anyio.move_on_after(_CLEANUP_SECONDS, shield=True):
            await pool.close()
        pool.terminate()


async def _skip_reset(connection: Any) -> None:
    """We leave no session state behind, which saves asyncpg's reset and its round trip."""
