"""A job's files as a link shows them: refused, cut to its limits, or as they are."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

from anyio.to_thread import run_sync

from transcoder.app.jobs.files import ServedFile, require_results
from transcoder.app.links import cues
from transcoder.app.links.lookups import LinkLookups
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Job
from transcoder.domain.links import NO_LIMITS, Limits
from transcoder.media.text import webvtt
from transcoder.playback import dash, hls
from transcoder.playback.selection import Selection
from transcoder.storage.base import Storage


def is_segment(path: str) -> bool:
    return path.endswith(".m4s")


async def limited_file(
    storage: Storage,
    lookups: LinkLookups,
    job: Job,
    limits: Limits,
    path: str,
    fetch: Callable[[str], Awaitable[ServedFile]],
) -> ServedFile:
    """`fetch` gets a file as it is. It is called only for one that the limits allow."""
    is_dash = path.endswith(f"/{dash.MANIFEST}")
    if limits == NO_LIMITS and not is_dash:
        return await fetch(path)
    if is_segment(path):
        if (await current_selection(lookups, job, limits, fresh=False)).opens(path):
            return await fetch(path)
        # Another `serve` may have listed a track that is newer than this one's cache.
        job = await lookups.job(job.id, fresh=True)
    selection = await current_selection(lookups, job, limits, fresh=True)
    if not selection.opens(path):
        raise _refusal(job, selection, path)
    if render := selection.manifests.get(path):
        return ServedFile(path, (dash if is_dash else hls).CONTENT_TYPE, await run_sync(render))
    output, clip = selection.published.owner(path), selection.clip
    if clip and output and output.kind == "sprites":
        return await _webvtt(path, partial(cues.storyboard, output, clip, limits))
    file = await fetch(selection.subtitle_files.get(path, path))
    if clip is None or not path.endswith(".vtt"):
        return file
    text = await _text(storage, file)
    return await _webvtt(path, partial(cues.cut, text, clip, selection.is_in_stream(path)))


async def current_selection(
    lookups: LinkLookups, job: Job, limits: Limits, *, fresh: bool
) -> Selection:
    if job.status.is_final:
        require_results(job)
    return await lookups.selection(job, limits, fresh=fresh)


def not_in_link(what: str) -> Refused:
    return Refused("not_in_link", f"This link does not open {what}.")


def _refusal(job: Job, selection: Selection, path: str) -> Refused:
    """Until a job completes, the sizes and times of its outputs are not known."""
    published = selection.published
    output = published.owner(path)
    is_named = selection.limits.names(output.name, output.kind) if output else not published.outputs
    if is_named and not (published.index and selection.is_in_stream(path)):
        require_results(job)
    return not_in_link(repr(path))


async def _text(storage: Storage, file: ServedFile) -> str:
    if isinstance(file.content, str):
        return file.content
    async with aclosing(storage.read(file.content.key)) as chunks:
        return b"".join([chunk async for chunk in chunks]).decode(errors="replace")


async def _webvtt(path: str, render: Callable[[], str]) -> ServedFile:
    return ServedFile(path, webvtt.CONTENT_TYPE, await run_sync(render))
