"""The `preview` output: a short silent loop."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

import anyio
from msgspec import Meta

from transcoder.jobtypes.transcode.outputs.base import Packaged, Time
from transcoder.jobtypes.transcode.outputs.frames import (
    ImageEntry,
    check_time,
    decode_frames,
    frame_at,
)
from transcoder.jobtypes.transcode.outputs.framing import FramedOutput, check_aspect
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.codecs import video as video_codecs
from transcoder.media.codecs.video import SOFTWARE, VideoEncoding
from transcoder.media.colour import output_colour
from transcoder.media.filters.conversion import FilterOutput
from transcoder.media.mp4 import boxes
from transcoder.media.streams import Size, VideoTrack
from transcoder.media.timeline import FrameGrid
from transcoder.media.verify.checks import ExpectedVideo, check_image, check_media, require

_MAX_RATES = {"webp": 15, "gif": 12.5, "mp4": 30}


class Preview(FramedOutput, frozen=True, kw_only=True, tag="preview"):
    """A short silent loop."""

    format: Literal["webp", "gif", "mp4"] = "webp"
    at: Time | None = None
    seconds: Annotated[float, Meta(ge=0.5, le=30)] = 3
    resolution: Annotated[int, Meta(ge=64, le=720)] = 180

    def validate(self, field: str, seconds: float | None) -> Self:
        check_aspect(self.aspect, field)
        check_time(self.at, field, seconds)
        return self

    def encoders(self) -> Iterable[str]:
        return {"webp": ["libwebp"], "gif": [], "mp4": [SOFTWARE["h264"]]}[self.format]

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        self.size(job, self.resolution)
        return OutputPlan(decodes_video=True, cost=0.2 + 0.01 * len(self._frames(job)[1]))

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        track, (grid, frames) = self.video_track(task.job), self._frames(task.job)
        size, clip_grid = self.size(task.job, self.resolution), FrameGrid(grid.rate, len(frames))
        path, name = task.path(f".{self.format}"), f"{self.stem}.{self.format}"
        then, arguments = self._encoder(track, size, clip_grid, task.context.threads())
        output = FilterOutput(
            label="preview",
            grid=grid,
            size=size,
            fit=self.scaling,
            last_filter=f"setpts=PTS-STARTPTS,{then}",
        )
        _, transparent = await decode_frames(
            task, grid, frames, [(output, [*arguments, str(path)])]
        )
        if self.format == "mp4":
            clip = anyio.Path(path)
            require(await clip.exists(), "no file was written")
            await clip.write_bytes(boxes.without_rotation(await clip.read_bytes()))
            expected = ExpectedVideo(codec="h264", size=size, grid=clip_grid)
            checks = await check_media(task.runner, path, expected, None)
        else:
            checks = await check_image(task.runner, path, size, len(frames))
        content_type = "video/mp4" if self.format == "mp4" else f"image/{self.format}"
        entry = ImageEntry(
            name=self.stem,
            kind=self.kind,
            path=name,
            bytes=await task.publish(path, name, content_type, early=True),
            content_type=content_type,
            checks=checks,
            width=size.width,
            height=size.height,
            at=round(float(grid.time(frames.start)), 3),
            duration_seconds=round(clip_grid.seconds, 3),
        )
        return Packaged([entry], transparent=transparent)

    def _frames(self, job: JobPlan) -> tuple[FrameGrid, range]:
        grid = job.timeline.grid.capped(_MAX_RATES[self.format])
        length = min(max(1, round(self.seconds * grid.rate.exact)), grid.frames)
        default = (grid.frames - length) // 4
        first = default if self.at is None else frame_at(job, self.stem, grid, self.at)
        return grid, range(first, min(first + length, grid.frames))

    def _encoder(
        self, track: VideoTrack, size: Size, grid: FrameGrid, threads: int
    ) -> tuple[str, list[str]]:
        """The last filters, and the output's arguments."""
        if self.format == "webp":
            return "format=bgra", ["-c:v", "libwebp_anim", "-quality", "65", "-loop", "0"]
        if self.format == "gif":
            palette = "split[all][some];[some]palettegen[colours];[all][colours]paletteuse=bayer"
            return f"format=rgb24,{palette}", ["-loop", "0"]
        encoding = VideoEncoding(codec="h264", encoder="libx264", keyframe_interval=grid.frames)
        arguments = video_codecs.arguments(
            encoding, size, grid.rate, output_colour(track), track.hdr_metadata, threads
        )
        filters = f"fps={grid.rate}:eof_action=pass,trim=end_frame={grid.frames}"
        return filters, [*arguments, "-movflags", "+faststart"]
