"""What `poster` and `preview` share. Each decodes its few frames from the source itself."""

import math
import statistics
from collections.abc import Sequence
from fractions import Fraction

import anyio

from transcoder.jobtypes.transcode.encode.video_decoder import (
    diagnosing_video,
    open_chunk,
    run_video_graph,
)
from transcoder.jobtypes.transcode.outputs.base import CannotMake, Entry, invalid
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.filters.conversion import FilterOutput
from transcoder.media.streams import Size
from transcoder.media.timeline import FrameGrid
from transcoder.media.verify.checks import require

_SCORING_SIZE = Size(32, 32)


class ImageEntry(Entry, frozen=True, kw_only=True):
    width: int
    height: int
    at: float
    duration_seconds: float | None = None


def check_time(at: float | None, field: str, seconds: float | None) -> None:
    if at is not None and seconds is not None and at > seconds:
        raise invalid(f"{field}.at", "is past the end of the trimmed video")


def frame_at(job: JobPlan, name: str, grid: FrameGrid, at: float) -> int:
    if at > job.timeline.seconds + 0.001:
        raise CannotMake(
            "time_out_of_range",
            f"The output {name} is asked for at {at:g} s, but the video ends at "
            f"{job.timeline.seconds:.2f} s.",
        )
    return min(math.floor((Fraction(at) + Fraction(1, 2000)) * grid.rate.exact), grid.frames - 1)


async def decode_frames(
    task: TranscodeTask,
    grid: FrameGrid,
    frames: range,
    outputs: Sequence[tuple[FilterOutput, Sequence[str]]] = (),
) -> tuple[list[float], bool]:
    """Writes the `outputs`. Returns each frame's score, and whether any had transparency."""
    chunk = await open_chunk(task, grid.time(frames.start), grid.time(frames.stop))
    path = anyio.Path(task.path(".gray"))
    sample = FilterOutput(
        label="sample",
        grid=grid,
        size=_SCORING_SIZE,
        fit="fill",
        watermarked=False,
        every=frames.step,
        last_filter="format=gray",
    )
    async with diagnosing_video(task, chunk):
        outputs = [*outputs, (sample, ["-f", "rawvideo", str(path)])]
        _, stats = await run_video_graph(task, chunk, outputs, threads=task.context.threads())
        pixels = await path.read_bytes() if await path.exists() else b""
        found = len(pixels) / _SCORING_SIZE.area
        require(found == len(frames), f"it has {found:g} of {len(frames)} frames")
    starts = range(0, len(pixels), _SCORING_SIZE.area)
    return [_score(pixels[at : at + _SCORING_SIZE.area]) for at in starts], stats.transparent


def _score(pixels: bytes) -> float:
    """The frame's contrast, lowered if it is dark. Black, white and fades score low."""
    levels, mean, edge = sorted(pixels), statistics.fmean(pixels), len(pixels) // 20
    return (levels[-edge] - levels[edge]) / 3 * min(mean / 50, 1) + min(mean, 50) / 50
