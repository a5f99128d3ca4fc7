"""Chooses where the timeline is cut into chunks of video and runs of audio segments."""

import math
from fractions import Fraction
from itertools import pairwise

from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.plan.renditions import Segmenting
from transcoder.media.probe.seek import can_chunk
from transcoder.media.timeline import FrameGrid

_WORTH_HALVING = 20  # Seconds. Two encoders side by side then beat one with more threads.
_SHORTEST_TAIL = 6  # Seconds. A shorter chunk costs more to start than its balance is worth.
_AUDIO_GROWTH = 4


def chunk_starts(job: JobPlan, segmenting: Segmenting | None) -> list[Fraction]:
    """With `segmenting`, each is the start of a segment."""
    if not _may_cut(job):
        return [Fraction(0)]
    if segmenting:
        return [segmenting.time(segment) for segment in _growing(segmenting, job.chunk_seconds)]
    return _even(job.timeline.grid, job.chunk_seconds)


def audio_runs(job: JobPlan, segmenting: Segmenting) -> list[range]:
    """Ranges of segments. To join sample-exactly, each run decodes from the start of the audio.
    So each is several times as long as the one before, which keeps that cost small."""
    if not _may_cut(job) or len(_growing(segmenting, job.chunk_seconds)) == 1:
        return [range(segmenting.count)]
    cuts = [0]
    while cuts[-1] < segmenting.count:
        cuts.append(min(max(2, cuts[-1] * _AUDIO_GROWTH), segmenting.count))
    return [range(first, stop) for first, stop in pairwise(cuts)]


def _may_cut(job: JobPlan) -> bool:
    if not job.chunk_seconds or job.fallback.unchunked or job.source.jumps:
        return False
    return not job.source.video or can_chunk(job.source)


def _even(grid: FrameGrid, chunk_seconds: float) -> list[Fraction]:
    """Chunks come in pairs of one length, so that two workers finish together."""
    chunks = round(grid.seconds / chunk_seconds)
    if chunks == 1 and grid.seconds >= _WORTH_HALVING:
        chunks = 2
    chunks = min(chunks + chunks % 2 if chunks > 1 else 1, grid.frames)
    starts = [Fraction(n) for n in range(chunks)]
    if chunks >= 4 and grid.seconds / chunks >= 3 * _SHORTEST_TAIL:
        # Scenes and workers differ in speed. With short chunks last, none is left working alone.
        starts[-1:] = [chunks - Fraction(thirds, 3) for thirds in (4, 2, 1)]
    return [grid.time(frame) for frame in sorted({int(grid.frames * n / chunks) for n in starts})]


def _growing(segmenting: Segmenting, chunk_seconds: float) -> list[int]:
    """Each chunk's first segment. Chunks start at one segment, so that playback starts early.
    They then grow, and shrink again towards the end."""
    if segmenting.grid.seconds < min(12, 1.5 * chunk_seconds):
        return [0]
    longest = max(1, round(chunk_seconds / segmenting.grid.time(segmenting.segment_frames)))
    cuts = [0]
    while (left := segmenting.count - cuts[-1]) > 0:
        cuts.append(cuts[-1] + max(1, min(cuts[-1], longest, math.ceil(left / 2))))
    return cuts[:-1]
