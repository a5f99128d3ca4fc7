"""The `sprites` output: JPEG sheets of thumbnails, and a WebVTT storyboard."""

import math
from itertools import pairwise, product
from typing import Annotated

import anyio
from msgspec import Meta

from transcoder.jobtypes.transcode.outputs.base import Entry, OutputRequest, Packaged
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan, Thumbnails
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.filters.conversion import TO_JPEG
from transcoder.media.geometry import cropped, fit
from transcoder.media.streams import Size
from transcoder.media.text import webvtt
from transcoder.media.text.webvtt import Cue
from transcoder.media.verify.checks import check_image, require

_MAX_THUMBNAILS = 10_000
_MAX_SHEET_PIXELS = 32_000_000  # Browsers and decoders refuse much more.


class SpritesEntry(Entry, frozen=True, kw_only=True):
    width: int
    height: int
    interval: float
    thumbnails: int
    sheets: tuple[str, ...]
    columns: int
    rows: int


class Sprites(OutputRequest, frozen=True, kw_only=True, tag="sprites"):
    """Sheets of thumbnails, and a WebVTT storyboard that points into them."""

    interval: Annotated[float, Meta(ge=0.1, le=3600)] | None = None
    width: Annotated[int, Meta(ge=32, le=640)] = 160
    columns: Annotated[int, Meta(ge=1, le=20)] = 10
    rows: Annotated[int, Meta(ge=1, le=20)] = 10

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        track, grid, warnings = self.video_track(job), job.timeline.grid, []
        default = max(min(math.ceil(grid.seconds / 100), 10), math.ceil(grid.seconds / 1000))
        every = max(1, round((self.interval or default) * grid.rate.exact))
        if grid.frames > every * _MAX_THUMBNAILS:
            every = math.ceil(grid.frames / _MAX_THUMBNAILS)
            warnings.append(f"The output {self.stem} was thinned to {_MAX_THUMBNAILS} thumbnails.")
        width, height = cropped(track)
        tallest = min(math.ceil(self.width * height / width) + 2, 2 * self.width)
        thumbnails = Thumbnails(size=fit((width, height), Size(self.width, tallest)), every=every)
        return OutputPlan(thumbnails=(thumbnails,), warnings=tuple(warnings))

    def layout(self, size: Size, thumbnails: int) -> tuple[int, int]:
        """The columns and the rows of each sheet."""
        columns = min(self.columns, thumbnails)
        fitting = _MAX_SHEET_PIXELS // (size.area * self.columns)
        return columns, min(self.rows, fitting, math.ceil(thumbnails / columns))

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        (thumbnails,), timeline = plan.thumbnails, task.job.timeline
        size, total = thumbnails.size, thumbnails.count(range(timeline.grid.frames))
        columns, rows = self.layout(size, total)
        raw = await task.join(task.fragments(thumbnails), ".rgb")
        require(
            (await anyio.Path(raw).stat()).st_size == total * size.area * 3,
            "thumbnails are missing",
        )
        await task.runner.ffmpeg(
            [
                *("-f", "rawvideo", "-pixel_format", "rgb24", "-video_size", str(size)),
                *("-i", str(raw), "-vf", f"tile={columns}x{rows},{TO_JPEG}"),
                *("-fps_mode", "passthrough", "-q:v", "5", "sheet-%d.jpg"),
            ]
        )
        names = [f"sheet-{n + 1}.jpg" for n in range(math.ceil(total / (columns * rows)))]
        for name in dict.fromkeys((names[0], names[-1])):
            whole = Size(size.width * columns, size.height * rows)
            checks = await check_image(task.runner, raw.with_name(name), whole)
        sheets = [
            await task.publish(raw.with_name(name), f"{self.stem}/{name}", "image/jpeg")
            for name in names
        ]

        interval = timeline.grid.time(thumbnails.every)
        times = pairwise([*(float(n * interval) for n in range(total)), timeline.seconds])
        places = product(names, range(rows), range(columns))
        storyboard = webvtt.write(
            Cue(
                start,
                end,
                f"{name}#xywh={x * size.width},{y * size.height},{size.width},{size.height}",
            )
            for (start, end), (name, y, x) in zip(times, places, strict=False)
        )
        path = f"{self.stem}/storyboard.vtt"
        file = await task.context.publish(path, storyboard, webvtt.CONTENT_TYPE)
        entry = SpritesEntry(
            name=self.stem,
            kind=self.kind,
            path=path,
            bytes=file.bytes,
            total_bytes=file.bytes + sum(sheets),
            content_type=webvtt.CONTENT_TYPE,
            checks=("frames", *checks),
            width=size.width,
            height=size.height,
            interval=round(float(interval), 3),
            thumbnails=total,
            sheets=tuple(f"{self.stem}/{name}" for name in names),
            columns=columns,
            rows=rows,
        )
        return Packaged([entry])
