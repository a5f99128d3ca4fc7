"""Following jobs through their event streams."""

# ruff: noqa: ASYNC109 (the synchronous client has no other way to set a time limit)

import math
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from uuid import UUID

import httpx
import msgspec

from transcoder.client.arguments import JobRef, ignore, job_path
from transcoder.client.blocking import call, iteration
from transcoder.client.errors import ApiError, Unreachable
from transcoder.client.transport import Calls, Retrier
from transcoder.documents import JobDocument

_SILENCE_SECONDS = 45  # The service pings a quiet stream every 15.


class DeletedJob(msgspec.Struct, frozen=True):
    id: UUID


class EventCalls(Calls):
    @iteration
    async def watch(
        self, job: JobRef, *, timeout: float | None = None
    ) -> AsyncGenerator[JobDocument]:
        """The job now and after each change, up to its final state. Raises `TimeoutError`."""
        async with aclosing(self._states(job, timeout)) as states:
            async for state in states:
                yield state

    @call
    async def wait(
        self,
        job: JobRef,
        *,
        on_change: Callable[[JobDocument], object] = ignore,
        timeout: float | None = None,
    ) -> JobDocument:
        """The job in its final state, which need not be `COMPLETED`."""
        async with aclosing(self._states(job, timeout)) as states:
            async for state in states:
                await self._transport.notify(on_change, state)
        return state

    @iteration
    async def watch_all(self) -> AsyncGenerator[JobDocument | DeletedJob]:
        """Every job that changes from now on. Changes during an outage are missed, and only an
        admin is told of deletions."""
        async with aclosing(self._events("/api/jobs/events", None)) as events:
            async for event in events:
                yield event

    async def _states(self, job: JobRef, seconds: float | None) -> AsyncGenerator[JobDocument]:
        async with aclosing(self._events(f"{job_path(job)}/events", seconds)) as events:
            async for event in events:
                if isinstance(event, DeletedJob):
                    raise ApiError(404, "job_not_found", "The job was deleted.")
                yield event
                if event.status.is_final:
                    return

    async def _events(
        self, path: str, seconds: float | None
    ) -> AsyncGenerator[JobDocument | DeletedJob]:
        """Opens the stream again whenever it ends."""
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        transport, retrier = self._transport, Retrier(self._transport)
        while True:
            timeout = httpx.Timeout(min(_SILENCE_SECONDS, _time_left(deadline)))
            async with retrier.attempt(), transport.stream("GET", path, timeout=timeout) as reply:
                pending = b""
                # Not by lines: httpx also breaks at the Unicode separators that metadata may hold.
                async for chunk in transport.chunks(reply):
                    *frames, pending = (pending + chunk).split(b"\n\n")
                    for frame in frames:
                        retrier.reset()
                        if event := _event(frame):
                            yield event
                    _time_left(deadline)
                raise Unreachable("The service closed the event stream.")


def _event(frame: bytes) -> JobDocument | DeletedJob | None:
    match frame.partition(b"data: "):
        case b"", _, data if data:
            return msgspec.json.decode(data, type=JobDocument)
        case b"event: deleted\n", _, data:
            return msgspec.json.decode(data, type=DeletedJob)
    return None


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError("The job did not end in time.")
    return left
