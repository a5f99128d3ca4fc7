"""Holds a request for a segment that is not encoded yet, and records what its viewer needs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

import anyio
from cachetools import LRUCache
from litestar import Request

from transcoder.app.services import Services
from transcoder.domain.demand import TrackSegment, Viewer
from transcoder.domain.errors import DatabaseUnavailable, Refused

T = TypeVar("T")

_POLL_SECONDS = 0.5  # Pub/sub can drop a message, and Redis can be down.
_RETRY_SECONDS = 3  # How long after a 503 the segment is still encoded for that viewer.
_MAX_CLIENTS = 4096  # The least recent is forgotten, and starts afresh.
_MAX_USER_AGENTS = 8  # Of one client. Any others count as one viewer.
_MAX_OPEN_REQUESTS = 32  # Of one viewer, for one kind of track. More get 503 at once.


@dataclass
class _Session:
    viewer: Viewer = field(default_factory=Viewer)
    id: UUID = field(default_factory=uuid4)
    lock: anyio.Lock = field(default_factory=anyio.Lock)


class _Signal:
    def __init__(self) -> None:
        self.event = anyio.Event()


class OnDemand:
    def __init__(self, services: Services, wait_seconds: float) -> None:
        self._services = services
        self._wait_seconds = wait_seconds
        # By client and user agent.
        self._sessions: LRUCache[int, dict[int, _Session]] = LRUCache(_MAX_CLIENTS)
        self._has_changed = anyio.Event()
        self._indexed: WeakValueDictionary[UUID, _Signal] = WeakValueDictionary()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._services.broker.follow_index, self._on_indexed)
            while True:  # Here, so that no request waits for a Redis that hangs.
                await self._has_changed.wait()
                self._has_changed = anyio.Event()
                await self._services.broker.announce_demand()

    async def prefetch_after(
        self, request: Request[Any, Any, Any], job_id: UUID, path: str
    ) -> None:
        """Call it for a file of a running job, so that the segments after it are encoded."""
        if segment := await self._segment_at(job_id, path):
            session, now = self._session(request, job_id, path, segment), anyio.current_time()
            session.viewer.start_request(segment, now)
            session.viewer.end_request(segment, now, aborted=False)
            await self._write_demands(session)

    async def wait_for(
        self,
        request: Request[Any, Any, Any],
        job_id: UUID,
        path: str,
        find: Callable[[], Awaitable[T | None]],
    ) -> T | None:
        """Calls `find` until it has the file. None if no segment is planned at `path`.

        The caller must have been authorised for that path.
        """
        if (segment := await self._segment_at(job_id, path)) is None:
            return None
        found, signal = None, self._indexed.setdefault(job_id, _Signal())
        session = self._session(request, job_id, path, segment)
        if session.viewer.open_requests >= _MAX_OPEN_REQUESTS:
            raise Refused("segment_not_ready", "Too many of your requests are waiting. Ask again.")
        async with self._open_request(request, session, segment):
            with anyio.move_on_after(self._wait_seconds):
                while True:
                    indexed = signal.event
                    # Cancelling a query would discard its pooled Postgres connection.
                    with anyio.CancelScope(shield=True):
                        found = await find()
                    if found is not None:
                        break
                    with anyio.move_on_after(_POLL_SECONDS):
                        await indexed.wait()
        if found is None:
            raise Refused("segment_not_ready", "The segment is not encoded yet. Ask again.")
        return found

    @asynccontextmanager
    async def _open_request(
        self, request: Request[Any, Any, Any], session: _Session, segment: TrackSegment
    ) -> AsyncIterator[None]:
        """The block ends early if the client hangs up."""
        aborted = False

        async def watch_connection() -> None:
            nonlocal aborted
            while (await request.receive())["type"] != "http.disconnect":
                pass
            aborted = True
            tasks.cancel_scope.cancel()

        session.viewer.start_request(segment, anyio.current_time())
        try:
            await self._write_demands(session)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(watch_connection)
                yield
                tasks.cancel_scope.cancel()
        finally:
            session.viewer.end_request(segment, anyio.current_time(), aborted=aborted)
            with anyio.CancelScope(shield=True):
                await self._write_demands(session)

    async def _segment_at(self, job_id: UUID, path: str) -> TrackSegment | None:
        if not path.endswith((".m4s", ".vtt")):
            return None
        async with self._services.db.autocommit() as work:
            return await work.demands.segment_at(job_id, path)

    def _session(
        self, request: Request[Any, Any, Any], job_id: UUID, path: str, segment: TrackSegment
    ) -> _Session:
        """HLS has no sessions, so a viewer is a link or a key, an address and a user agent."""
        link, headers = request.url.path.removesuffix(path), request.headers
        forwarded = headers.get("x-forwarded-for", "").rpartition(",")[2]  # What our proxy saw.
        address = (request.client and request.client.host, forwarded)
        client = hash((job_id, segment.kind, link, headers.get("authorization"), address))
        sessions = self._sessions.setdefault(client, {})
        agent = hash(headers.get("user-agent"))
        is_one_too_many = agent not in sessions and len(sessions) >= _MAX_USER_AGENTS
        return sessions.setdefault(0 if is_one_too_many else agent, _Session())

    async def _write_demands(self, session: _Session) -> None:
        lifetime = self._wait_seconds + _RETRY_SECONDS
        with suppress(DatabaseUnavailable):
            async with session.lock, self._services.db.autocommit() as work:
                now = anyio.current_time()
                due_in = {segment: due - now for segment, due in session.viewer.deadlines().items()}
                if await work.demands.replace(session.id, due_in, lifetime):
                    self._has_changed.set()

    def _on_indexed(self, job_id: UUID) -> None:
        if signal := self._indexed.get(job_id):
            signal.event.set()
            signal.event = anyio.Event()
