"""Builds the filter graph that turns one decode into every picture that a task needs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from transcoder.media.colour import SCALER_MATRICES, assumed, delivered, is_rgb
from transcoder.media.hardware import Accelerator
from transcoder.media.source import Colour, Picture, Size, VideoTrack
from transcoder.media.timeline import FORGIVEN_SECONDS, Grid

TONE_TABLE = "tones.cube"  # Expected in the working directory when HDR is mapped.
SCALER = "flags=lanczos"  # Keeps more detail than the default for the same time: see the sweep.

_RICH_BITS_PER_PIXEL = 0.1
_NUDGE_SECONDS = 3e-6  # Far less than one tick of a track's clock.
_TURNS = {
    (0, True): "hflip",
    (90, False): "transpose=clock",
    (90, True): "transpose=clock_flip",
    (180, False): "hflip,vflip",
    (180, True): "vflip",
    (270, False): "transpose=cclock",
    (270, True): "transpose=cclock_flip",
}
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


@dataclass(frozen=True, kw_only=True)
class Tap:
    """One output of the graph."""

    label: str
    grid: Grid
    size: Size
    keep_hdr: bool = False
    every: int = 1  # Only frames whose number on the grid is a multiple of this.
    then: str = "null"


@dataclass(frozen=True, kw_only=True)
class Cut:
    """A stretch of the output's time, and the way into the source that reaches it."""

    picture: Picture
    origin: float
    start: Fraction
    end: Fraction
    seek: float | None = None
    strays: bool = False

    def frames(self, grid: Grid) -> range:
        return range(grid.index(self.start), grid.index(self.end))


def clock_options(origin: float, seek: float | None = None) -> list[str]:
    """Input options under which a packet's time is the output's, however the file is entered."""
    # Given exactly a broadcast's start, FFmpeg 5.1 moves it to that of the tracks in use.
    options = ["-copyts", "-itsoffset", f"{_NUDGE_SECONDS - origin:.6f}"]
    if seek is not None:
        options += ["-seek_timestamp", "1", "-noaccurate_seek", "-ss", f"{seek:.6f}"]
    return options


def decoder_options(track: VideoTrack, decoders: frozenset[str]) -> list[str]:
    # A rebuilt graph would forget its place on the grid. The scaler follows a change by itself.
    options = ["-noautorotate", "-reinit_filter", "0"]
    if track.alpha and _ALPHA_DECODERS.get(track.codec) in decoders:
        options += ["-c:v", _ALPHA_DECODERS[track.codec]]  # FFmpeg's own ignores the alpha plane.
    return options


def shortcut_options(picture: Picture, largest: Size) -> list[str]:
    """Skip deblocking where it cannot show: in frames that no other is predicted from, of a
    source with too many bits to be blocky, which is then scaled well down."""
    track, area = picture.track, picture.track.shape.size.area
    rich = track.bit_rate >= _RICH_BITS_PER_PIXEL * area * float(picture.cadence.rate)
    unseen = track.codec == "h264" and rich and 2 * largest.area <= area
    return ["-skip_loop_filter", "noref"] if unseen else []


def graph(cut: Cut, taps: Sequence[Tap], accelerator: Accelerator | None = None) -> str:
    """The dear work is done once, at the largest size. Each smaller one is made from the last."""
    track = cut.picture.track
    groups: list[list[Tap]] = []
    for tap in sorted(taps, key=lambda tap: (tap.every, -tap.size.area)):
        for group in groups:
            if _can_feed(group[-1], tap):
                group.append(tap)
                break
        else:
            groups.append([tap])
    branches = "".join(f"[g{n}]" for n in range(len(groups)))
    chains = [f"[0:{track.index}]{','.join([*_mend(cut), f'split={len(groups)}'])}{branches}"]
    for n, group in enumerate(groups):
        feed = f"[g{n}]"
        for at, tap in enumerate(group):
            filters = [] if at else [*_place(cut, tap.grid)]
            if tap.every > 1:
                filters.append(f"select='not(mod(pts,{tap.every}))'")
            if at:
                filters.append(f"scale={tap.size.width}:{tap.size.height}:{SCALER},setsar=1")
            else:
                filters += _develop(track, tap, accelerator)
            if tap is group[-1]:
                chains.append(f"{feed}{','.join(filters)},{tap.then}[{tap.label}]")
            else:
                chains.append(f"{feed}{','.join(filters)},split[t{n}_{at}][s{n}_{at}]")
                chains.append(f"[t{n}_{at}]{tap.then}[{tap.label}]")
                feed = f"[s{n}_{at}]"
    return ";".join(chains)


def _can_feed(larger: Tap, tap: Tap) -> bool:
    alike = (larger.grid, larger.keep_hdr) == (tap.grid, tap.keep_hdr)
    return alike and larger.every == 1 and larger.size.area >= tap.size.area


def _mend(cut: Cut) -> Iterator[str]:
    track = cut.picture.track
    if cut.strays:
        start, end = cut.picture.span.start - cut.origin, cut.picture.span.end - cut.origin
        yield f"select='between(t,{start - 1:.3f},{end + 1:.3f})'"
    yield _tags(assumed(track), matrix=not is_rgb(track))
    if track.interlacing:  # Before scaling, which would blend the two fields.
        yield _steady(track, "interl=1")
        flagged = track.interlacing == "flagged"
        yield f"bwdif=send_frame:{'auto:interlaced' if flagged else f'{track.interlacing}:all'}"


def _place(cut: Cut, grid: Grid) -> Iterator[str]:
    frames, rate = cut.frames(grid), grid.rate.exact
    # After a seek nothing fills in for a late first frame, so a seek that overshot is noticed.
    earliest = min(0, math.floor((cut.picture.span.start - cut.origin) * rate)) / rate
    start = f":start_time={float(earliest):.6f}" if cut.seek is None else ""
    yield f"fps={grid.rate}:eof_action=pass{start}"
    last_frame = cut.picture.cadence.last_frame - cut.origin
    held = math.ceil(frames.stop - (last_frame - FORGIVEN_SECONDS) * rate)
    if held > 0:
        yield f"tpad=stop_mode=clone:stop={held}"
    yield f"trim=start_pts={frames.start}:end_pts={frames.stop}"


def _develop(track: VideoTrack, tap: Tap, accelerator: Accelerator | None) -> Iterator[str]:
    source, target = assumed(track), delivered(track, tap.keep_hdr)
    size = tap.size.turned if track.rotation % 180 else tap.size
    mapped = bool(track.hdr) and not tap.keep_hdr
    pixels = "yuv420p10le" if tap.keep_hdr else "yuv420p"
    read = f"in_color_matrix={SCALER_MATRICES[source.matrix or '']}"
    read += f":in_range={'pc' if source.full_range else 'tv'}"
    write = f"out_color_matrix={SCALER_MATRICES[target.matrix or '']}:out_range=tv"

    if accelerator:
        yield accelerator.download(size, track.pixel_format)
    elif _is_only_odd(track, size):
        yield _steady(track, "interl=0")
        yield f"crop={size.width}:{size.height}:0:0"  # Scaling by one pixel would blur it all.
    sides = f"{size.width}:{size.height}"
    boxed = any(_differ(track, other.size, other.pixel.exact) for other in track.other_shapes)
    if boxed:
        sides = f"w='2*round(min({size.width},{size.height}*dar)/2)'"
        sides += f":h='2*round(min({size.height},{size.width}/dar)/2)':eval=frame"

    through_rgb = mapped or track.alpha
    if through_rgb:
        yield f"scale={sides}:{SCALER}" + ("" if is_rgb(track) else f":{read}")
        yield "format=" + ("gbrap" if track.alpha else "gbrp10le")
    else:
        yield f"scale={sides}:{SCALER}:{write}" + ("" if is_rgb(track) else f":{read}")
        yield f"format={pixels}"
    if boxed:
        yield f"pad={size.width}:{size.height}:-1:-1:eval=frame"
    if track.alpha:  # Over black, which is what a player shows around the picture.
        yield "premultiply=inplace=1"
    if mapped:  # After scaling: it is the dearest step per pixel.
        yield f"lut3d={TONE_TABLE}"
    if through_rgb:
        yield f"scale={write},format={pixels}"
    if turn := _TURNS.get((track.rotation, track.mirrored)):
        yield turn  # After scaling too, with fewer pixels to move.
    # Side data would carry the source's rotation and HDR metadata into the new stream.
    yield f"setsar=1,sidedata=delete,{_tags(target)}:field_mode=prog"


def _is_only_odd(track: VideoTrack, size: Size) -> bool:
    stored = track.shape.size
    evened = stored != size == Size(stored.width // 2 * 2, stored.height // 2 * 2)
    return evened and not track.other_shapes and track.crop == Size(0, 0)


def _steady(track: VideoTrack, options: str) -> str:
    """Passes frames through, and shields a filter that cannot follow a change of size."""
    size = track.shape.size
    return f"scale={size.width - track.crop.width}:{size.height - track.crop.height}:{options}"


def _differ(track: VideoTrack, size: Size, pixel: Fraction) -> bool:
    own = track.shape.size.width * track.shape.pixel.exact / track.shape.size.height
    return abs(size.width * pixel / size.height / own - 1) > 0.03


def _tags(colour: Colour, matrix: bool = True) -> str:
    tags = f"setparams=color_primaries={colour.primaries}:color_trc={colour.transfer}"
    if matrix:
        tags += f":colorspace={colour.matrix}:range={'pc' if colour.full_range else 'tv'}"
    return tags
