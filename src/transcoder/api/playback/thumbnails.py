"""`thumbnail.jpg?time=12.5&width=320`, among a job's files."""

from collections.abc import AsyncGenerator
from typing import Annotated
from uuid import UUID

from litestar.response import Stream
from msgspec import UNSET, Meta, Struct, UnsetType

from transcoder.api.http.bodies import convert, refuse_unknown_parameters
from transcoder.api.http.ranges import Body, digest, is_unmodified, serve_body
from transcoder.api.playback.files import playable_file
from transcoder.api.state import Request, api_of
from transcoder.app.jobs.files import require_results
from transcoder.app.links.files import current_selection, not_in_link
from transcoder.app.links.thumbnails import Thumbnail
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Job
from transcoder.domain.links import NO_LIMITS, Limits
from transcoder.domain.work import StoredFile
from transcoder.media.thumbnail import Format
from transcoder.playback.frames import Fit, Frame, find_frame, has_frames, poster_time
from transcoder.playback.selection import Selection

_FORMATS: dict[str, Format] = {
    "thumbnail.jpg": "jpeg",
    "thumbnail.png": "png",
    "thumbnail.webp": "webp",
}
_CHUNK_BYTES = 64 << 10

_Time = Annotated[float, Meta(ge=0, le=1e7, description="Of a thumbnail, in seconds.")]
_Side = Annotated[int, Meta(ge=1, le=8192, description="Of a thumbnail, in pixels.")]


class ThumbnailQuery(Struct):
    time: _Time | UnsetType = UNSET
    width: _Side | UnsetType = UNSET
    height: _Side | UnsetType = UNSET
    fit: Annotated[Fit, Meta(description="With both sides: crop, or add bars.")] = "cover"


async def serve_thumbnail(
    request: Request, job: Job, limits: Limits, path: str, requester: UUID | None, audience: str
) -> Stream | None:
    """None if the request is for a published file, which may have a thumbnail's name."""
    if path not in _FORMATS:
        return None
    api, fields = api_of(request), ThumbnailQuery.__struct_fields__
    selection = await current_selection(api.lookups.links, job, limits, fresh=True)
    has_query = any(name in request.query_params for name in fields)
    is_published = any(each.path == path for each in selection.published.outputs)
    if not has_query and (is_published or not has_frames(selection)):
        return None
    refuse_unknown_parameters(request, fields)
    query = convert(dict(request.query_params), ThumbnailQuery, from_text=True)
    frame = _frame(job, selection, query)
    files = [await playable_file(api, request, job, each) for each in frame.paths]
    keys = tuple(file.content.key for file in files if isinstance(file.content, StoredFile))
    thumbnail = Thumbnail(keys, frame, query.fit, _FORMATS[path])
    tag = digest(repr(thumbnail))
    image = b"" if is_unmodified(request, tag) else await api.thumbnails.get(thumbnail, requester)

    async def read(start: int, end: int) -> AsyncGenerator[bytes]:
        # A slice is a copy, which a slow reader would hold, and a PNG can have many megabytes.
        for at in range(start, end, _CHUNK_BYTES):
            yield image[at : min(at + _CHUNK_BYTES, end)]

    headers = {"Cache-Control": f"{audience}, no-cache"}
    return await serve_body(
        request, Body(len(image), tag, read), f"image/{thumbnail.format}", headers
    )


def _frame(job: Job, selection: Selection, query: ThumbnailQuery) -> Frame:
    if not has_frames(selection):
        if has_frames(Selection(selection.published, NO_LIMITS)):
            raise not_in_link("a video to take a thumbnail from")
        require_results(job)
        raise Refused("file_not_found", "The job has no video to take a thumbnail from.")
    time = poster_time(selection) if query.time is UNSET else query.time
    if not selection.limits.covers(time):
        raise not_in_link(f"the frame at {time:g} s")
    width, height = (None if side is UNSET else side for side in (query.width, query.height))
    return find_frame(selection, time, width, height)
