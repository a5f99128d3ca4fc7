"""The `subtitles` output: a subtitle file, or else each embedded text track, as WebVTT."""

import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import anyio
from anyio.to_thread import run_sync
from msgspec import Meta
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.domain.sizes import size_text
from transcoder.jobtypes.transcode.outputs import embedded_subtitles
from transcoder.jobtypes.transcode.outputs.base import OutputRequest, Packaged, invalid
from transcoder.jobtypes.transcode.outputs.text import (
    Label,
    Language,
    TextEntry,
    one_line,
    publish_cues,
    stream_track,
    valid_language,
    withdraw,
)
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import DECODE_COST, OutputPlan
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.streams import SubtitleTrack
from transcoder.media.text import subtitle_files, webvtt
from transcoder.media.text.languages import language_name, language_tag
from transcoder.media.text.subtitle_files import SubtitleFile
from transcoder.media.text.webvtt import Cue
from transcoder.media.timeline import make_timeline
from transcoder.plugin import Context, Input, Step, Track

_FILE_FIELDS = ("language", "label", "forced", "encoding", "timing")


class SubtitlesEntry(TextEntry, frozen=True, kw_only=True):
    title: str | None = None
    encoding: str | None = None  # Of the file that was read.


class Subtitles(OutputRequest, frozen=True, kw_only=True, tag="subtitles"):
    """The SRT, WebVTT or ASS file in `input` as WebVTT, or else each embedded text track."""

    input: Input | None = None
    language: Language | None = None
    label: Label | None = None
    forced: bool | None = None
    encoding: Annotated[str, Meta(max_length=32, description="Detected if left out.")] | None = None
    timing: Annotated[
        Literal["source", "output"] | None,
        Meta(description="What the file is timed to. By default the source, before any edits."),
    ] = None

    def is_repeat_of(self, other: OutputRequest) -> bool:
        return isinstance(other, Subtitles) and self.input is None and other.input is None

    @property
    def needs_source(self) -> bool:
        return self.input is None

    def name_when_added(self, same_kind: Sequence[Mapping[str, Any]]) -> str | None:
        """A file replaces only a file of the same language."""
        if self.input is None:
            return None
        if self.language is None:  # Not a count, which two additions at once would share.
            return f"{self.kind}-und-{secrets.token_hex(3)}"
        for each in same_kind:
            is_alike = (each.get("language"), each.get("forced", False)) == (
                self.language,
                bool(self.forced),
            )
            # It came unnamed with the first job.
            if is_alike and re.fullmatch(rf"{self.kind}(-\d+)?", each["name"]):
                return str(each["name"])
        return f"{self.kind}-{self.language}{'-forced' if self.forced else ''}"

    def validate(self, field: str, seconds: float | None) -> Self:
        for name in _FILE_FIELDS:
            if self.input is None and getattr(self, name) is not None:
                raise invalid(f"{field}.{name}", "describes a subtitle file, so it needs `input`")
        if self.encoding is not None and not subtitle_files.is_encoding(self.encoding):
            raise invalid(f"{field}.encoding", "must be a text encoding, such as windows-1252")
        language = valid_language(field, self.language)
        return replace(self, language=language, label=one_line(self.label))

    async def check_inputs(self, context: Context[Any], settings: Settings) -> None:
        if self.input is None:
            return
        if context.inputs[self.input].file.bytes > settings.max_subtitle_bytes:
            limit = f"{size_text(settings.max_subtitle_bytes)} (TRANSCODER_MAX_SUBTITLE_BYTES)"
            raise self._unreadable(f"it is over {limit}")
        await self._read_file(context)

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        if self.input is not None:
            return OutputPlan(is_text=True)
        video = job.source.video
        # Closed captions come out of the video decoder.
        pixels = video.track.shape.size.area if video and video.track.captions else 0
        return OutputPlan(
            is_text=True,
            cost=job.timeline.grid.frames * pixels * DECODE_COST,
            extracts=("subtitles",),
            warnings=tuple(
                f"Subtitle track {track.index} was left out: {track.codec} is not a text format."
                for track in job.source.subtitles
                if track not in embedded_subtitles.extractable(job)
            ),
        )

    def add_tracks(self, context: Context[Any], job: JobPlan) -> None:
        tracks = self._embedded_tracks(job).values() if self.input is None else [self._track(job)]
        step = Step(kind="package", key=f"output/{self.stem}", needs=job.needs)
        for track in tracks:
            if track.stream:
                context.add_track(track, step=step)

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        if self.input is not None:
            return await self._package_file(task.context, task.job)
        found, warnings = await embedded_subtitles.extract(task)
        entries = []
        for number, (source, track) in enumerate(self._embedded_tracks(task.job).items(), 1):
            if source in found:
                entry = await self._publish(task.context, track, found[source])
                name, title = f"{self.stem}.{number}", one_line(source.title)
                entries.append(replace(entry, name=name, title=title))
            else:
                await withdraw(task.context, track)
        return Packaged(entries, warnings=warnings)

    async def _package_file(self, context: Context[Any], job: JobPlan) -> Packaged:
        file, warnings = await self._read_file(context), []
        if self.timing != "output" and (job.clips or job.timeline.trimmed):
            # A file is timed from where a player starts the source, and not by its timestamps.
            start = make_timeline(job.inputs[0].source if job.clips else job.source).origin
            cues = await run_sync(job.on_timeline, file.cues, 0, start)
            if not cues:
                warnings.append(f"The edits keep none of the cues of {self.stem}.")
        elif not (cues := list(webvtt.within(file.cues, 0, job.timeline.seconds))):
            first = webvtt.timestamp(file.cues[0].start)
            raise self._unreadable(f"none of its cues is within the video. The first is at {first}")
        elif (lost := len(file.cues) - len(cues)) > 0:
            warnings.append(
                f"{lost} of the {len(file.cues)} cues of {self.stem} were left out: they last no"
                " time, or are past the end of the video."
            )
        entry = await self._publish(context, self._track(job), cues)
        return Packaged([replace(entry, encoding=file.encoding)], warnings=warnings)

    async def _read_file(self, context: Context[Any]) -> SubtitleFile:
        data = await anyio.Path(await context.input(self.input)).read_bytes()
        try:
            return await run_sync(subtitle_files.read, data, self.language, self.encoding)
        except ValueError as error:
            raise self._unreadable(str(error)) from None

    def _unreadable(self, fault: str) -> JobFailed:
        reason = f"The subtitle file of the output {self.stem} cannot be used: {fault}."
        return JobFailed("invalid_subtitles", reason)

    def _track(self, job: JobPlan) -> Track:
        label = self.label or _default_label(self.language, bool(self.forced))
        return stream_track(job, self.stem, None, self.language, label, bool(self.forced))

    def _embedded_tracks(self, job: JobPlan) -> dict[SubtitleTrack, Track]:
        tracks = {}
        for number, source in enumerate(embedded_subtitles.text_tracks(job), 1):
            language = language_tag(source.language)
            label = one_line(source.title) or _default_label(language, source.forced)
            tracks[source] = stream_track(job, self.stem, number, language, label, source.forced)
        return tracks

    async def _publish(
        self, context: Context[Any], track: Track, cues: Sequence[Cue]
    ) -> SubtitlesEntry:
        return SubtitlesEntry(
            name=self.stem,
            kind=self.kind,
            path=track.path,
            bytes=await publish_cues(context, track, cues),
            content_type=webvtt.CONTENT_TYPE,
            checks=("cues",),
            cues=len(cues),
            language=track.language,
            label=track.label,
            forced=track.forced,
        )


def _default_label(language: str | None, forced: bool) -> str:
    return (language_name(language) or "Subtitles") + (" (forced)" if forced else "")
