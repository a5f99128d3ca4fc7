"""The video encoders' settings. `docs/performance.md` has the sweep that chose x264's."""

import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from transcoder.media.streams import Colour, HdrMetadata, Ratio, Size

Codec = Literal["h264", "hevc", "vp9", "av1"]
Speed = Literal["fast", "balanced", "small"]
Quality = Literal["low", "standard", "high", "best"]

SOFTWARE: dict[Codec, str] = {
    "h264": "libx264",
    "hevc": "libx265",
    "vp9": "libvpx-vp9",
    "av1": "libsvtav1",
}
SHORTEST_SIDE: dict[Codec, int] = {"h264": 2, "hevc": 16, "vp9": 2, "av1": 64}

# For each speed: x264's preset, CRF and parameter overrides.
X264: dict[Speed, tuple[str, float, str]] = {
    "fast": (
        "superfast",
        24.5,
        "aq-strength=0.6:mbtree=1:rc-lookahead=20:bframes=0:weightp=0:partitions=none",
    ),
    "balanced": (
        "veryfast",
        22.5,
        "aq-strength=0.9:rc-lookahead=30:ref=2:trellis=1:weightp=0:me=dia:partitions=none",
    ),
    "small": ("slow", 24.5, "aq-strength=0.7"),
}
# Scaling down sharpens, which adds both bytes and quality. This gives some of each back.
DOWNSCALED_CRF_OFFSET = 0.5
_X265: dict[Speed, str] = {"fast": "ultrafast", "balanced": "veryfast", "small": "medium"}
_VP9: dict[Speed, tuple[str, str]] = {
    "fast": ("realtime", "7"),
    "balanced": ("good", "4"),
    "small": ("good", "2"),
}
_SVT: dict[Speed, str] = {"fast": "11", "balanced": "9", "small": "6"}
_CRF_OFFSETS: dict[Quality, int] = {"low": 5, "standard": 0, "high": -3, "best": -6}


class VideoEncoding(Struct, frozen=True, kw_only=True):
    codec: Codec
    encoder: str
    speed: Speed = "balanced"
    quality: Quality = "standard"
    max_bit_rate: int | None = None
    keyframe_interval: int
    segmented: bool = False  # Fixed GOP: no keyframes at scene cuts.
    downscaled: bool = False
    keep_hdr: bool = False
    captions: bool = False  # Keep CEA-608 data. Set only for libx264.

    @property
    def reorder_delay(self) -> int:
        """The maximum reorder delay, in frames."""
        return 2 if self.codec in ("h264", "hevc") else 0


def max_bit_rate_for(size: Size, rate: Ratio, codec: Codec, quality: Quality) -> int:
    """The maximum bit rate of a rendition: 5 Mbit/s for H.264 at 1080p30."""
    bits = 5e6 * (size.area / (1920 * 1080)) ** 0.78 * (max(float(rate), 15) / 30) ** 0.6
    bits *= 2 ** (-_CRF_OFFSETS[quality] / 6) * (1 if codec == "h264" else 0.65)
    return max(int(round(bits, -3)), 100_000)


def arguments(
    encoding: VideoEncoding,
    size: Size,
    rate: Ratio,
    colour: Colour,
    hdr_metadata: HdrMetadata,
    threads: int,
) -> list[str]:
    if encoding.encoder != SOFTWARE[encoding.codec]:
        specific = _hardware(encoding, size, rate)
    elif encoding.codec == "h264":
        specific = _x264(encoding, size, rate, threads)
    elif encoding.codec == "hevc":
        specific = _x265(encoding, hdr_metadata, threads)
    elif encoding.codec == "vp9":
        specific = _vp9(encoding, threads)
    else:
        specific = _svt(encoding, hdr_metadata, threads)
    return [
        *("-c:v", encoding.encoder, "-g", str(encoding.keyframe_interval), *specific),
        *(("-tag:v", "hvc1") if encoding.codec == "hevc" else ()),  # Apple rejects hev1.
        *("-colorspace", str(colour.matrix), "-color_primaries", str(colour.primaries)),
        *("-color_trc", str(colour.transfer), "-color_range", "tv"),
    ]


def _vbv(encoding: VideoEncoding) -> Iterator[str]:
    if encoding.max_bit_rate:
        yield from ("-maxrate", str(encoding.max_bit_rate), "-bufsize", str(encoding.max_bit_rate))


def _x264(encoding: VideoEncoding, size: Size, rate: Ratio, threads: int) -> Iterator[str]:
    preset, crf, overrides = X264[encoding.speed]
    crf += DOWNSCALED_CRF_OFFSET if encoding.downscaled else 0
    # stitchable: all chunks get the same SPS and PPS, whatever their content.
    params = ["stitchable=1", overrides, "scenecut=0" if encoding.segmented else ""]
    yield from ("-preset", preset, "-crf", f"{crf + _CRF_OFFSETS[encoding.quality]:g}")
    yield from ("-x264-params", ":".join(filter(None, params)), *_vbv(encoding))
    if _fits_level_1b(size, rate, encoding.max_bit_rate):
        yield from ("-level", "1.1")  # Chromium refuses level 1b.
    # x264's frame threads wait on each other, so it takes three to keep two cores busy.
    yield from ("-threads", str(min(threads * 3 // 2, 32)))


def _fits_level_1b(size: Size, rate: Ratio, max_bit_rate: int | None) -> bool:
    """By the High profile's limits in Annex A of H.264."""
    macroblocks = math.ceil(size.width / 16) * math.ceil(size.height / 16)
    is_small = macroblocks <= 99 and macroblocks * float(rate) < 1486
    return is_small and max_bit_rate is not None and max_bit_rate < 161_000


def _x265(encoding: VideoEncoding, hdr_metadata: HdrMetadata, threads: int) -> Iterator[str]:
    # info=0: the info SEI holds the thread count, which would make chunks' headers differ.
    params = ["log-level=error", "info=0", "open-gop=0", f"pools={threads}"]
    if encoding.segmented:
        params += ["scenecut=0", f"min-keyint={encoding.keyframe_interval}"]
    if encoding.keep_hdr and hdr_metadata.chromaticities:
        points = [round(point * 50_000) for point in hdr_metadata.chromaticities]
        levels = [
            round(level * 10_000) for level in (hdr_metadata.display_max, hdr_metadata.display_min)
        ]
        params.append(f"master-display={_mastering([*points, *levels])}")
    if encoding.keep_hdr and hdr_metadata.content_max:
        params.append(f"max-cll={hdr_metadata.content_max},{hdr_metadata.content_average}")
    yield from ("-preset", _X265[encoding.speed])
    yield from ("-crf", str(25 + _CRF_OFFSETS[encoding.quality]), *_vbv(encoding))
    yield from ("-x265-params", ":".join(params))


def _vp9(encoding: VideoEncoding, threads: int) -> Iterator[str]:
    deadline, cpu_used = _VP9[encoding.speed]
    yield from ("-deadline", deadline, "-cpu-used", cpu_used, "-row-mt", "1")
    yield from ("-crf", str(34 + _CRF_OFFSETS[encoding.quality] * 3 // 2))
    # With -crf, libvpx treats -b:v as a maximum, and 0 as unlimited.
    yield from ("-b:v", str(encoding.max_bit_rate or 0), "-threads", str(min(threads, 16)))


def _svt(encoding: VideoEncoding, hdr_metadata: HdrMetadata, threads: int) -> Iterator[str]:
    params = [f"lp={min(threads, 6)}"]
    if encoding.keep_hdr and hdr_metadata.chromaticities:
        values = [*hdr_metadata.chromaticities, hdr_metadata.display_max, hdr_metadata.display_min]
        params.append(f"mastering-display={_mastering([round(value, 4) for value in values])}")
    if encoding.keep_hdr and hdr_metadata.content_max:
        params.append(f"content-light={hdr_metadata.content_max},{hdr_metadata.content_average}")
    yield from ("-preset", _SVT[encoding.speed])
    yield from ("-crf", str(35 + _CRF_OFFSETS[encoding.quality] * 3 // 2), *_vbv(encoding))
    yield from ("-svtav1-params", ":".join(params))


def _mastering(values: list[float]) -> str:
    return "G({},{})B({},{})R({},{})WP({},{})L({},{})".format(*values)


def _hardware(encoding: VideoEncoding, size: Size, rate: Ratio) -> Iterator[str]:
    cap = encoding.max_bit_rate or max_bit_rate_for(size, rate, encoding.codec, encoding.quality)
    yield from ("-maxrate", str(cap), "-bufsize", str(cap), "-flags", "+cgop")
    if encoding.encoder.endswith("_nvenc"):
        preset = {"fast": "p2", "balanced": "p4", "small": "p6"}[encoding.speed]
        level = 25 + _CRF_OFFSETS[encoding.quality]
        # Not -cq, with which FFmpeg discards -bufsize, so that a segment can exceed the cap.
        # With the cap as its target, the encoder stays at -qmin unless that would pass the cap.
        yield from ("-preset", preset, "-rc", "vbr", "-qmin", str(level), "-b:v", str(cap))
    else:  # Their drivers do not all support constant quality.
        yield from ("-b:v", str(cap * 2 // 3))
