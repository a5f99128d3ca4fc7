"""Writes an encoder's samples as fragments at exact times, and indexes those that are segments."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from transcoder.jobtypes.transcode.plan.job import Replan
from transcoder.jobtypes.transcode.plan.renditions import AudioRendition, Rendition, SegmentLayout
from transcoder.jobtypes.transcode.task import Encoded, TranscodeTask
from transcoder.media.mp4 import boxes, fragments
from transcoder.media.mp4.fragments import Sample
from transcoder.media.verify.checks import check_decodes

_CHECKED_START_FRAMES = 3


@dataclass(frozen=True)
class EncodedSamples:
    """Checked samples in an encoder's file, and their place in the whole rendition."""

    path: Path
    init: bytes
    samples: Sequence[Sample]
    first: int  # The first sample's number in the rendition.
    sample_duration: int  # In the track's timescale.
    pts_offset: int | None = None  # Added to each PTS. None if PTS equals DTS.

    def write(self, path: Path, bounds: Sequence[int], with_init: bool = False) -> None:
        """Writes one MP4 fragment for each pair of adjacent sample numbers in `bounds`."""
        with self.path.open("rb") as origin, path.open("wb") as target:
            target.write(self.init if with_init else b"")
            for start, stop in pairwise(bounds):
                samples = self.samples[start - self.first : stop - self.first]
                fragments.write(
                    target,
                    origin,
                    samples,
                    first=start,
                    ticks=self.sample_duration,
                    shift=self.pts_offset,
                )

    @property
    def init_digest(self) -> str:
        return hashlib.sha256(self.init).hexdigest()[:16]


async def missing_segments(
    task: TranscodeTask, segmenting: SegmentLayout, numbers: range
) -> list[range]:
    """The ranges of these segments that no other task has put in the index."""
    indexed = await task.context.index.encoded(segmenting.track, numbers)
    runs = ([*run] for is_in, run in groupby(numbers, indexed.__contains__) if not is_in)
    return [range(run[0], run[-1] + 1) for run in runs]


async def publish_or_check_init(
    task: TranscodeTask, rendition: Rendition, encoded: EncodedSamples
) -> None:
    """Publishes the track's init segment, or checks that these samples fit the published one."""
    assert rendition.segmenting is not None
    # Every step of a track waits for the one that makes its init segment.
    kind = "audio" if isinstance(rendition, AudioRendition) else "init"
    if not (earlier := task.context.results(kind, Encoded)):
        codecs = boxes.codecs(encoded.init)
        await task.context.add_init_segment(rendition.segmenting.track, encoded.init, codecs)
    elif earlier[0].fragments[rendition.id].init_digest != encoded.init_digest:
        raise Replan(task.job.fallback, unchunked=True)


async def save_segments(
    task: TranscodeTask,
    encoded: EncodedSamples,
    segmenting: SegmentLayout,
    first: int,
    bounds: Sequence[int],
) -> None:
    """Saves a segment for each pair of adjacent sample numbers in `bounds`."""
    await _check_ends(task, encoded, bounds, is_last=first + len(bounds) - 1 == segmenting.count)
    context, track = task.context, segmenting.track
    for number, (start, stop) in enumerate(pairwise(bounds), first):
        path = task.path(".m4s")
        await run_sync(encoded.write, path, [start, stop])
        context.add_segment(track, number, await context.save(path, track.segment_path(number)))
        await anyio.Path(path).unlink()


async def _check_ends(
    task: TranscodeTask, encoded: EncodedSamples, bounds: Sequence[int], is_last: bool
) -> None:
    """Decodes the start and the end of the rendition, if these samples have them."""
    ranges = [(bounds[-2], bounds[-1])] if is_last else []
    if not encoded.first and not (is_last and len(bounds) == 2):
        ranges.append((0, min(_CHECKED_START_FRAMES, bounds[1])))
    for start, stop in ranges:
        path = task.path(".mp4")
        await run_sync(encoded.write, path, [start, stop], True)
        await check_decodes(task.runner, path, stop - start)
