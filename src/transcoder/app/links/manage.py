"""Making, listing and revoking links."""

from collections.abc import Collection
from uuid import UUID

from transcoder.app.jobs.actions import find_job, job_not_found
from transcoder.app.jobs.published import read_published, requested_outputs
from transcoder.domain.access import Caller
from transcoder.domain.errors import Refused
from transcoder.domain.links import KIND, Limits, NewLink, StoredLink
from transcoder.playback.published import Published
from transcoder.playback.selection import Selection, main_track
from transcoder.postgres.database import Database


async def create_link(
    db: Database, caller: Caller, job_id: UUID, new: NewLink
) -> tuple[StoredLink, Published]:
    async with db.autocommit() as work:
        job = await find_job(work, caller, job_id)
        published = await read_published(work, job)
        if published.outputs:  # A plug-in's are not known until its job completes.
            _check_names(new.limits, published, await requested_outputs(work, job))
            check_limits(new.limits, published)
        if (link := await work.links.add(job_id, caller.id, new)) is None:
            raise job_not_found(job_id)
    return link, published


async def list_links(
    db: Database, caller: Caller, job_id: UUID, viewer: str | None, before: int | None, limit: int
) -> tuple[list[StoredLink], Published]:
    async with db.autocommit() as work:
        published = await read_published(work, await find_job(work, caller, job_id))
        return await work.links.live(job_id, viewer, before, limit), published


async def revoke_link(
    db: Database, caller: Caller, job_id: UUID, link_id: UUID
) -> tuple[StoredLink, Published]:
    async with db.autocommit() as work:
        published = await read_published(work, await find_job(work, caller, job_id))
        if (link := await work.links.revoke(job_id, link_id)) is None:
            raise Refused("link_not_found", f"The job has no link with the id {link_id}.")
    return link, published


async def revoke_viewer(db: Database, caller: Caller, viewer: str) -> int:
    """Only the caller's own links, since two applications can use one id for different people."""
    async with db.autocommit() as work:
        return await work.links.revoke_viewer(caller.id, viewer)


def _check_names(limits: Limits, published: Published, requested: Collection[str]) -> None:
    """A preset's output that the source had nothing for, such as chapters, may still be named."""
    made = {output.name for output in published.outputs}
    known = made | {name.partition(".")[0] for name in made} | {*requested}
    for name in limits.outputs or ():
        if name not in known and not name.startswith(KIND):
            listed = ", ".join(sorted(known)[:50])
            raise _invalid(f"`outputs` has {name!r}, and the job's outputs are: {listed}.")


def check_limits(limits: Limits, published: Published) -> None:
    """Refuses a link that could never play. A job that is not yet playable is not checked."""
    selection = Selection(published, limits)
    if limits.has_range and not (published.stream and selection.names_stream):
        raise _invalid("`start` and `end` need a link that opens an `hls` output.")
    if limits.has_range and selection.clip is None and (main := main_track(published.index)):
        raise _invalid(f"`start` must be before the end, at {sum(main.seconds):.3f} s.")
    files = [] if limits.has_range else published.outputs  # A clip opens no single file.
    files = [each for each in files if limits.names(each.name, each.kind)]
    if not published.complete and any(each.kind == "video" for each in files):
        return  # Its size is not known yet.
    sizes = [each.size for each in files if each.video]
    if selection.names_stream:
        tracks = (each.track for each in published.index)
        sizes += [(track.width, track.height) for track in tracks if track.kind == "video"]
    if sizes and not any(limits.fits(*size) for size in sizes):
        width, height = min(sizes)
        raise _invalid(f"`maxResolution` leaves no video: the smallest is {width}x{height}.")


def _invalid(reason: str) -> Refused:
    return Refused("invalid_request", reason)
