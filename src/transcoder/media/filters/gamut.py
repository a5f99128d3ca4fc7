"""Converts a clip's primaries and transfer to those of the timeline, as a 3D look-up table."""

import math
from functools import lru_cache
from itertools import product

from msgspec.structs import replace

from transcoder.media.colour import source_colour
from transcoder.media.filters import graphics, tonemap
from transcoder.media.filters.tonemap import REFERENCE_WHITE, Rgb
from transcoder.media.streams import Colour, Hdr, VideoTrack

_LUT_SIZE = 33
_GAMMA = 2.4
_HLG_PEAK = 1000
_HDR_TRANSFERS = ("smpte2084", "arib-std-b67")


def differs(track: VideoTrack, target: Colour) -> bool:
    """SD's primaries count as BT.709, and all SDR transfers as one, as they do in players."""

    def kind(colour: Colour) -> tuple[str | None, str | None]:
        primaries = colour.primaries if colour.primaries in tonemap.TO_BT709 else None
        return primaries, colour.transfer if colour.transfer in _HDR_TRANSFERS else None

    return kind(source_colour(track)) != kind(target)


def lut_for(track: VideoTrack, target: Colour) -> str:
    """The text of a `.cube` file."""
    if track.hdr and not graphics.needs_mapping(target):
        return tonemap.lut_for(track)
    return _table(track.hdr, source_colour(track).primaries or "", tonemap.peak_of(track), target)


@lru_cache(maxsize=4)
def _table(hdr: Hdr | None, primaries: str, peak: float, target: Colour) -> str:
    decode = tonemap.pq_nits if hdr == "pq" else tonemap.hlg_scene
    signals = (n / (_LUT_SIZE - 1) for n in range(_LUT_SIZE))
    levels = [decode(signal) if hdr else math.pow(signal, _GAMMA) for signal in signals]
    rows = (
        _converted((r, g, b), hdr, primaries, peak, target) for b, g, r in product(levels, repeat=3)
    )
    lines = (" ".join(f"{min(value, 1):.4f}" for value in row) for row in rows)
    return "\n".join((f"LUT_3D_SIZE {_LUT_SIZE}", *lines)) + "\n"


def _converted(linear: Rgb, hdr: Hdr | None, primaries: str, peak: float, target: Colour) -> Rgb:
    if hdr and target.transfer not in _HDR_TRANSFERS:
        return graphics.mapped(tonemap.to_sdr(linear, hdr, primaries, peak), target)
    r, g, b = linear
    if hdr:  # Between PQ and HLG, the light on a 1000-nit display stays the same.
        luminance = 0.2627 * r + 0.6780 * g + 0.0593 * b
        gain = (_HLG_PEAK * luminance**0.2 if hdr == "hlg" else 1) / REFERENCE_WHITE
        r, g, b = r * gain, g * gain, b * gain
    if primaries == target.primaries:
        target = replace(target, primaries=None)
    elif matrix := tonemap.TO_BT709.get(primaries):
        r, g, b = (x * r + y * g + z * b for x, y, z in matrix)
    r, g, b = (math.pow(max(value, 0), 1 / _GAMMA) for value in (r, g, b))
    return graphics.mapped((r, g, b), target)
