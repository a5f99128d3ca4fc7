"""The colours of logos and text, which are sRGB, in a video that is HDR or has a wider gamut."""

import math
from functools import lru_cache
from itertools import product

from transcoder.media.filters.tonemap import REFERENCE_WHITE, Rgb
from transcoder.media.streams import Colour

_LUT_SIZE = 33
_GAMMA = 2.4  # Of an SDR display, so that a logo looks the same beside an SDR copy.
_HLG_PEAK = 1000
_FROM_BT709 = {
    "bt2020": ((0.6274, 0.3293, 0.0433), (0.0691, 0.9195, 0.0114), (0.0164, 0.0880, 0.8956)),
    "smpte432": ((0.8225, 0.1775, 0.0), (0.0332, 0.9668, 0.0), (0.0171, 0.0724, 0.9105)),
}


def needs_mapping(colour: Colour) -> bool:
    return colour.primaries in _FROM_BT709 or colour.transfer in ("smpte2084", "arib-std-b67")


def mapped(srgb: Rgb, colour: Colour) -> Rgb:
    """As in ITU-R BT.2408: white becomes HDR's reference white, and not its peak."""
    r, g, b = (math.pow(value, _GAMMA) for value in srgb)
    if matrix := _FROM_BT709.get(colour.primaries or ""):
        r, g, b = (x * r + y * g + z * b for x, y, z in matrix)
    if colour.transfer == "smpte2084":
        r, g, b = (_pq_signal(REFERENCE_WHITE * value) for value in (r, g, b))
    elif colour.transfer == "arib-std-b67":
        peak_share = REFERENCE_WHITE / _HLG_PEAK
        luminance = max(peak_share * (0.2627 * r + 0.6780 * g + 0.0593 * b), 1e-9)
        gain = peak_share * math.pow(luminance, 1 / 1.2 - 1)  # Undoes the system gamma.
        r, g, b = (_hlg_signal(gain * value) for value in (r, g, b))
    else:
        r, g, b = (math.pow(value, 1 / _GAMMA) for value in (r, g, b))
    return r, g, b


@lru_cache(maxsize=4)
def lut(colour: Colour) -> str:
    """The text of a `.cube` file that does the same as `mapped`."""
    levels = [n / (_LUT_SIZE - 1) for n in range(_LUT_SIZE)]
    rows = (mapped((r, g, b), colour) for b, g, r in product(levels, repeat=3))
    return f"LUT_3D_SIZE {_LUT_SIZE}\n" + "".join(f"{r:.4f} {g:.4f} {b:.4f}\n" for r, g, b in rows)


def _pq_signal(nits: float) -> float:
    power = math.pow(nits / 10_000, 2610 / 16384)
    return math.pow((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power), 78.84375)


def _hlg_signal(scene: float) -> float:
    if scene <= 1 / 12:
        return math.sqrt(3 * scene)
    return 0.17883277 * math.log(12 * scene - 0.28466892) + 0.55991073
