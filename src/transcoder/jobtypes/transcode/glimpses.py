"""Posters and previews: a few frames each, read straight from the source."""

import statistics
from pathlib import Path

import anyio

from transcoder.domain.work import Part
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.frames import cut_of, diagnosed, render
from transcoder.jobtypes.transcode.outputs import ImageOutput
from transcoder.jobtypes.transcode.recipe import Glimpse, Recipe, Still
from transcoder.media.codecs import video as encoders
from transcoder.media.codecs.video import VideoEncoding
from transcoder.media.colour import delivered
from transcoder.media.filters.video import FilterOutput
from transcoder.media.mp4 import boxes
from transcoder.media.streams import Size
from transcoder.media.timeline import FrameGrid
from transcoder.media.verify.checks import ExpectedVideo, check_image, check_media, require

# JPEG has no colour tags: every viewer takes it for full-range BT.601.
TO_JPEG = "scale=out_color_matrix=bt601:out_range=pc,format=yuvj420p"

_CONTENT_TYPES = {"mp4": "video/mp4"} | {f: f"image/{f}" for f in ("jpeg", "png", "webp", "gif")}
_ONE_IMAGE = ("-f", "image2", "-update", "1")
_TRIED_FIRST = (0.2, 0.5, 0.75, 0.05)  # Shares of the length. The first that is good is taken.
_SAMPLE = Size(32, 32)
_SEARCHED = 600  # Frames looked at when all of those are black or blank.
_GOOD_ENOUGH = 20


async def make_glimpse(bench: Bench, recipe: Recipe, at: int) -> Part:
    glimpse = recipe.glimpses[at]
    name = f"{glimpse.name}.{'jpg' if glimpse.format == 'jpeg' else glimpse.format}"
    path = bench.path(Path(name).suffix)
    if glimpse.first is None:
        first, transparent = await _draw_representative(bench, recipe, glimpse, path)
    else:
        first = glimpse.first
        _, transparent = await _draw(bench, recipe, glimpse, first, path)
    if glimpse.format == "mp4":
        clip = anyio.Path(path)
        require(await clip.exists(), "no file was written")
        await clip.write_bytes(boxes.without_rotation(await clip.read_bytes()))
        grid = FrameGrid(glimpse.grid.rate, glimpse.frames)
        video = ExpectedVideo(codec="h264", size=glimpse.size, grid=grid)
        checks = await check_media(bench.runner, path, video, None)
    else:
        checks = await check_image(bench.runner, path, glimpse.size, glimpse.frames)
    file, size = await bench.publish(path, name, _CONTENT_TYPES[glimpse.format])
    seconds = round(float(glimpse.grid.time(glimpse.frames)), 3)
    output = ImageOutput(
        name=glimpse.name,
        kind=glimpse.kind,
        path=name,
        bytes=size,
        content_type=file.content_type,
        checks=checks,
        width=glimpse.size.width,
        height=glimpse.size.height,
        at=round(float(glimpse.grid.time(first)), 3),
        duration_seconds=seconds if glimpse.kind == "preview" else None,
    )
    return Part(Still(output, transparent), [file])


async def _draw_representative(
    bench: Bench, recipe: Recipe, glimpse: Glimpse, path: Path
) -> tuple[int, bool]:
    grid = glimpse.grid
    for first in dict.fromkeys(int(share * grid.frames) for share in _TRIED_FIRST):
        score, transparent = await _draw(bench, recipe, glimpse, first, path)
        if score >= _GOOD_ENOUGH:
            return first, transparent
    samples, every = bench.path(".gray"), max(1, grid.frames // _SEARCHED)
    cut = await cut_of(bench, recipe, grid.time(0), grid.time(grid.frames))
    async with diagnosed(bench, recipe, cut):
        await render(
            bench, recipe, cut, [_sample(grid, samples, every)], threads=bench.context.threads()
        )
        scores = await _scores(samples)
    first = every * scores.index(max(scores))
    _, transparent = await _draw(bench, recipe, glimpse, first, path)
    return first, transparent


async def _draw(
    bench: Bench, recipe: Recipe, glimpse: Glimpse, first: int, path: Path
) -> tuple[float, bool]:
    """Write the glimpse from frame `first` on. Returns its score, and whether it had alpha."""
    grid, samples, threads = glimpse.grid, bench.path(".gray"), bench.context.threads()
    then, arguments = _encoder(recipe, glimpse, threads)
    tap = FilterOutput(label="glimpse", grid=grid, size=glimpse.size, then=then)
    cut = await cut_of(bench, recipe, grid.time(first), grid.time(first + glimpse.frames))
    async with diagnosed(bench, recipe, cut):
        _, account = await render(
            bench,
            recipe,
            cut,
            [(tap, [*arguments, str(path)]), _sample(grid, samples)],
            threads=threads,
        )
        scores = await _scores(samples)
        require(len(scores) == glimpse.frames, f"it has {len(scores)} of {glimpse.frames} frames")
    return scores[0], account.transparent


def _sample(grid: FrameGrid, path: Path, every: int = 1) -> tuple[FilterOutput, list[str]]:
    tap = FilterOutput(label="sample", grid=grid, size=_SAMPLE, every=every, then="format=gray")
    return tap, ["-f", "rawvideo", str(path)]


async def _scores(path: Path) -> list[float]:
    """Each frame's contrast, marked down if it is dark. Black, white and fades score low."""
    file = anyio.Path(path)
    pixels = await file.read_bytes() if await file.exists() else b""
    require(pixels and len(pixels) % _SAMPLE.area == 0, "no frame was decoded")
    scores = []
    for at in range(0, len(pixels), _SAMPLE.area):
        frame = sorted(pixels[at : at + _SAMPLE.area])
        mean, edge = statistics.fmean(frame), _SAMPLE.area // 20
        scores.append((frame[-edge] - frame[edge]) / 3 * min(mean / 50, 1) + min(mean, 50) / 50)
    return scores


def _encoder(recipe: Recipe, glimpse: Glimpse, threads: int) -> tuple[str, list[str]]:
    """The last filters, and the output's arguments."""
    restart = "setpts=PTS-STARTPTS"
    match glimpse.kind, glimpse.format:
        case _, "jpeg":
            return TO_JPEG, ["-c:v", "mjpeg", "-q:v", "3", *_ONE_IMAGE]
        case _, "png":
            return "format=rgb24", ["-c:v", "png", "-pred", "mixed", *_ONE_IMAGE]
        case "poster", _:  # From RGB, since libwebp would take any YUV for BT.601.
            return "format=bgra", ["-c:v", "libwebp", "-quality", "82", *_ONE_IMAGE]
        case _, "webp":
            return f"{restart},format=bgra", [
                "-c:v",
                "libwebp_anim",
                "-quality",
                "65",
                "-loop",
                "0",
            ]
        case _, "gif":
            palette = "split[all][some];[some]palettegen[colours];[all][colours]paletteuse=bayer"
            return f"{restart},format=rgb24,{palette}", ["-loop", "0"]
    assert recipe.source.video is not None
    track, rate = recipe.source.video.track, glimpse.grid.rate
    encoding = VideoEncoding(codec="h264", encoder="libx264", keyframe_interval=glimpse.frames)
    return f"{restart},fps={rate}:eof_action=pass,trim=end_frame={glimpse.frames}", [
        *encoders.arguments(
            encoding, glimpse.size, rate, delivered(track), track.hdr_metadata, threads
        ),
        *("-movflags", "+faststart"),
    ]
