"""Changes a completed job's outputs. The caller holds that job's lock.

An output's entries in `result.outputs` are named `NAME` or `NAME.N`, and its files `NAME.*` or
`NAME/*`. An addition's files stay where it stored them, and both jobs publish them. So an output
that leaves the parent also leaves the addition that made it, and its files are then swept.
"""

from collections.abc import Collection, Sequence
from typing import Any
from uuid import UUID

import msgspec
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.domain.additions import Entry, output_name
from transcoder.domain.errors import JobFailed
from transcoder.domain.jobs import Job
from transcoder.domain.segments import Track
from transcoder.domain.storage_keys import attempt_of, owner_of
from transcoder.domain.tasks import START_STAGE
from transcoder.domain.work import PlannedTrack
from transcoder.playback import hls
from transcoder.plugin.definition import Additions
from transcoder.postgres.database import UnitOfWork


async def publish_in_parent(
    work: UnitOfWork, rules: Additions[Any], parent: Job, addition: Job
) -> None:
    """Each output of the addition replaces the parent's of that name, or follows the others."""
    if parent.results_removed_at is not None:
        raise JobFailed("results_removed", "The parent's results were removed while this job ran.")
    result, added = await read_result(work, parent.id), await read_result(work, addition.id)
    if not added["outputs"]:
        return
    names = {output_name(entry) for entry in added["outputs"]}
    folded = {name.lower() for name in names}  # Or their files would collide in a ZIP.
    replaced = [each for each in result["outputs"] if output_name(each).lower() in folded]
    tracks = list((await work.segments.tracks(parent.id)).values())
    # An output that turned out empty has no entry, and may have left a file and a track.
    await _withdraw(work, parent.id, replaced, names | {output_name(each) for each in replaced})

    result["outputs"] = _merged(result["outputs"], added["outputs"])
    own = (await work.segments.tracks(addition.id)).values()
    kept = (await work.segments.tracks(parent.id)).values()
    if len({track.stream for track in (*own, *kept)}) > 1:
        raise JobFailed("duplicate_output", "The parent has gained a stream of another name.")
    # Subtitle segments let a player start early. The parent lists only the whole files.
    segmented = [_folder(track) for track in own if track.kind == "subtitles"]
    await work.files.copy(addition.id, parent.id, _prefixes(names), but=segmented)
    await work.segments.copy_media(addition.id, parent.id)
    await _list_subtitles(work, parent.id, rules.subtitle_tracks(result["outputs"]), tracks)
    await _save(work, parent.id, result)


async def remove_entries(work: UnitOfWork, job_id: UUID, names: Collection[str]) -> Job:
    result = await read_result(work, job_id)
    entries = [each for each in result["outputs"] if each["name"] in names]
    result["outputs"] = [each for each in result["outputs"] if each["name"] not in names]
    emptied = {*map(output_name, entries)} - {*map(output_name, result["outputs"])}
    await _withdraw(work, job_id, entries, emptied)
    return await _save(work, job_id, result)


async def remove_results(work: UnitOfWork, job_id: UUID) -> None:
    await work.segments.remove_tracks(job_id)
    await work.files.withdraw(job_id)
    await work.attempts.schedule_sweep(job_id, START_STAGE)
    await work.jobs.mark_results_removed(job_id)


async def read_result(work: UnitOfWork, job_id: UUID) -> dict[str, Any]:
    return msgspec.json.decode(await work.jobs.result(job_id) or "", type=dict[str, Any])


async def _withdraw(
    work: UnitOfWork, job_id: UUID, entries: Sequence[Entry], names: Collection[str]
) -> None:
    """Removes the files and tracks of some entries, and all of those of the outputs in `names`.
    The additions that made them lose them too."""
    paths = [each["path"] for each in entries]
    prefixes = _prefixes(names)
    for track in (await work.segments.tracks(job_id)).values():
        if track.stream in names or track.path in paths or track.path.startswith(tuple(prefixes)):
            await work.segments.remove_track(job_id, track)
            prefixes.append(_folder(track))
    keys = await work.files.withdraw_some(job_id, paths, prefixes)
    await work.attempts.sweep_again({*filter(None, map(attempt_of, keys))})
    for maker in {*filter(None, map(owner_of, keys))} - {job_id}:
        await work.jobs.lock_even_if_deleted(maker)
        made = (await read_result(work, maker))["outputs"]
        gone = {each["name"] for each in made} & {each["name"] for each in entries}
        if len(gone) == len(made):
            await remove_results(work, maker)
        elif gone:
            await remove_entries(work, maker, gone)


def _merged(old: Sequence[Entry], new: Sequence[Entry]) -> list[Entry]:
    """A replaced output keeps its place, since the first is what `/download` gives."""
    groups: dict[str, list[Entry]] = {}
    for entries in (old, new):
        groups |= {output_name(each).lower(): [] for each in entries}
        for each in entries:
            groups[output_name(each).lower()].append(each)
    return [each for group in groups.values() for each in group]


async def _list_subtitles(
    work: UnitOfWork, job_id: UUID, wanted: Sequence[Track], before: Sequence[Track]
) -> None:
    """Adds those that the stream lacks. A file that was listed `before` keeps its playlist."""
    listed = {track.path for track in (await work.segments.tracks(job_id)).values()}
    earlier = {track.path: track for track in before if track.kind == "subtitles"}
    last = max((track.position for track in earlier.values()), default=-1)
    for position, track in enumerate((t for t in wanted if t.path not in listed), last + 1):
        old = earlier.get(track.path) or replace(track, position=position)
        track = replace(track, name=old.name, position=old.position)
        await work.segments.put_track(job_id, PlannedTrack(track))


async def _save(work: UnitOfWork, job_id: UUID, result: dict[str, Any]) -> Job:
    """A stream's entry counts its playlists, which change with its subtitle tracks."""
    playlists = hls.playlists(await work.segments.index(job_id), complete=True)
    sizes = await run_sync(lambda: {p: len(render().encode()) for p, render in playlists.items()})
    for entry in (each for each in result["outputs"] if each["path"] in sizes):
        stored = await work.files.bytes_under(job_id, f"{output_name(entry)}/")
        entry |= {"bytes": sizes[entry["path"]], "totalBytes": stored + sum(sizes.values())}
    return await work.jobs.change_result(job_id, result)


def _prefixes(names: Collection[str]) -> list[str]:
    return [name + mark for name in names for mark in "./"]


def _folder(track: Track) -> str:
    return f"{track.stream}/{track.name}/"
