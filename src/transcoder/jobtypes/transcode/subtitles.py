"""Turns the embedded text tracks, and closed captions inside the video, into WebVTT."""

from dataclasses import dataclass
from pathlib import Path

import pysubs2
from anyio.to_thread import run_sync
from msgspec import Struct

from transcoder.domain.work import Part
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.outputs import SubtitlesOutput
from transcoder.jobtypes.transcode.recipe import Recipe
from transcoder.media.ffmpeg.log import Log
from transcoder.media.ffmpeg.run import RunFailed, timeout_factor_for
from transcoder.media.filters import retiming
from transcoder.media.filters.video import clock_options, decoder_options
from transcoder.media.streams import SubtitleTrack, VideoStream
from transcoder.media.text import cues, webvtt
from transcoder.media.text.languages import language_tag
from transcoder.media.text.webvtt import Cue
from transcoder.media.verify.checks import require

# These are copied, since FFmpeg's decoders drop text that is not UTF-8 or that looks like a tag.
_MUXERS = {"subrip": "srt", "text": "srt", "ass": "ass", "webvtt": "webvtt"}
_LONGEST_ASS = 10 * 3600  # The format has one digit for the hour.


class Captions(Struct, frozen=True):
    outputs: tuple[SubtitlesOutput, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Target:
    path: Path
    muxer: str
    encoder: str


async def extract_subtitles(bench: Bench, recipe: Recipe, params: None = None) -> Part:
    found, warnings = await _read_tracks(bench, recipe)
    video = recipe.source.video
    if video and video.track.captions and (shown := await _closed_captions(bench, recipe, video)):
        found[SubtitleTrack(index=video.track.index, codec="eia_608", title="Closed captions")] = (
            shown
        )
    outputs, files = [], []
    for number, (track, shown) in enumerate(found.items(), 1):
        language = language_tag(track.language)
        name = f"{recipe.subtitles}/{number}.{language or 'und'}.vtt"
        text = await run_sync(webvtt.write, shown)
        file, size = await bench.publish_data(text.encode(), name, webvtt.CONTENT_TYPE)
        files.append(file)
        outputs.append(
            SubtitlesOutput(
                name=f"{recipe.subtitles}.{number}",
                kind="subtitles",
                path=name,
                bytes=size,
                content_type=file.content_type,
                checks=("cues",),
                cues=len(shown),
                language=language,
                title=track.title and "".join(filter(str.isprintable, track.title)),
                forced=track.forced,
            )
        )
    return Part(Captions(tuple(outputs), tuple(warnings)), files)


async def _read_tracks(
    bench: Bench, recipe: Recipe
) -> tuple[dict[SubtitleTrack, list[Cue]], list[str]]:
    targets = {track: _target(bench, recipe, track.codec) for track in recipe.source.subtitles}
    log = await _write_tracks(bench, recipe, targets) if targets else None
    are_whole = log is not None and not log.shows_damage
    found, warnings = {}, []
    for track, target in targets.items():
        if not are_whole and len(targets) > 1:  # One bad track must not cost the others.
            log = await _write_tracks(bench, recipe, {track: target})
        origin, language = recipe.timeline.origin, language_tag(track.language)
        seconds = recipe.timeline.seconds
        shown = await run_sync(_read_cues, target, language, origin, seconds) if log else None
        if log is None or shown is None:
            warnings.append(f"Subtitle track {track.index} was left out: it cannot be read.")
            continue
        if log.lost_packets:
            warnings.append(f"Some cues of subtitle track {track.index} cannot be read.")
        found[track] = shown
    return found, warnings


def _target(bench: Bench, recipe: Recipe, codec: str) -> _Target:
    muxer = "ass" if codec == "eia_608" else _MUXERS.get(codec, "srt")
    if muxer == "ass" and recipe.source.span.end >= _LONGEST_ASS:
        return _Target(bench.path(""), "srt", "srt")
    return _Target(bench.path(""), muxer, "copy" if codec in _MUXERS else muxer)


async def _write_tracks(
    bench: Bench, recipe: Recipe, targets: dict[SubtitleTrack, _Target]
) -> Log | None:
    # Without `ignore`, a decoder drops each cue that is not UTF-8.
    options = ("-copyts", "-vn", "-an", "-sub_charenc_mode", "ignore")
    arguments = bench.source.input(*options, *bench.source.pixel_guard)
    for track, target in targets.items():
        arguments += ["-map", f"0:{track.index}", "-c:s", target.encoder]
        arguments += ["-f", target.muxer, str(target.path)]
    try:
        return await bench.runner.ffmpeg(
            arguments, timeout_factor=timeout_factor_for(recipe.source.bytes)
        )
    except RunFailed:
        return None


async def _closed_captions(bench: Bench, recipe: Recipe, video: VideoStream) -> list[Cue]:
    """FFmpeg offers them only through its `movie` filter, which takes the file's name as syntax.

    So they are first carried into a video of tiny frames, whose name is ours.
    """
    tiny, start = bench.path(".mkv"), recipe.source.span.start
    filters = [*retiming.video_filters(video, start), "scale=16:16:flags=neighbor,format=yuv420p"]
    await bench.runner.ffmpeg(
        [
            *bench.source.input(
                *(
                    *clock_options(start),
                    *decoder_options(video.track, bench.capabilities.decoders),
                ),
                *("-skip_loop_filter", "all", "-skip_idct", "all", *bench.source.pixel_guard),
            ),
            *("-map", f"0:{video.track.index}", "-vf", ",".join(filters)),
            *("-fps_mode", "passthrough", "-enc_time_base", "1/1000"),
            *("-c:v", "libx264", "-preset", "ultrafast", "-a53cc", "1", str(tiny)),
        ]
    )
    target = _target(bench, recipe, "eia_608")
    await bench.runner.ffmpeg(
        [
            *("-copyts", "-f", "lavfi", "-i", f"movie={tiny.name}[out0+subcc]", "-map", "0:s"),
            *("-c:s", target.encoder, "-f", target.muxer, str(target.path)),
        ],
        timeout_factor=1 + recipe.source.span.end / 3600 - start / 3600,
    )
    origin = recipe.timeline.origin - start
    return await run_sync(_read_cues, target, None, origin, recipe.timeline.seconds) or []


def _read_cues(
    target: _Target, language: str | None, origin: float, seconds: float
) -> list[Cue] | None:
    require(target.path.exists(), "the subtitles were not written")
    try:
        found = cues.read(target.path.read_bytes(), target.muxer, language)
    except (pysubs2.exceptions.Pysubs2Error, ValueError):
        return None
    return list(webvtt.within(found, origin, seconds))
