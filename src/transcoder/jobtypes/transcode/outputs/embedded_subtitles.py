"""Extracts the source's text tracks and closed captions as cues."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import pysubs2
from anyio.to_thread import run_sync
from msgspec.structs import replace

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
from transcoder.plugin import StoredFile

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
    """Those that the output has. Each input's closed captions come after its other tracks."""
    return list(dict.fromkeys(_output_tracks(job).values()))


def extractable(job: JobPlan) -> list[SubtitleTrack]:
    """Those of one input."""
    return [*_text_tracks(job), *filter(None, [_caption_track(job)])]


async def extract(task: TranscodeTask) -> tuple[dict[SubtitleTrack, list[Cue]], list[str]]:
    """The cues of each track that can be read, on the output's clock, and any warnings."""
    job, outputs = task.job, _output_tracks(task.job)
    joined, warnings = dict[SubtitleTrack, list[Cue]](), list[str]()
    for number, clip in _played_inputs(job).items():
        own = await task.of_clip(clip) if job.clips else task
        file = job.inputs[number].input if number else None
        original = task.context.inputs[file].file if file else task.context.input_file
        found, faults = await _read_tracks(own, original)
        warnings += [f"`{job.inputs[number].field}`: {text}" if file else text for text in faults]
        moved = {track: await run_sync(job.on_timeline, found[track], number) for track in found}
        video, track = own.job.source.video, _caption_track(own.job)
        if video and track:
            captions, start = await _closed_captions(own, video), own.job.source.span.start
            if captions := await run_sync(job.on_timeline, captions, number, start):
                moved[track] = captions
        for track, track_cues in moved.items():
            joined.setdefault(outputs[number, track], []).extend(track_cues)
    for track_cues in joined.values():
        track_cues.sort(key=lambda cue: cue.start)
    return joined, warnings


def _played_inputs(job: JobPlan) -> dict[int, int]:
    """A clip of each input that is played, by the input's number."""
    clips = {clip.input: number for number, clip in enumerate(job.clips)}
    return dict(sorted(clips.items())) or {0: 0}


def _output_tracks(job: JobPlan) -> dict[tuple[int, SubtitleTrack], SubtitleTrack]:
    """For each input's number and track. Tracks of different inputs in one language are joined."""
    outputs: dict[tuple[int, SubtitleTrack], SubtitleTrack] = {}
    for number, clip in _played_inputs(job).items():
        free = list(dict.fromkeys(outputs.values()))
        for track in extractable(job.of_clip(clip) if job.clips else job):
            if same := next((each for each in free if _kind(each) == _kind(track)), None):
                free.remove(same)
            # The index only has to differ from those of the earlier inputs' tracks.
            new = replace(track, index=-len(outputs) - 1) if number else track
            outputs[number, track] = same or new
    return outputs


def _kind(track: SubtitleTrack) -> tuple[str | None, bool]:
    return language_tag(track.language), track.forced


def _caption_track(job: JobPlan) -> SubtitleTrack | None:
    video = job.source.video
    if not (video and video.track.captions):
        return None
    return SubtitleTrack(index=video.track.index, codec="eia_608", title="Closed captions")


def _text_tracks(job: JobPlan) -> list[SubtitleTrack]:
    return [each for each in job.source.subtitles if each.codec in _TEXT_CODECS and each.decodable]


async def _read_tracks(
    task: TranscodeTask, original: StoredFile
) -> tuple[dict[SubtitleTrack, list[Cue]], list[str]]:
    targets = {track: _target(task, track.codec) for track in _text_tracks(task.job)}
    log = await _write_tracks(task, original, targets) if targets else None
    all_intact = log is not None and not log.shows_damage
    found, warnings = {}, []
    for track, target in targets.items():
        if not all_intact and len(targets) > 1:  # One bad track must not fail the others.
            log = await _write_tracks(task, original, {track: target})
        language = language_tag(track.language)
        track_cues = await run_sync(_read_cues, target, language) if log else None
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


async def _write_tracks(
    task: TranscodeTask, file: StoredFile, targets: dict[SubtitleTrack, _Target]
) -> Log | None:
    # Without `ignore`, a decoder drops each cue that is not UTF-8.
    options = ("-copyts", "-vn", "-an", "-sub_charenc_mode", "ignore")
    # A remuxed copy has no subtitle tracks.
    original = dataclasses.replace(task.input, location=await task.context.locate(file))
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

    So they are first copied into a 16x16 video with a safe name. They are timed from the start of
    the source.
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
    return await run_sync(_read_cues, target, None) or []


def _read_cues(target: _Target, language: str | None) -> list[Cue] | None:
    require(target.path.exists(), "the subtitles were not written")
    try:
        return cues.read(target.path.read_bytes(), target.muxer, language)
    except (pysubs2.exceptions.Pysubs2Error, ValueError):
        return None
