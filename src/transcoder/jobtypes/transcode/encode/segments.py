"""Writes an encoder's samples as fragments at exact times, and indexes those that are segments."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.jobtypes.transcode.plan.renditions import Segmenting
from transcoder.jobtypes.transcode.task import Fragment, TranscodeTask
from transcoder.media.mp4 import boxes, fragments
from transcoder.media.mp4.fragments import Sample
from transcoder.media.verify.checks import check_decodes
from transcoder.plugin import Segment, Track

_CHECKED_START_FRAMES = 3


@dataclass(frozen=True)
class EncodedSamples:
    """Checked samples in an encoder's file, and their place in the whole rendition."""

    path: Path
    init: bytes
    samples: Sequence[Sample]
    first: int  # The first sample's number in the rendition.
    ticks: int  # Each sample's duration, in the track's timescale.
    shift: int | None = None  # Added to each PTS. None if PTS equals DTS.

    def write(self, path: Path, bounds: Sequence[int], with_init: bool = False) -> None:
        """Writes one MP4 fragment for each pair of adjacent sample numbers in `bounds`."""
        with self.path.open("rb") as origin, path.open("wb") as target:
            target.write(self.init if with_init else b"")
            for start, stop in pairwise(bounds):
                samples = self.samples[start - self.first : stop - self.first]
                fragments.write(
                    target, origin, samples, first=start, ticks=self.ticks, shift=self.shift
                )

    def fragment(self, encoder: str, **content: Any) -> Fragment:
        init = b"" if self.first else self.init
        return Fragment(init=init, init_digest=_digest(self.init), encoder=encoder, **content)


def with_init(track: Track, init: bytes) -> Track:
    return replace(
        track, codecs=boxes.codecs(init), init_bytes=len(init), init_digest=_digest(init)
    )


async def index_segments(
    task: TranscodeTask,
    encoded: EncodedSamples,
    segmenting: Segmenting,
    first: int,
    bounds: Sequence[int],
    rate: Fraction,
) -> tuple[Segment, ...]:
    """Saves a segment for each pair of adjacent `bounds`. `rate` is MP4 samples a second."""
    await _check_ends(task, encoded, bounds, is_last=first + len(bounds) - 1 == segmenting.count)
    context, track = task.context, with_init(segmenting.track, encoded.init)
    if first == 0:
        context.add_track(track)
        await context.publish(track.init_path, encoded.init, f"{track.kind}/mp4", early=True)
    segments = []
    for number, (start, stop) in enumerate(pairwise(bounds), first):
        path = task.path(".m4s")
        await run_sync(encoded.write, path, [start, stop])
        file = await context.save(path, track.segment_path(number))
        await anyio.Path(path).unlink()
        segments.append(
            Segment(number, float((stop - start) / rate), file.bytes, track.init_digest)
        )
        await context.add_segment(track, segments[-1], file)
    return tuple(segments)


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


def _digest(init: bytes) -> str:
    return hashlib.sha256(init).hexdigest()[:16]
