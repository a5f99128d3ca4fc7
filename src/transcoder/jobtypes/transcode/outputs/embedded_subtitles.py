"""Extracts the source's text tracks and closed captions as cues."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import pysubs2
from anyio.to_thread import run_sync

from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.ffmpeg.log import Log
from transcoder.media.ffmpeg.run import RunFailed, timeout_factor_for
from transcoder.media.filters import retiming
from transcoder.media.filters.video import clock_options, decoder_options
from transcoder.media.streams import SubtitleTrack, VideoStream
from transcoder.media.text import cues
from transcoder.media.text.languages import language_tag
from transcoder.media.text.webvtt import Cue
from transcoder.media.verify.checks import require

_TEXT_CODECS = (
    *("subrip", "srt", "ass", "ssa", "mov_text", "webvtt", "text", "microdvd", "subviewer", "sami"),
    "eia_608",
)
# These are copied, since FFmpeg's decoders drop text that is not UTF-8 or that looks like a tag.
_MUXERS = {"subrip": "srt", "text": "srt", "ass": "ass", "webvtt": "webvtt"}
_LONGEST_ASS = 10 * 3600  # The format has one digit for the hour.


@dataclass(frozen=True)
class _Target:
    path: Path
    muxer: str
    encoder: str


def text_tracks(job: JobPlan) -> list[SubtitleTrack]:
    """Those that can be extracted. Closed captions come last."""
    return [*_text_tracks(job), *filter(None, [_caption_track(job)])]


async def extract(task: TranscodeTask) -> tuple[dict[SubtitleTrack, list[Cue]], list[str]]:
    """The cues of each track that can be read, on the output's clock, and any warnings."""
    found, warnings = await _read_tracks(task)
    video, track = task.job.source.video, _caption_track(task.job)
    if video and track and (track_cues := await _closed_captions(task, video)):
        found[track] = track_cues
    return found, warnings


def _caption_track(job: JobPlan) -> SubtitleTrack | None:
    video = job.source.video
    if not (video and video.track.captions):
        return None
    return SubtitleTrack(index=video.track.index, codec="eia_608", title="Closed captions")


def _text_tracks(job: JobPlan) -> list[SubtitleTrack]:
    return [each for each in job.source.subtitles if each.codec in _TEXT_CODECS and each.decodable]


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
