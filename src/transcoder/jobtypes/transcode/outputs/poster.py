"""The `poster` output: one frame as an image."""

from collections.abc import Iterable
from typing import Literal, Self

from transcoder.jobtypes.transcode.outputs.base import Packaged, Resolution, Time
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
from transcoder.media.filters.conversion import TO_JPEG, FilterOutput
from transcoder.media.verify.checks import check_image

# The last filters, and the encoder's arguments.
_FORMATS = {
    "jpeg": (TO_JPEG, ("-c:v", "mjpeg", "-q:v", "3")),
    "png": ("format=rgb24", ("-c:v", "png", "-pred", "mixed")),
    # From RGB, since libwebp would take any YUV for BT.601.
    "webp": ("format=bgra", ("-c:v", "libwebp", "-quality", "82")),
}
_CANDIDATES = (0.2, 0.5, 0.75, 0.05)  # Fractions of the duration, in order.
_MAX_SCORED_FRAMES = 600  # Scored only if every candidate is black or blank.
_GOOD_SCORE = 20


class Poster(FramedOutput, frozen=True, kw_only=True, tag="poster"):
    """One frame as an image."""

    format: Literal["jpeg", "png", "webp"] = "jpeg"
    at: Time | None = None
    resolution: Resolution = 1080

    def validate(self, field: str, seconds: float | None) -> Self:
        check_aspect(self.aspect, field)
        check_time(self.at, field, seconds)
        return self

    def encoders(self) -> Iterable[str]:
        return ["libwebp"] if self.format == "webp" else []

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        self.size(job, self.resolution)
        frame_at(job, self.stem, job.timeline.grid, self.at or 0)
        return OutputPlan(decodes_video=True, cost=0.2)

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        grid, size = task.job.timeline.grid, self.size(task.job, self.resolution)
        then, arguments = _FORMATS[self.format]
        extension = "jpg" if self.format == "jpeg" else self.format
        path, name = task.path(f".{extension}"), f"{self.stem}.{extension}"
        output = FilterOutput(
            label="poster", grid=grid, size=size, fit=self.scaling, last_filter=then
        )
        image = [(output, [*arguments, "-f", "image2", "-update", "1", str(path)])]
        if self.at is None:
            candidates = [*dict.fromkeys(int(share * grid.frames) for share in _CANDIDATES)]
        else:
            candidates = [frame_at(task.job, self.stem, grid, self.at)]
        for frame in candidates:
            (score,), transparent = await decode_frames(task, grid, range(frame, frame + 1), image)
            if score >= _GOOD_SCORE or self.at is not None:
                break
        else:
            searched = range(0, grid.frames, max(1, grid.frames // _MAX_SCORED_FRAMES))
            scores, _ = await decode_frames(task, grid, searched)
            frame = searched[scores.index(max(scores))]
            _, transparent = await decode_frames(task, grid, range(frame, frame + 1), image)
        entry = ImageEntry(
            name=self.stem,
            kind=self.kind,
            path=name,
            content_type=f"image/{self.format}",
            checks=await check_image(task.runner, path, size),
            bytes=await task.publish(path, name, f"image/{self.format}", early=True),
            width=size.width,
            height=size.height,
            at=round(float(grid.time(frame)), 3),
        )
        return Packaged([entry], transparent=transparent)
