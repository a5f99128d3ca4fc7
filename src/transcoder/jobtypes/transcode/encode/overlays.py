"""Adds the watermark and burnt-in subtitles to the end of each output's filters.

They come after scaling and tone mapping, so they are sharp on every rung and keep their colours.
No text of a user's is in the filters, only the names of files that are written here.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from anyio.to_thread import run_sync
from cachetools import TTLCache

from transcoder.domain.additions import output_name
from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.colour import output_colour
from transcoder.media.errors import BadImage
from transcoder.media.ffmpeg.run import Runner
from transcoder.media.filters import graphics
from transcoder.media.filters.conversion import FilterOutput
from transcoder.media.filters.watermark import overlay_filter
from transcoder.media.streams import Colour, Size
from transcoder.media.text import ass, fonts, webvtt
from transcoder.plugin import Context

if TYPE_CHECKING:
    from PIL.Image import Image

T = TypeVar("T")

# By storage key. Starting the decoder for each segment would keep a viewer waiting.
_watermarks: "TTLCache[str, Image]" = TTLCache(
    32 << 20, ttl=600, getsizeof=lambda image: 4 * image.width * image.height
)


async def read_watermark(context: Context[Any], runner: Runner, max_pixels: int) -> "Image":
    from transcoder.media.images.read import read_rgba  # Pillow is loaded on first use.

    file = context.inputs[context.payload.watermark.input].file
    if (image := _watermarks.get(file.key)) is not None:
        return image
    try:
        image = await read_rgba(runner, await context.fetch(file), max_pixels)
    except BadImage as fault:
        raise JobFailed("invalid_watermark", f"`watermark.input` {fault}.") from None
    with suppress(ValueError):  # It is larger than the cache.
        _watermarks[file.key] = image
    return image


async def with_overlays(
    task: TranscodeTask, outputs: Sequence[tuple[FilterOutput, T]]
) -> list[tuple[FilterOutput, T]]:
    context, watermark, drawn = task.context, task.context.payload.watermark, []
    assert task.job.source.video is not None
    image = watermark and await read_watermark(context, task.runner, task.input.max_pixels)
    for out, arguments in outputs:
        colour, filters = output_colour(task.job.source.video.track, out.keep_hdr), []
        if watermark and image and out.watermarked:
            place = watermark.placement
            filters.append(
                await run_sync(overlay_filter, image, place, out, colour, context.scratch)
            )
        if out.subtitles and (text := await _webvtt(task, out.subtitles)):
            try:
                extra = Path(task.settings.fonts_dir) if task.settings.fonts_dir else None
                filters.append(
                    await run_sync(_ass_filter, text, out.size, colour, task.path(""), extra)
                )
            except fonts.MissingGlyphs as missing:
                raise JobFailed(
                    "missing_font",
                    f"`burnSubtitles` cannot draw {out.subtitles}: no font has {missing}. The "
                    "operator can add fonts with TRANSCODER_FONTS_DIR.",
                ) from None
        drawn.append((replace(out, last_filter=",".join([*filters, out.last_filter])), arguments))
    return drawn


async def _webvtt(task: TranscodeTask, name: str) -> str | None:
    """`name` is that of an output, for its first track, or of one of its entries."""
    stem, made = name.partition(".")[0], task.context.results("package", dict[str, Any])
    if stem not in task.job.kinds and (parent := task.context.parent):
        path = next(
            (e["path"] for e in parent.outputs if name in (e["name"], output_name(e))), None
        )
        if path is None:
            raise JobFailed("no_subtitles", f"`burnSubtitles` names {name}, which the job lacks.")
        return await anyio.Path(await task.context.fetch(path)).read_text("utf-8")
    if stem not in task.job.kinds:  # A preset left it out, with a warning.
        return None
    output = next(each for each in made if each["name"] == stem)
    for entry in output["packaged"]["entries"]:
        if name in (stem, entry["name"]):
            return await anyio.Path(await task.context.fetch(entry["path"])).read_text("utf-8")
    if task.job.kinds[stem] == "transcript":  # It has warned that nobody speaks.
        return None
    raise JobFailed(
        "no_subtitles", f"`burnSubtitles` names {name}, and the file has no such track."
    )


def _ass_filter(text: str, size: Size, colour: Colour, stem: Path, extra: Path | None) -> str:
    cues = list(webvtt.read(text))
    chosen = fonts.choose("".join(map(ass.plain_text, cues)), extra)
    fonts.install(chosen.values(), stem)
    white, _, _ = graphics.mapped((1, 1, 1), colour)
    stem.with_suffix(".ass").write_text(ass.script(cues, size, chosen, white), encoding="utf-8")
    return f"ass=f={stem.name}.ass:fontsdir={stem.name}:shaping=complex"
