"""How a task reads the segment index, and how what it made is recorded there."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from msgspec.structs import replace

from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.jobs import Job
from transcoder.domain.segments import IndexedTrack, Track
from transcoder.domain.tasks import Task, type_capability
from transcoder.domain.work import PlannedTrack, Publication, Segment, TaskOutput
from transcoder.postgres.database import Database, UnitOfWork


@dataclass(frozen=True)
class IndexReader:
    db: Database
    job_id: UUID

    async def tracks(self) -> list[IndexedTrack]:
        async def read() -> list[IndexedTrack]:
            async with self.db.autocommit() as work:
                return await work.segments.index(self.job_id)

        return await retry_outages(read)

    async def encoded(self, track: Track, numbers: range) -> set[int]:
        async def read() -> set[int]:
            async with self.db.autocommit() as work:
                return await work.segments.encoded(self.job_id, track, numbers)

        return await retry_outages(read)


async def add_tracks(
    work: UnitOfWork, job: Job, tracks: Sequence[PlannedTrack], *, replaces_steps: bool
) -> None:
    """A track that is listed again keeps its paths, unless the task also replaces steps."""
    known = await work.segments.tracks(job.id) if tracks and not replaces_steps else {}
    replans = job.replans + replaces_steps
    revision = f"-{job.run}-{replans}" if job.run or replans else ""
    if job.parent_id:  # Its stream may replace the parent's.
        revision = f"-{job.number}-{job.run}-{replans}"
    for planned in tracks:
        step, old = planned.step, known.get((planned.track.stream, planned.track.name))
        step = step and replace(step, needs=(type_capability(job.job_type), *step.needs))
        track = replace(planned.track, revision=old.revision if old else revision)
        await work.segments.put_track(job.id, replace(planned, track=track, step=step))


async def add_segments(work: UnitOfWork, task: Task, output: TaskOutput) -> None:
    if not (output.init_segments or output.segments):
        return
    tracks = await work.segments.tracks(task.job_id)
    for init in output.init_segments:
        track = tracks[init.track.stream, init.track.name]
        track = replace(track, codecs=init.codecs, init_bytes=init.file.bytes)
        file = Publication(track.init_path, track.content_type, init.file, is_early=True)
        await work.files.publish(task, [file])
        await work.segments.update_track(task.job_id, track)
    by_track: dict[Track, list[Segment]] = {}
    for segment in output.segments:
        by_track.setdefault(tracks[segment.track.stream, segment.track.name], []).append(segment)
    for track, segments in by_track.items():
        await _add_missing(work, task, track, segments)


async def _add_missing(
    work: UnitOfWork, task: Task, track: Track, segments: Sequence[Segment]
) -> None:
    """Two tasks may encode a segment at once. The first to finish is served, and never replaced."""
    numbers = [segment.number for segment in segments]
    taken = await work.segments.encoded(task.job_id, track, range(min(numbers), max(numbers) + 1))
    new = {segment.number: segment.file for segment in segments if segment.number not in taken}
    files = [Publication(track.segment_path(n), track.content_type, new[n], True) for n in new]
    await work.files.publish(task, files)
    await work.segments.add(task.job_id, track, list(new))
