"""Turns a track's frames into an output's: their window, size, colour and orientation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import replace as replace_output
from fractions import Fraction

from msgspec.structs import replace

from transcoder.media import geometry
from transcoder.media.colour import SCALER_MATRICES, is_rgb, output_colour, source_colour
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.filters import gamut, retiming
from transcoder.media.geometry import Scaling
from transcoder.media.mp4 import spatial
from transcoder.media.probe import display
from transcoder.media.streams import Colour, Region, Shape, Size, VideoTrack
from transcoder.media.timeline import FrameGrid

TONEMAP_LUT = "tones.cube"  # Expected in the working directory when HDR is mapped.
# A sharp cubic for luma, and bilinear for chroma. It has the luma PSNR of Lanczos at half the cost.
SCALER = "flags=bicublin:param0=0:param1=1"
# JPEG has no colour tags: every viewer takes it for full-range BT.601.
TO_JPEG = "scale=out_color_matrix=bt601:out_range=pc,format=yuvj420p"

_ASPECT_TOLERANCE = 0.03  # Closer aspect ratios are stretched to match, not letterboxed.
_ORIENTATION_FILTERS = {
    (0, True): "hflip",
    (90, False): "transpose=clock",
    (90, True): "transpose=clock_flip",
    (180, False): "hflip,vflip",
    (180, True): "vflip",
    (270, False): "transpose=cclock",
    (270, True): "transpose=cclock_flip",
}


@dataclass(frozen=True, kw_only=True)
class FilterOutput:
    label: str
    grid: FrameGrid
    size: Size
    fit: Scaling = "contain"  # For a picture of another shape than `size`.
    keep_hdr: bool = False
    captions: bool = False  # Its frames keep their CEA-608 data.
    watermarked: bool = True  # If the job has a watermark.
    subtitles: str | None = None  # The name of the text track to draw into it.
    every: int = 1  # Only frames whose number on the grid is a multiple of this.
    last_filter: str = "null"
    colour: Colour | None = None  # For a clip, the timeline's. Otherwise it follows the track's.
    lut: str = TONEMAP_LUT  # The file that converts to it, if the scaler cannot.


def convert(
    track: VideoTrack,
    out: FilterOutput,
    origin: float,
    frames: range,
    accelerator: Accelerator | None = None,
) -> str:
    """Filters for `frames` of the output's grid, whose time 0 is `origin` in the track."""
    window, picture = geometry.place(track, out.size, out.fit)
    if window and (track.other_shapes or track.display_formats):
        # `crop` cannot follow a change of size, so the whole picture is made steady first.
        whole = geometry.fit(geometry.displayed(track), Size(1 << 16, 1 << 16))
        steady = VideoTrack(
            index=track.index,
            codec=track.codec,
            shape=Shape(whole),
            colour=out.colour or output_colour(track, out.keep_hdr),
            region=track.region,
        )
        first = convert(
            replace(track, region=None), replace_output(out, size=whole, fit="fill"), origin, frames
        )
        return f"{first},{convert(steady, out, origin, frames)}"
    fitted = replace_output(out, size=picture)
    if track.display_formats:
        filters = _convert_views(track, fitted, origin, frames)
    else:
        filters = ",".join(_convert(track, fitted, accelerator, window=window))
    bars = f",pad={out.size.width}:{out.size.height}:-1:-1" if picture != out.size else ""
    return filters + bars


def orientation_filter(track: VideoTrack) -> str | None:
    return _ORIENTATION_FILTERS.get((track.rotation, track.mirrored))


def _convert_views(track: VideoTrack, out: FilterOutput, origin: float, frames: range) -> str:
    """One branch per aspect ratio and orientation in `frames`, overlaid while it applies."""
    rate, enabled = out.grid.rate.exact, dict[tuple[Fraction, int, bool], list[str]]()
    for entry, *span in display.ranges(track.display_formats):
        first, stop = (min(max((time - origin) * rate, -1), out.grid.frames + 1) for time in span)
        if first <= frames.stop and stop >= frames.start:
            aspect = entry.shape.size.width * entry.shape.sar.exact / entry.shape.size.height
            start, end = ((math.floor(frame + 0.5) - 0.5) / rate for frame in (first, stop))
            term = f"between(t,{start:.6f},{end:.6f})"
            enabled.setdefault((aspect, entry.rotation, entry.mirrored), []).append(term)
    labels = [f"{out.label}_view{n}" for n in range(len(enabled))]
    chains = [f"split={len(labels)}" + "".join(f"[{label}]" for label in labels)]
    for at, ((aspect, rotation, mirrored), terms) in enumerate(enabled.items()):
        turned = replace(track, rotation=rotation, mirrored=mirrored)
        chain = f"[{labels[at]}]{','.join(_convert(turned, out, None, aspect))}"
        if at:
            pixels = "yuv420p10" if out.keep_hdr else "yuv420"
            chain += f"[{labels[at]}_top];[{labels[at - 1]}_done][{labels[at]}_top]"
            chain += f"overlay=format={pixels}:enable='{retiming.sum_of(terms)}'"
        chains.append(f"{chain}[{labels[at]}_done]")
    return ";".join([*chains, f"[{labels[-1]}_done]format={_pixel_format(out)}"])


def _pixel_format(out: FilterOutput) -> str:
    return "yuv420p10le" if out.keep_hdr else "yuv420p"


def _convert(
    track: VideoTrack,
    out: FilterOutput,
    accelerator: Accelerator | None,
    aspect: Fraction | None = None,
    window: Region | None = None,
) -> Iterator[str]:
    """`aspect` is the display aspect ratio before rotation, if the frames do not carry it."""
    source, target = source_colour(track), out.colour or output_colour(track, out.keep_hdr)
    size = out.size.turned if track.rotation % 180 else out.size
    tone_mapped = gamut.differs(track, target)
    pixels = _pixel_format(out)
    read = f"in_color_matrix={SCALER_MATRICES[source.matrix or '']}"
    read += f":in_range={'pc' if source.full_range else 'tv'}"
    write = f"out_color_matrix={SCALER_MATRICES[target.matrix or '']}:out_range=tv"

    if accelerator:
        yield accelerator.download(track.shape.size if window else size, track.pixel_format)
    if window:  # Before scaling, which then has fewer pixels to read.
        yield fixed_size(track, "interl=0")
        yield f"crop={window.width}:{window.height}:{window.x}:{window.y}:exact=1"
    elif not accelerator and _needs_even_crop(track, size):
        yield fixed_size(track, "interl=0")
        yield f"crop={size.width}:{size.height}:0:0"  # Scaling by one pixel would blur it all.
    sides = f"{size.width}:{size.height}"
    padded = any(_dar_differs(track, other.size, other.sar.exact) for other in track.other_shapes)
    if aspect:
        padded = abs(aspect * size.height / size.width - 1) > _ASPECT_TOLERANCE
    if padded:
        dar = f"({aspect})" if aspect else "dar"
        sides = f"w='max(2,2*round(min({size.width},{size.height}*{dar})/2))'"
        sides += f":h='max(2,2*round(min({size.height},{size.width}/{dar})/2))':eval=frame"

    through_rgb = tone_mapped or track.alpha
    if through_rgb:
        yield f"scale={sides}:{SCALER}" + ("" if is_rgb(track) else f":{read}")
        yield "format=" + ("gbrap" if track.alpha else "gbrp10le")
    else:
        yield f"scale={sides}:{SCALER}:{write}" + ("" if is_rgb(track) else f":{read}")
        yield f"format={pixels}"
    if padded:
        yield f"pad={size.width}:{size.height}:-1:-1:eval=frame"
    if track.alpha:  # Over black, which is what a player shows around the video.
        yield "premultiply=inplace=1"
    if tone_mapped:  # After scaling: it is the slowest filter per pixel.
        yield f"lut3d={out.lut}"
    if through_rgb:
        yield f"scale={write},format={pixels}"
    if turn := orientation_filter(track):
        yield turn  # After scaling too, with fewer pixels to move.
    if swap := spatial.swap_filter(track):
        yield swap
    yield f"setsar=1,{setparams(target)}:field_mode=prog"


def _needs_even_crop(track: VideoTrack, size: Size) -> bool:
    stored = track.shape.size
    evened = stored != size == Size(stored.width // 2 * 2, stored.height // 2 * 2)
    return evened and not (track.other_shapes or track.display_formats) and track.crop == Size(0, 0)


def fixed_size(track: VideoTrack, options: str) -> str:
    """Scales to the track's size, for a following filter that cannot handle a size change."""
    size = track.shape.size
    return f"scale={size.width - track.crop.width}:{size.height - track.crop.height}:{options}"


def _dar_differs(track: VideoTrack, size: Size, pixel: Fraction) -> bool:
    own = track.shape.size.width * track.shape.sar.exact / track.shape.size.height
    return abs(size.width * pixel / size.height / own - 1) > _ASPECT_TOLERANCE


def setparams(colour: Colour, matrix: bool = True) -> str:
    tags = f"setparams=color_primaries={colour.primaries}:color_trc={colour.transfer}"
    if matrix:
        tags += f":colorspace={colour.matrix}:range={'pc' if colour.full_range else 'tv'}"
    return tags
