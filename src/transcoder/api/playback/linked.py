"""Routes that serve a job's files through a link. They need no key."""

import dataclasses
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, cast

import anyio
from litestar import get
from litestar.params import FromPath
from litestar.response import Stream

from transcoder.api.access.guard import OPEN
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.http.ranges import Body, body_of, serve_body
from transcoder.api.playback.downloads import FilePath, result_route, zip_of
from transcoder.api.playback.files import file_within
from transcoder.api.playback.metering import metered
from transcoder.api.playback.thumbnails import serve_thumbnail
from transcoder.api.playback.tokens import FILES, ZIP, Grant, grant_of
from transcoder.api.state import Request, api_of
from transcoder.app.links.files import current_selection, is_segment
from transcoder.documents import PlayerDocument
from transcoder.domain.access import OPERATOR
from transcoder.domain.errors import Refused, Unavailable
from transcoder.playback.player import player_document


@result_route("/api/links/{token:str}/{path:path}", OPEN, has_thumbnails=True)
async def get_linked_file(request: Request, token: FromPath[str], path: FilePath) -> Stream:
    """Get a published file or a thumbnail through a link."""
    api, path = api_of(request), path.lstrip("/")
    grant = await grant_of(api, FILES, token, fresh=not is_segment(path))
    job, limits = grant.job, grant.limits
    requester = grant.link.id if grant.link else job.id
    if reply := await serve_thumbnail(request, job, limits, path, requester, grant.audience):
        return metered(request, job, reply)
    file = await file_within(api, request, job, limits, path)
    body = _until_revoked(request, grant, await body_of(request, file.content))
    headers = {"Cache-Control": grant.cache_control(path)}
    return metered(request, job, await serve_body(request, body, file.content_type, headers))


@get("/api/links/{token:str}/_player.json", opt=OPEN, responses=errors(404, 409, 410))
async def get_linked_player_document(
    request: Request, token: FromPath[str]
) -> Envelope[PlayerDocument]:
    """List what a player shows through a link."""
    api = api_of(request)
    grant = await grant_of(api, FILES, token)
    selection = await current_selection(api.lookups.links, grant.job, grant.limits, fresh=True)
    return ok(player_document(selection, grant.expires_at))


@result_route("/api/links/{token:str}", OPEN)
async def get_linked_zip(request: Request, token: FromPath[str]) -> Stream:
    """Download all of a job's files through a link."""
    api = api_of(request)
    grant = await grant_of(api, ZIP, token)
    job, body, headers = await zip_of(api.services, OPERATOR, grant.job.id)
    body = _until_revoked(request, grant, body)
    return metered(request, job, await serve_body(request, body, "application/zip", headers))


def _until_revoked(request: Request, grant: Grant, body: Body) -> Body:
    """A browser plays a whole MP4 from one reply, so the link is checked as that is sent."""
    lookups = api_of(request).lookups.links

    async def read(start: int, end: int) -> AsyncGenerator[bytes]:
        async with aclosing(body.read(start, end)) as chunks:
            async for chunk in chunks:
                yield chunk
                try:
                    with suppress(Unavailable):  # Nothing can be revoked while Postgres is down.
                        if grant.link:
                            await lookups.link(grant.link.id, fresh=False)
                        # A deleted job keeps its links' rows until its files have been swept.
                        await lookups.job(grant.job.id, fresh=False)
                except Refused:
                    cast(Any, request.scope)["abort"]()
                    await anyio.sleep_forever()  # Litestar cancels a reply whose client has gone.

    return dataclasses.replace(body, read=read)
