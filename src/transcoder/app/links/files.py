"""A job's files as a link shows them: refused, cut to its limits, or as they are."""

from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from anyio.to_thread import run_sync

from transcoder.app.jobs.files import ServedFile, published_file, require_results
from transcoder.app.links import cues
from transcoder.app.links.lookups import LinkLookups
from transcoder.app.services import Services
from transcoder.domain.access import OPERATOR
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Job, Status
from transcoder.domain.links import NO_LIMITS, Limits
from transcoder.media.text import webvtt
from transcoder.playback import dash, hls
from transcoder.playback.selection import Selection


def is_segment(path: str) -> bool:
    return path.endswith(".m4s")


async def linked_file(
    services: Services, lookups: LinkLookups, job: Job, limits: Limits, path: str
) -> ServedFile:
    is_dash = path.endswith(f"/{dash.MANIFEST}")
    if limits == NO_LIMITS and not is_dash:
        return await stored_file(services, lookups, job, path)
    selection = await current_selection(lookups, job, limits, fresh=not is_segment(path))
    if not selection.opens(path):
        raise _refusal(job, selection, path)
    if render := selection.manifests.get(path):
        return ServedFile(path, (dash if is_dash else hls).CONTENT_TYPE, await run_sync(render))
    output, clip = selection.published.owner(path), selection.clip
    if clip and output and output.kind == "sprites":
        return await _webvtt(path, partial(cues.storyboard, output, clip, limits))
    file = await stored_file(services, lookups, job, selection.subtitle_files.get(path, path))
    if clip is None or not path.endswith(".vtt"):
        return file
    text = await _text(services, file)
    return await _webvtt(path, partial(cues.cut, text, clip, selection.is_in_stream(path)))


async def current_selection(
    lookups: LinkLookups, job: Job, limits: Limits, *, fresh: bool
) -> Selection:
    if job.status.is_final:
        require_results(job)
    return await lookups.selection(job, limits, fresh=fresh)


async def stored_file(services: Services, lookups: LinkLookups, job: Job, path: str) -> ServedFile:
    """A running job's segments are looked up each time, since it encodes ahead of its viewers."""
    if file := lookups.files.get((job.id, job.updated_at, path)):
        return file
    job, file = await published_file(services.db, OPERATOR, job.id, path)
    if job.status is Status.COMPLETED and not isinstance(file.content, str):
        lookups.files[job.id, job.updated_at, path] = file
    return file


def not_in_link(what: str) -> Refused:
    return Refused("not_in_link", f"This link does not open {what}.")


def _refusal(job: Job, selection: Selection, path: str) -> Refused:
    output, is_planned = selection.published.owner(path), bool(selection.published.index)
    is_unknown_yet = not (selection.is_in_stream(path) and is_planned)
    if is_unknown_yet and output and selection.limits.names(output.name, output.kind):
        require_results(job)  # Its size and its time are known once the job completes.
    return not_in_link(repr(path))


async def _text(services: Services, file: ServedFile) -> str:
    if isinstance(file.content, str):
        return file.content
    async with aclosing(services.storage.read(file.content.key)) as chunks:
        return b"".join([chunk async for chunk in chunks]).decode(errors="replace")


async def _webvtt(path: str, render: Callable[[], str]) -> ServedFile:
    return ServedFile(path, webvtt.CONTENT_TYPE, await run_sync(render))
