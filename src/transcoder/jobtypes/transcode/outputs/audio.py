"""The `audio` output: one audio file."""

from collections.abc import Iterable
from typing import Annotated, Self

from msgspec import Meta

from transcoder.jobtypes.transcode.outputs.base import CannotMake, OutputRequest, Packaged, invalid
from transcoder.jobtypes.transcode.outputs.muxing import MUX_COST, Container, package_file
from transcoder.jobtypes.transcode.outputs.tracks import omissions
from transcoder.jobtypes.transcode.plan.copying import can_copy_audio
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import AudioRendition, OutputPlan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.codecs.audio import FORMATS, AudioCodec, audio_encoding
from transcoder.media.text import chapters


class Audio(OutputRequest, frozen=True, kw_only=True, tag="audio"):
    """The audio alone."""

    codec: AudioCodec = "aac"
    bitrate: Annotated[int, Meta(ge=32_000, le=320_000)] | None = None

    def validate(self, field: str, seconds: float | None) -> Self:
        if self.bitrate and not FORMATS[self.codec].bits_per_channel:
            raise invalid(f"{field}.bitrate", f"does not apply to {self.codec}, which is lossless")
        return self

    def encoders(self) -> Iterable[str]:
        return [FORMATS[self.codec].encoder] if self.codec in ("mp3", "opus") else []

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        if not job.source.audios:
            raise CannotMake(
                "no_audio", f"The output {self.stem} needs sound, and the file has none."
            )
        encoding = audio_encoding(job.source.audios[0].track, self.codec, self.bitrate)
        copies = not (self.bitrate or fallback.no_copy) and can_copy_audio(job, encoding)
        holds_chapters = self._container(job).holds_chapters
        return OutputPlan(
            audio=() if copies else (AudioRendition(encoding=encoding),),
            copied_audio=encoding if copies else None,
            cost=MUX_COST * job.timeline.seconds,
            omits=omissions(job, self.stem, keeps_chapters=holds_chapters, keeps_captions=True),
        )

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        return await package_file(task, self, plan, fallback, self._container(task.job))

    def _container(self, job: JobPlan) -> Container:
        format, fit_comments = FORMATS[self.codec], len(job.chapters) <= chapters.MAX_IN_COMMENTS
        holds_chapters = self.codec in ("aac", "mp3") or (self.codec != "wav" and fit_comments)
        return Container(format.extension, format.content_type, holds_chapters)
