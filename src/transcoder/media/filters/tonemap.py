"""HDR to BT.709 as a 3D look-up table, so that every FFmpeg build gives the same video.

Builds differ in their own tone mappers, and some have none that is both bright and unclipped.
`lut3d` is in all of them, and is quicker too.
"""

import math
from functools import lru_cache

from transcoder.media.colour import source_colour
from transcoder.media.streams import Hdr, VideoTrack

Rgb = tuple[float, float, float]

_LUT_SIZE = 33
REFERENCE_WHITE = 203  # Nits, from ITU-R BT.2408.
_DEFAULT_PEAK = 1000
_KNEE = 0.3  # Linear light below this fraction of reference white is unchanged.
_DISPLAY_GAMMA = 2.4
TO_BT709 = {
    "bt2020": ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),
    "smpte432": ((1.2249, -0.2249, 0.0), (-0.0421, 1.0421, 0.0), (-0.0196, -0.0786, 1.0983)),
}


def lut_for(track: VideoTrack) -> str:
    """The text of a `.cube` file. Making a new one takes about a tenth of a second."""
    assert track.hdr is not None
    return _table(track.hdr, source_colour(track).primaries or "", peak_of(track))


def peak_of(track: VideoTrack) -> float:
    stated = track.hdr_metadata.content_max or track.hdr_metadata.display_max
    peak = stated if track.hdr == "pq" and 100 <= stated <= 10_000 else _DEFAULT_PEAK
    return max(round(peak, -2), 400)


def default_lut(hdr: Hdr) -> str:
    """For a video whose peak brightness is not known."""
    return _table(hdr, "bt2020", _DEFAULT_PEAK)


@lru_cache(maxsize=4)
def _table(hdr: Hdr, primaries: str, peak: float) -> str:
    decode = pq_nits if hdr == "pq" else hlg_scene
    levels = [decode(n / (_LUT_SIZE - 1)) for n in range(_LUT_SIZE)]
    lines = [f"LUT_3D_SIZE {_LUT_SIZE}"]
    for blue in levels:
        for green in levels:
            for red in levels:
                r, g, b = to_sdr((red, green, blue), hdr, primaries, peak)
                lines.append(f"{r:.4f} {g:.4f} {b:.4f}")
    return "\n".join(lines) + "\n"


def to_sdr(linear: Rgb, hdr: Hdr, primaries: str, peak: float) -> Rgb:
    r, g, b = linear
    gain = 1 / REFERENCE_WHITE
    if hdr == "hlg":
        # BT.2100's system gamma of 1.2 for 1000 nits. Half of it goes on each channel rather than
        # on luminance, for the richer colour that people expect of SDR.
        gain *= _DEFAULT_PEAK * (0.2627 * r + 0.6780 * g + 0.0593 * b) ** 0.1
        r, g, b = r**1.1, g**1.1, b**1.1
    if matrix := TO_BT709.get(primaries):
        r, g, b = (x * r + y * g + z * b for x, y, z in matrix)
    r, g, b = max(r * gain, 0), max(g * gain, 0), max(b * gain, 0)
    top = max(r, g, b)
    if top > _KNEE:
        # Scaling all channels equally preserves hue. Highlights are desaturated.
        mapped = _shoulder(top, peak / REFERENCE_WHITE)
        desaturation = 0.5 * max(0, 1 - 1.5 / top) ** 2
        r, g, b = (
            mapped * (value / top * (1 - desaturation) + desaturation * min(1, 2 * value / top))
            for value in (r, g, b)
        )
    power = 1 / _DISPLAY_GAMMA
    return r**power, g**power, b**power


def _shoulder(value: float, peak: float) -> float:
    """The highlight roll-off: slope 1 at the knee, and 1.0 at `peak`."""
    excess, output_range, input_range = value - _KNEE, 1 - _KNEE, peak - _KNEE
    return min(_KNEE + excess / (1 + excess * (1 / output_range - 1 / input_range)), 1)


def pq_nits(signal: float) -> float:
    root = math.pow(signal, 1 / 78.84375)
    return 10_000 * math.pow(max(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root), 16384 / 2610)


def hlg_scene(signal: float) -> float:
    if signal <= 0.5:
        return signal * signal / 3
    return (math.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
