"""Builds the filter graph that feeds all of a task's video outputs from one decode."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from msgspec.structs import replace

from transcoder.media.colour import SCALER_MATRICES, is_rgb, output_colour, source_colour
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.filters import retiming
from transcoder.media.mp4 import spatial
from transcoder.media.probe import display
from transcoder.media.streams import Colour, Size, TimeRange, VideoStream, VideoTrack
from transcoder.media.timeline import MAX_PAD_SECONDS, FrameGrid
from transcoder.media.verify import accounting

TONEMAP_LUT = "tones.cube"  # Expected in the working directory when HDR is mapped.
SCALER = "flags=lanczos"  # Sharper than the default, and as fast.
# JPEG has no colour tags: every viewer takes it for full-range BT.601.
TO_JPEG = "scale=out_color_matrix=bt601:out_range=pc,format=yuvj420p"

_HIGH_BITS_PER_PIXEL = 0.1
_ASPECT_TOLERANCE = 0.03  # Closer aspect ratios are stretched to match, not letterboxed.
_EPSILON_SECONDS = 3e-6  # Far less than one tick of a track's clock.
_ORIENTATION_FILTERS = {
    (0, True): "hflip",
    (90, False): "transpose=clock",
    (90, True): "transpose=clock_flip",
    (180, False): "hflip,vflip",
    (180, True): "vflip",
    (270, False): "transpose=cclock",
    (270, True): "transpose=cclock_flip",
}
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# The filter removes one type of side data or all of them. Type 1 is closed captions.
_ALL_BUT_CAPTIONS = ",".join(f"sidedata=delete:type={kind}" for kind in range(40) if kind != 1)


@dataclass(frozen=True, kw_only=True)
class FilterOutput:
    label: str
    grid: FrameGrid
    size: Size
    keep_hdr: bool = False
    captions: bool = False  # Its frames keep their CEA-608 data.
    every: int = 1  # Only frames whose number on the grid is a multiple of this.
    last_filter: str = "null"


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """A time range of the output, and the seek position in the source that reaches it."""

    video: VideoStream
    origin: float
    start: Fraction
    end: Fraction
    seek: float | None = None
    has_outliers: bool = False
    is_last: bool = False
    reads_to_end: bool = False  # Also decode and count the source's frames after `end`.

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.is_last

    @property
    def kept(self) -> TimeRange:
        """Frames outside these times of the output are dropped as outliers."""
        span = self.video.span
        if not self.has_outliers:
            return TimeRange(-math.inf, math.inf)
        return TimeRange(span.start - self.origin - 1, span.end - self.origin + 1)

    def frames(self, grid: FrameGrid) -> range:
        return range(grid.index(self.start), grid.index(self.end))


def clock_options(origin: float, seek: float | None = None) -> list[str]:
    """Input options that put timestamps on the output's timeline, with or without a seek."""
    # If the offset equals an MPEG-TS's start time, FFmpeg 5.1 uses the mapped streams' instead.
    options = ["-copyts", "-itsoffset", f"{_EPSILON_SECONDS - origin:.6f}"]
    if seek is not None:
        options += ["-seek_timestamp", "1", "-noaccurate_seek", "-ss", f"{seek:.6f}"]
    return options


def decoder_options(track: VideoTrack, decoders: frozenset[str]) -> list[str]:
    # Reinitialising the graph would reset `fps`. `scale` handles size changes by itself.
    options = ["-noautorotate", "-reinit_filter", "0"]
    if track.alpha and _ALPHA_DECODERS.get(track.codec) in decoders:
        options += ["-c:v", _ALPHA_DECODERS[track.codec]]  # The native decoder drops alpha.
    return options


def deblock_options(video: VideoStream, largest: Size) -> list[str]:
    """Skip deblocking of non-reference frames when a high-bit-rate source is scaled well down."""
    track, area = video.track, video.track.shape.size.area
    high_rate = track.bit_rate >= _HIGH_BITS_PER_PIXEL * area * float(video.timing.rate)
    invisible = track.codec == "h264" and high_rate and 2 * largest.area <= area
    return ["-skip_loop_filter", "noref"] if invisible else []


def graph(
    chunk: Chunk, outputs: Sequence[FilterOutput], accelerator: Accelerator | None = None
) -> str:
    """Convert once, at the largest size, and scale each smaller output from the previous one."""
    track = chunk.video.track
    groups: list[list[FilterOutput]] = []
    for out in sorted(outputs, key=lambda out: (out.every, -out.size.area)):
        for group in groups:
            if _can_feed(group[-1], out):
                group.append(out)
                break
        else:
            groups.append([out])
    branches = "".join(f"[g{n}]" for n in range(len(groups)))
    chains = [
        f"[0:{track.index}]{','.join([*_preprocess(chunk), f'split={len(groups)}'])}{branches}"
    ]
    for n, group in enumerate(groups):
        pad, captioned = f"[g{n}]", any(out.captions for out in group)
        for at, out in enumerate(group):
            filters = [] if at else [*_frame_rate_filters(chunk, out.grid)]
            if out.every > 1:
                filters.append(f"select='not(mod(pts,{out.every}))'")
            if at:
                filters.append(f"scale={out.size.width}:{out.size.height}:{SCALER},setsar=1")
            else:
                filters.append(_convert_branches(chunk, out, accelerator))
                # Side data would carry the source's rotation and HDR metadata into the new stream.
                filters.append(_ALL_BUT_CAPTIONS if captioned else "sidedata=delete")
            then = (
                f"sidedata=delete,{out.last_filter}"
                if captioned and not out.captions
                else out.last_filter
            )
            if out is group[-1]:
                chains.append(f"{pad}{','.join(filters)},{then}[{out.label}]")
            else:
                chains.append(f"{pad}{','.join(filters)},split[t{n}_{at}][s{n}_{at}]")
                chains.append(f"[t{n}_{at}]{then}[{out.label}]")
                pad = f"[s{n}_{at}]"
    return ";".join(chains)


def _can_feed(larger: FilterOutput, out: FilterOutput) -> bool:
    alike = (larger.grid, larger.keep_hdr) == (out.grid, out.keep_hdr)
    return alike and larger.every == 1 and larger.size.area >= out.size.area


def _preprocess(chunk: Chunk) -> Iterator[str]:
    track = chunk.video.track
    yield from retiming.video_filters(chunk.video, chunk.origin)
    yield accounting.LOG_FRAMES
    if chunk.has_outliers:
        yield f"select='between(t,{chunk.kept.start:.3f},{chunk.kept.end:.3f})'"
    if chunk.reads_to_end:  # A frame past the end would close the graph, and stop the decoder.
        yield f"select='lt(t,{float(chunk.end):.6f})'"
    if track.alpha:
        yield f"split[alpha][colour];[alpha]{accounting.LOG_TRANSPARENCY};[colour]null"
    yield _setparams(source_colour(track), matrix=not is_rgb(track))
    if track.telecined:
        yield _fixed_size(track, "interl=1")
        yield from _inverse_telecine(chunk)
    elif track.interlacing:  # Before scaling, which would blend the two fields.
        yield _fixed_size(track, "interl=1")
        flagged = track.interlacing == "flagged"
        yield f"bwdif=send_frame:{'auto:interlaced' if flagged else f'{track.interlacing}:all'}"


def _inverse_telecine(chunk: Chunk) -> Iterator[str]:
    """Cycles of five frames count from the video's start, so that all chunks drop the same ones."""
    video, offset = chunk.video, chunk.video.span.start - chunk.origin
    stored, film = video.stored_rate, video.timing.rate.exact
    cycle = max(0, math.floor((chunk.start - offset) * stored / 5) - 1)
    yield f"settb=AVTB,setpts=PTS{-offset:+.6f}/TB"
    yield f"fps={stored}:eof_action=pass:start_time={float(5 * cycle / stored):.6f}"
    # An edit in mid-cycle leaves a field with no match, and that frame is deinterlaced.
    yield f"fieldmatch={video.track.interlacing}:combmatch=full,bwdif=send_frame:auto:interlaced"
    yield f"decimate,settb={1 / film},setpts=N{4 * cycle + round(offset * film):+}"


def _frame_rate_filters(chunk: Chunk, grid: FrameGrid) -> Iterator[str]:
    frames, rate = chunk.frames(grid), grid.rate.exact
    # After a seek the start is not padded, so an overshoot shows as missing frames.
    earliest = min(0, math.floor((chunk.video.span.start - chunk.origin) * rate)) / rate
    start = f":start_time={float(earliest):.6f}" if chunk.seek is None else ""
    yield f"fps={grid.rate}:eof_action=pass{start}"
    last_frame = chunk.video.timing.last_frame - chunk.origin
    padding = math.ceil(frames.stop - (last_frame - MAX_PAD_SECONDS) * rate)
    if padding > 0:
        yield f"tpad=stop_mode=clone:stop={padding}"
    yield f"trim=start_pts={frames.start}:end_pts={frames.stop}"


def _convert_branches(chunk: Chunk, out: FilterOutput, accelerator: Accelerator | None) -> str:
    """One branch per aspect ratio and orientation in the chunk, overlaid while it applies."""
    track, rate = chunk.video.track, out.grid.rate.exact
    if not track.display_formats:
        return ",".join(_convert(track, out, accelerator))
    frames, enabled = chunk.frames(out.grid), dict[tuple[Fraction, int, bool], list[str]]()
    for entry, *span in display.ranges(track.display_formats):
        first, stop = (
            min(max((time - chunk.origin) * rate, -1), out.grid.frames + 1) for time in span
        )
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
) -> Iterator[str]:
    """`aspect` is the display aspect ratio before rotation, if the frames do not carry it."""
    source, target = source_colour(track), output_colour(track, out.keep_hdr)
    size = out.size.turned if track.rotation % 180 else out.size
    tone_mapped = bool(track.hdr) and not out.keep_hdr
    pixels = _pixel_format(out)
    read = f"in_color_matrix={SCALER_MATRICES[source.matrix or '']}"
    read += f":in_range={'pc' if source.full_range else 'tv'}"
    write = f"out_color_matrix={SCALER_MATRICES[target.matrix or '']}:out_range=tv"

    if accelerator:
        yield accelerator.download(size, track.pixel_format)
    elif _needs_even_crop(track, size):
        yield _fixed_size(track, "interl=0")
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
        yield f"lut3d={TONEMAP_LUT}"
    if through_rgb:
        yield f"scale={write},format={pixels}"
    if turn := _ORIENTATION_FILTERS.get((track.rotation, track.mirrored)):
        yield turn  # After scaling too, with fewer pixels to move.
    if swap := spatial.swap_filter(track):
        yield swap
    yield f"setsar=1,{_setparams(target)}:field_mode=prog"


def _needs_even_crop(track: VideoTrack, size: Size) -> bool:
    stored = track.shape.size
    evened = stored != size == Size(stored.width // 2 * 2, stored.height // 2 * 2)
    return evened and not (track.other_shapes or track.display_formats) and track.crop == Size(0, 0)


def _fixed_size(track: VideoTrack, options: str) -> str:
    """Scales to the track's size, for a following filter that cannot handle a size change."""
    size = track.shape.size
    return f"scale={size.width - track.crop.width}:{size.height - track.crop.height}:{options}"


def _dar_differs(track: VideoTrack, size: Size, pixel: Fraction) -> bool:
    own = track.shape.size.width * track.shape.sar.exact / track.shape.size.height
    return abs(size.width * pixel / size.height / own - 1) > _ASPECT_TOLERANCE


def _setparams(colour: Colour, matrix: bool = True) -> str:
    tags = f"setparams=color_primaries={colour.primaries}:color_trc={colour.transfer}"
    if matrix:
        tags += f":colorspace={colour.matrix}:range={'pc' if colour.full_range else 'tv'}"
    return tags
