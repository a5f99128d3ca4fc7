"""The `subtitles` output: each embedded text track, and the closed captions, as WebVTT."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import ClassVar

import pysubs2
from anyio.to_thread import run_sync

from transcoder.jobtypes.transcode.outputs.base import Entry, OutputRequest, Packaged
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import DECODE_COST, OutputPlan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.ffmpeg.log import Log
from transcoder.media.ffmpeg.run import RunFailed, timeout_factor_for
from transcoder.media.filters import retiming
from transcoder.media.filters.video import clock_options, decoder_options
from transcoder.media.streams import SubtitleTrack, VideoStream
from transcoder.media.text import cues, webvtt
from transcoder.media.text.languages import language_tag
from transcoder.media.text.webvtt import Cue
from transcoder.media.verify.checks import require
from transcoder.plugin import Track

_TEXT_CODECS = (
    *("subrip", "srt", "ass", "ssa", "mov_text", "webvtt", "text", "microdvd", "subviewer", "sami"),
    "eia_608",
)
# These are copied, since FFmpeg's decoders drop text that is not UTF-8 or that looks like a tag.
_MUXERS = {"subrip": "srt", "text": "srt", "ass": "ass", "webvtt": "webvtt"}
_LONGEST_ASS = 10 * 3600  # The format has one digit for the hour.


class SubtitlesEntry(Entry, frozen=True, kw_only=True):
    cues: int
    language: str | None = None
    title: str | None = None
    forced: bool = False


@dataclass(frozen=True)
class _Target:
    path: Path
    muxer: str
    encoder: str


class Subtitles(OutputRequest, frozen=True, kw_only=True, tag="subtitles"):
    """Each embedded text track as WebVTT."""

    is_unique: ClassVar[bool] = True

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        video = job.source.video
        # Closed captions come out of the video decoder.
        pixels = video.track.shape.size.area if video and video.track.captions else 0
        return OutputPlan(
            cost=job.timeline.grid.frames * pixels * DECODE_COST,
            extracts=("subtitles",),
            warnings=tuple(
                f"Subtitle track {track.index} was left out: {track.codec} is not a text format."
                for track in job.source.subtitles
                if track not in _text_tracks(job)
            ),
        )

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        found, warnings = await _read_tracks(task)
        video = task.job.source.video
        if video and video.track.captions and (track_cues := await _closed_captions(task, video)):
            track = SubtitleTrack(index=video.track.index, codec="eia_608", title="Closed captions")
            found[track] = track_cues
        entries = []
        for number, (track, track_cues) in enumerate(found.items(), 1):
            language = language_tag(track.language)
            path = f"{self.stem}/{number}.{language or 'und'}.vtt"
            text = await run_sync(webvtt.write, track_cues)
            file = await task.context.publish(path, text, webvtt.CONTENT_TYPE, early=True)
            entry = SubtitlesEntry(
                name=f"{self.stem}.{number}",
                kind=self.kind,
                path=path,
                bytes=file.bytes,
                content_type=webvtt.CONTENT_TYPE,
                checks=("cues",),
                cues=len(track_cues),
                language=language,
                title=track.title and "".join(filter(str.isprintable, track.title)),
                forced=track.forced,
            )
            entries.append(entry)
        for each in _stream_tracks(task.job, entries):
            task.context.add_track(each)
        return Packaged(entries, warnings=warnings)


def _text_tracks(job: JobPlan) -> list[SubtitleTrack]:
    return [each for each in job.source.subtitles if each.codec in _TEXT_CODECS and each.decodable]


def _stream_tracks(job: JobPlan, entries: Sequence[SubtitlesEntry]) -> Iterator[Track]:
    for stream, (at, entry) in product(job.names_of("hls"), enumerate(entries)):
        yield Track(
            stream=stream,
            name=f"subtitles-{at + 1}",
            kind="subtitles",
            position=at,
            target_duration=math.ceil(job.timeline.seconds),
            language=entry.language,
            path=entry.path,
            seconds=job.timeline.seconds,
            label=entry.title or entry.language or "Subtitles",
            forced=entry.forced,
        )


async def _read_tracks(task: TranscodeTask) -> tuple[dict[SubtitleTrack, list[Cue]], list[str]]:
    targets = {track: _target(task, track.codec) for track in _text_tracks(task.job)}
    log = await _write_tracks(task, targets) if targets else None
    all_intact = log is not None and not log.shows_damage
    found, warnings = {}, []
    for track, target in targets.items():
        if not all_intact and len(targets) > 1:  # One bad track must not fail the others.
            log = await _write_tracks(task, {track: target})
        language = language_tag(track.language)
        track_cues = await run_sync(_read_cues, target, language, task.job, 0) if log else None
        if log is None or track_cues is None:
            warnings.append(f"Subtitle track {track.index} was left out: it cannot be read.")
            continue
        if log.lost_packets:
            warnings.append(f"Some cues of subtitle track {track.index} cannot be read.")
        found[track] = track_cues
    return found, warnings


def _target(task: TranscodeTask, codec: str) -> _Target:
    muxer = "ass" if codec == "eia_608" else _MUXERS.get(codec, "srt")
    if muxer == "ass" and task.job.source.span.end >= _LONGEST_ASS:
        return _Target(task.path(""), "srt", "srt")
    return _Target(task.path(""), muxer, "copy" if codec in _MUXERS else muxer)


async def _write_tracks(task: TranscodeTask, targets: dict[SubtitleTrack, _Target]) -> Log | None:
    # Without `ignore`, a decoder drops each cue that is not UTF-8.
    options = ("-copyts", "-vn", "-an", "-sub_charenc_mode", "ignore")
    # A remuxed copy has no subtitle tracks.
    original = dataclasses.replace(
        task.input, location=await task.context.locate(task.context.input_file)
    )
    arguments = original.input(*options, *original.pixel_limit)
    for track, target in targets.items():
        arguments += ["-map", f"0:{track.index}", "-c:s", target.encoder]
        arguments += ["-f", target.muxer, str(target.path)]
    try:
        return await task.runner.ffmpeg(
            arguments, timeout_factor=timeout_factor_for(task.job.source.bytes)
        )
    except RunFailed:
        return None


async def _closed_captions(task: TranscodeTask, video: VideoStream) -> list[Cue]:
    """FFmpeg extracts captions only with its `movie` filter, which parses the file's name.

    So they are first copied into a 16x16 video with a safe name.
    """
    carrier, start = task.path(".mkv"), task.job.source.span.start
    filters = [*retiming.video_filters(video, start), "scale=16:16:flags=neighbor,format=yuv420p"]
    await task.runner.ffmpeg(
        [
            *task.input.input(
                *clock_options(start),
                *decoder_options(video.track, task.capabilities.decoders),
                *("-skip_loop_filter", "all", "-skip_idct", "all", *task.input.pixel_limit),
            ),
            *("-map", f"0:{video.track.index}", "-vf", ",".join(filters)),
            *("-fps_mode", "passthrough", "-enc_time_base", "1/1000"),
            *("-c:v", "libx264", "-preset", "ultrafast", "-a53cc", "1", str(carrier)),
        ]
    )
    target = _target(task, "eia_608")
    await task.runner.ffmpeg(
        [
            *("-copyts", "-f", "lavfi", "-i", f"movie={carrier.name}[out0+subcc]", "-map", "0:s"),
            *("-c:s", target.encoder, "-f", target.muxer, str(target.path)),
        ],
        timeout_factor=1 + task.job.source.span.end / 3600 - start / 3600,
    )
    return await run_sync(_read_cues, target, None, task.job, start) or []


def _read_cues(
    target: _Target, language: str | None, job: JobPlan, offset: float
) -> list[Cue] | None:
    require(target.path.exists(), "the subtitles were not written")
    try:
        found = cues.read(target.path.read_bytes(), target.muxer, language)
    except (pysubs2.exceptions.Pysubs2Error, ValueError):
        return None
    return job.on_timeline(found, offset=offset)
