"""Chooses where the timeline is cut into chunks of video and runs of audio segments."""

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise

from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.plan.renditions import SegmentLayout
from transcoder.media.probe.seek import can_chunk, can_seek_audio
from transcoder.media.timeline import FrameGrid

_MIN_SPLIT_SECONDS = 20  # From here, two parallel encoders beat one with more threads.
_MIN_TAIL_SECONDS = 6  # A shorter chunk's start-up costs more than the load balancing saves.
_MAX_UNSEEKED_SECONDS = 60
_AUDIO_GROWTH = 4
_AUDIO_RUN_SECONDS = 60


def chunk_starts(job: JobPlan, segmenting: SegmentLayout | None) -> list[Fraction]:
    """With `segmenting`, each is the start of a segment."""
    if not can_cut_video(job):
        return [Fraction(0)]
    if segmenting:
        return [segmenting.time(n) for n in _growing_chunks(segmenting, job.chunk_seconds)]
    return _equal_chunks(job.timeline.grid, job.chunk_seconds)


def audio_runs(job: JobPlan, segmenting: SegmentLayout) -> list[range]:
    """Ranges of segments. The first are short, so that playback starts early."""
    if not can_cut_audio(job) or len(_growing_chunks(segmenting, job.chunk_seconds)) == 1:
        return [range(segmenting.count)]
    longest = max(1, round(_AUDIO_RUN_SECONDS / segmenting.grid.time(segmenting.segment_frames)))
    bounds = [0]
    while bounds[-1] < segmenting.count:
        length = min(max(2, bounds[-1] * (_AUDIO_GROWTH - 1)), longest)
        bounds.append(min(bounds[-1] + length, segmenting.count))
    return [range(first, stop) for first, stop in pairwise(bounds)]


def can_cut_audio(job: JobPlan) -> bool:
    """Whether any range of the job's audio can be encoded alone, and will join its neighbours."""
    if job.clips:
        return _all_clips(job, can_cut_audio)
    return bool(job.chunk_seconds) and not job.fallback.unchunked and can_seek_audio(job.source)


def can_cut_video(job: JobPlan) -> bool:
    if job.clips:
        return _all_clips(job, can_cut_video)
    if not job.chunk_seconds or job.fallback.unchunked or job.source.discontinuities:
        return False
    return not job.source.video or can_chunk(job.source)


def _all_clips(job: JobPlan, can_cut: Callable[[JobPlan], bool]) -> bool:
    """A clip near the start of its input needs no seek, so an intro may be of any kind."""

    def is_cheap(clip: JobPlan) -> bool:
        if clip.source.is_image:
            return True
        decoded = clip.timeline.origin + clip.timeline.seconds - clip.source.span.start
        return decoded <= _MAX_UNSEEKED_SECONDS or can_cut(clip)

    fallbacks = (job.fallback, *job.fallback.others.values())
    if not job.chunk_seconds or any(each.unchunked for each in fallbacks):
        return False
    return all(is_cheap(job.of_clip(number)) for number in range(len(job.clips)))


def _equal_chunks(grid: FrameGrid, chunk_seconds: float) -> list[Fraction]:
    """Chunks come in pairs of one length, so that two workers finish together."""
    chunks = round(grid.seconds / chunk_seconds)
    if chunks == 1 and grid.seconds >= _MIN_SPLIT_SECONDS:
        chunks = 2
    chunks = min(chunks + chunks % 2 if chunks > 1 else 1, grid.frames)
    starts = [Fraction(n) for n in range(chunks)]
    if chunks >= 4 and grid.seconds / chunks >= 3 * _MIN_TAIL_SECONDS:
        # Scenes and workers differ in speed. With short chunks last, none is left working alone.
        starts[-1:] = [chunks - Fraction(thirds, 3) for thirds in (4, 2, 1)]
    return [grid.time(frame) for frame in sorted({int(grid.frames * n / chunks) for n in starts})]


def _growing_chunks(segmenting: SegmentLayout, chunk_seconds: float) -> list[int]:
    """Each chunk's first segment. Chunks start at one segment, since the first viewer may ask
    for the same ones. They then grow, and shrink again towards the end."""
    if segmenting.grid.seconds < min(12, 1.5 * chunk_seconds):
        return [0]
    longest = max(1, round(chunk_seconds / segmenting.grid.time(segmenting.segment_frames)))
    bounds = [0]
    while (left := segmenting.count - bounds[-1]) > 0:
        bounds.append(bounds[-1] + max(1, min(bounds[-1], longest, math.ceil(left / 2))))
    return bounds[:-1]
