"""Server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from uuid import UUID

import anyio
import msgspec
from litestar import get
from litestar.response import Stream

from transcoder.api.access.guard import READ
from transcoder.api.http.errors import errors
from transcoder.api.jobs.encoding import job_chunks
from transcoder.api.jobs.routes import JobId
from transcoder.api.state import Api, Request, api_of
from transcoder.app.jobs.views import JobView
from transcoder.domain.access import Caller

_PING_SECONDS = 15
_PING = b": ping\n\n"
_MEDIA_TYPE = "text/event-stream"
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}

Change = tuple[UUID, JobView | None]


@get("/api/jobs/{id:str}/events", opt=READ, media_type=_MEDIA_TYPE, responses=errors(404))
async def follow_job(request: Request, id: JobId) -> Stream:
    """Follow a job: each event's data is the job, from its state now to its final state."""
    api = api_of(request)
    job = await api.lookups.job(request.user, id)
    frames = await api.streams.admit(request.user.account, _one_job(api, request.user, job))
    return Stream(frames, media_type=_MEDIA_TYPE, headers=_HEADERS)


@get("/api/jobs/events", opt=READ, media_type=_MEDIA_TYPE, responses=errors())
async def follow_jobs(request: Request) -> Stream:
    """Follow every job that changes from now on. It can miss a change, so re-read now and then."""
    api = api_of(request)
    frames = await api.streams.admit(request.user.account, _all_jobs(api, request.user))
    return Stream(frames, media_type=_MEDIA_TYPE, headers=_HEADERS)


async def _one_job(api: Api, caller: Caller, first: JobView) -> AsyncGenerator[bytes]:
    last = first.document
    async for chunk in _frame(api, (last.id, first)):
        yield chunk
    if last.status.is_final:
        return
    async with aclosing(_changes(api, caller, last.id)) as changes:
        async for change in changes:
            if change and (view := change[1]):
                progress = max(view.document.progress, last.progress)
                job = msgspec.structs.replace(view.document, progress=progress)
                # A read may have begun before our first.
                if job.updated_at < last.updated_at or job == last:
                    continue
                last, change = job, (job.id, msgspec.structs.replace(view, document=job))
            async for chunk in _frame(api, change):
                yield chunk
            if last.status.is_final or change == (last.id, None):
                return


async def _all_jobs(api: Api, caller: Caller) -> AsyncGenerator[bytes]:
    async with aclosing(_changes(api, caller, None)) as changes:
        async for change in changes:
            async for chunk in _frame(api, change):
                yield chunk


async def _changes(api: Api, caller: Caller, job_id: UUID | None) -> AsyncGenerator[Change | None]:
    """None means that a ping is due, which keeps proxies from closing a quiet stream."""
    with api.feed.watch(job_id, caller) as watcher:
        yield None
        next_ping = anyio.current_time() + _PING_SECONDS
        while not (api.feed.is_closed or watcher.is_revoked):
            await watcher.wake.wait()  # No timer of its own: the feed wakes it every few seconds.
            pending, watcher.pending, watcher.wake = watcher.pending, {}, anyio.Event()
            for change in pending.items():
                yield change
            if anyio.current_time() >= next_ping:
                next_ping = anyio.current_time() + _PING_SECONDS
                yield None


async def _frame(api: Api, change: Change | None) -> AsyncGenerator[bytes]:
    if change is None:
        yield _PING
    elif (view := change[1]) is None:
        yield b"event: deleted\ndata: %b\n\n" % msgspec.json.encode({"id": change[0]})
    else:
        async for chunk in job_chunks(api.lookups, view, b"data: ", b"\n\n"):
            yield chunk
