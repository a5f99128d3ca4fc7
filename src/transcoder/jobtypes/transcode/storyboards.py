"""Tiles the chunks' thumbnails into sheets, and writes the WebVTT that points into them."""

import math
from collections.abc import Sequence
from itertools import product

from transcoder.domain.work import Publication, StoredFile
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.glimpses import TO_JPEG
from transcoder.jobtypes.transcode.outputs import SpritesOutput
from transcoder.jobtypes.transcode.recipe import Recipe, Storyboard
from transcoder.media.streams import Size
from transcoder.media.text import webvtt
from transcoder.media.verify.checks import check_image, require


async def assemble_storyboard(
    bench: Bench,
    recipe: Recipe,
    board: Storyboard,
    thumbnails: Sequence[StoredFile],
    files: list[Publication],
) -> SpritesOutput:
    grid, size = recipe.timeline.grid, board.size
    count = math.ceil(grid.frames / board.every)
    require(sum(f.bytes for f in thumbnails) == count * size.area * 3, "thumbnails are missing")
    columns = min(board.columns, count)
    rows = min(board.rows, math.ceil(count / columns))
    names = [f"sheet-{n + 1}.jpg" for n in range(math.ceil(count / (columns * rows)))]

    raw = await bench.join(b"", thumbnails, ".rgb")
    await bench.runner.ffmpeg(
        [
            *("-f", "rawvideo", "-pixel_format", "rgb24", "-video_size", str(size), "-i", str(raw)),
            *("-vf", f"tile={columns}x{rows},{TO_JPEG}", "-fps_mode", "passthrough"),
            *("-q:v", "5", f"{raw.stem}-%d.jpg"),
        ]
    )
    sheets = [raw.with_name(f"{raw.stem}-{n + 1}.jpg") for n in range(len(names))]
    for sheet in dict.fromkeys((sheets[0], sheets[-1])):
        checks = await check_image(
            bench.runner, sheet, Size(size.width * columns, size.height * rows)
        )
    sheet_bytes = 0
    for sheet, name in zip(sheets, names, strict=True):
        file, length = await bench.publish(sheet, f"{board.name}/{name}", "image/jpeg")
        files.append(file)
        sheet_bytes += length

    times = [*(float(grid.time(n * board.every)) for n in range(count)), recipe.timeline.seconds]
    places = product(names, range(rows), range(columns))
    cues = (
        webvtt.Cue(
            times[n],
            times[n + 1],
            f"{name}#xywh={column * size.width},{row * size.height},{size.width},{size.height}",
        )
        for n, (name, row, column) in zip(range(count), places, strict=False)
    )
    path = f"{board.name}/storyboard.vtt"
    file, length = await bench.publish_data(webvtt.write(cues).encode(), path, webvtt.CONTENT_TYPE)
    files.append(file)
    return SpritesOutput(
        name=board.name,
        kind="sprites",
        path=path,
        bytes=length,
        total_bytes=length + sheet_bytes,
        content_type=file.content_type,
        checks=("frames", *checks),
        width=size.width,
        height=size.height,
        interval=round(float(grid.time(board.every)), 3),
        thumbnails=count,
        sheets=tuple(f"{board.name}/{name}" for name in names),
    )
