"""The `chapters` output: the given chapters, or the source's own, as WebVTT."""

import html
from typing import Annotated, ClassVar, Self

from msgspec import Meta

from transcoder.jobtypes.transcode.outputs.base import (
    CannotMake,
    Entry,
    OutputRequest,
    Packaged,
    Request,
    Time,
    invalid,
)
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.text import webvtt
from transcoder.media.text.webvtt import Cue
from transcoder.media.verify.checks import require

_RESOLUTION = 0.001  # Of a WebVTT timestamp, in seconds.


class ChapterStart(Request, frozen=True, kw_only=True):
    """A chapter lasts until the next one starts."""

    start: Time
    title: Annotated[str, Meta(max_length=1000)] = ""


class ChaptersEntry(Entry, frozen=True, kw_only=True):
    cues: int


class Chapters(OutputRequest, frozen=True, kw_only=True, tag="chapters"):
    """Chapters as WebVTT: those listed, or else the source's own."""

    chapters: Annotated[tuple[ChapterStart, ...], Meta(min_length=1, max_length=1000)] | None = None

    is_unique: ClassVar[bool] = True

    @property
    def needs_source(self) -> bool:
        return self.chapters is None

    def validate(self, field: str, seconds: float | None) -> Self:
        starts = [round(chapter.start / _RESOLUTION) for chapter in self.chapters or ()]
        if len(set(starts)) < len(starts):
            raise invalid(f"{field}.chapters", "has two chapters with the same start")
        if starts and seconds is not None and max(starts) >= round(seconds / _RESOLUTION):
            raise invalid(f"{field}.chapters", "has a start past the end of the trimmed video")
        return self

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        last = max((chapter.start for chapter in self.chapters or ()), default=None)
        if last is not None and last > job.timeline.seconds - _RESOLUTION:
            raise CannotMake(
                "time_out_of_range",
                f"The output {self.stem} has a chapter at {last:g} s, but the video ends at "
                f"{job.timeline.seconds:.2f} s.",
            )
        return OutputPlan(is_text=True, extracts=("chapters",))

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        if not (cues := self._cues(task.job)):
            return Packaged([])
        path, text = f"{self.stem}.vtt", webvtt.write(cues)
        require(len(list(webvtt.read(text))) == len(cues), "the chapters do not parse")
        file = await task.context.publish(path, text, webvtt.CONTENT_TYPE, early=True)
        entry = ChaptersEntry(
            name=self.stem,
            kind=self.kind,
            path=path,
            bytes=file.bytes,
            content_type=webvtt.CONTENT_TYPE,
            checks=("cues",),
            cues=len(cues),
        )
        return Packaged([entry])

    def _cues(self, job: JobPlan) -> list[Cue]:
        starts = sorted((each.start, each.title) for each in self.chapters or job.chapters)
        ends = [*(start for start, _ in starts[1:]), job.timeline.seconds]
        return [
            # A blank line would end the cue, and `<` would start a tag.
            Cue(start, end, html.escape(" ".join(title.split()), quote=False) or f"Chapter {at}")
            for at, ((start, title), end) in enumerate(zip(starts, ends, strict=False), 1)
        ]
