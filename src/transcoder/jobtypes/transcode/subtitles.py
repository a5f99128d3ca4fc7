"""Turns the embedded text tracks into WebVTT."""

from pathlib import Path

from anyio.to_thread import run_sync
from msgspec import Struct

from transcoder.domain.work import Part
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.outputs import SubtitlesOutput
from transcoder.jobtypes.transcode.recipe import Recipe
from transcoder.media import webvtt
from transcoder.media.checks import require
from transcoder.media.languages import language_tag
from transcoder.media.process import RunFailed, patience_for
from transcoder.media.source import SubtitleTrack
from transcoder.media.timeline import Timeline


class Captions(Struct, frozen=True):
    outputs: tuple[SubtitlesOutput, ...] = ()
    warnings: tuple[str, ...] = ()


async def extract_subtitles(bench: Bench, recipe: Recipe, params: None = None) -> Part:
    tracks = recipe.source.subtitles
    paths = {track: bench.path(".vtt") for track in tracks}
    warnings = []
    if not await _convert(bench, recipe, paths):
        for track in tracks:  # One bad track must not cost the others, or the video.
            if len(tracks) == 1 or not await _convert(bench, recipe, {track: paths[track]}):
                warnings.append(f"Subtitle track {track.index} was left out: it cannot be read.")
                del paths[track]
    outputs, files = [], []
    for number, (track, path) in enumerate(paths.items(), 1):
        text, cues = await run_sync(_retimed, path, recipe.timeline)
        language = language_tag(track.language)
        name = f"{recipe.subtitles}/{number}.{language or 'und'}.vtt"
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
                cues=cues,
                language=language,
                title=track.title and "".join(filter(str.isprintable, track.title)),
                forced=track.forced,
            )
        )
    return Part(Captions(tuple(outputs), tuple(warnings)), files)


async def _convert(bench: Bench, recipe: Recipe, paths: dict[SubtitleTrack, Path]) -> bool:
    arguments = bench.source.input("-copyts", "-vn", "-an", *bench.source.pixel_guard)
    for track, path in paths.items():
        arguments += ["-map", f"0:{track.index}", "-c:s", "webvtt", "-f", "webvtt", str(path)]
    try:
        await bench.runner.ffmpeg(arguments, patience=patience_for(recipe.source.bytes))
    except RunFailed:
        return False
    return True


def _retimed(path: Path, timeline: Timeline) -> tuple[str, int]:
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    require(text.startswith("WEBVTT"), "the subtitles were not written")
    cues = list(webvtt.within(webvtt.read(text), timeline.origin, timeline.seconds))
    return webvtt.write(cues), len(cues)
