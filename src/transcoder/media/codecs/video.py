"""The video encoders' settings. `docs/performance.md` has the sweep that chose x264's."""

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

# For each speed: x264's preset, its rate factor, and what is changed in the preset.
X264: dict[Speed, tuple[str, float, str]] = {
    "fast": ("superfast", 22.5, "aq-strength=0.7:mbtree=1:rc-lookahead=10:weightp=0"),
    "balanced": (
        "veryfast",
        22,
        "aq-strength=0.7:rc-lookahead=20:b-adapt=0:weightp=0:me=dia:partitions=i8x8,i4x4",
    ),
    "small": ("slow", 25, "aq-strength=0.7"),
}
_X265: dict[Speed, str] = {"fast": "ultrafast", "balanced": "veryfast", "small": "medium"}
_VP9: dict[Speed, tuple[str, str]] = {
    "fast": ("realtime", "7"),
    "balanced": ("good", "4"),
    "small": ("good", "2"),
}
_SVT: dict[Speed, str] = {"fast": "11", "balanced": "9", "small": "6"}
_QUALITY_STEPS: dict[Quality, int] = {"low": 5, "standard": 0, "high": -3, "best": -6}


class VideoEncoding(Struct, frozen=True, kw_only=True):
    codec: Codec
    encoder: str
    speed: Speed = "balanced"
    quality: Quality = "standard"
    max_bit_rate: int | None = None
    keyframe_interval: int
    segmented: bool = False  # Keyframes fall on the interval, and nowhere else.
    keep_hdr: bool = False
    captions: bool = False  # CEA-608 data is carried over. Only libx264 is asked to.

    @property
    def delay(self) -> int:
        """How many frames the decoder may have to hold back."""
        return 2 if self.codec in ("h264", "hevc") else 0


def rung_cap(size: Size, rate: Ratio, codec: Codec, quality: Quality) -> int:
    """A ceiling for hard scenes: 5 Mbit/s for H.264 at 1080p30. Easy ones stay far below."""
    bits = 5e6 * (size.area / (1920 * 1080)) ** 0.78 * (max(float(rate), 15) / 30) ** 0.6
    bits *= 2 ** (-_QUALITY_STEPS[quality] / 6) * (1 if codec == "h264" else 0.65)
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
        own = _hardware(encoding, size, rate)
    elif encoding.codec == "h264":
        own = _x264(encoding, threads)
    elif encoding.codec == "hevc":
        own = _x265(encoding, hdr_metadata, threads)
    elif encoding.codec == "vp9":
        own = _vp9(encoding, threads)
    else:
        own = _svt(encoding, hdr_metadata, threads)
    return [
        *("-c:v", encoding.encoder, "-g", str(encoding.keyframe_interval), *own),
        *(("-tag:v", "hvc1") if encoding.codec == "hevc" else ()),  # Apple plays no other.
        *("-colorspace", str(colour.matrix), "-color_primaries", str(colour.primaries)),
        *("-color_trc", str(colour.transfer), "-color_range", "tv"),
    ]


def _cap(encoding: VideoEncoding) -> Iterator[str]:
    if encoding.max_bit_rate:
        yield from ("-maxrate", str(encoding.max_bit_rate), "-bufsize", str(encoding.max_bit_rate))


def _x264(encoding: VideoEncoding, threads: int) -> Iterator[str]:
    preset, factor, changes = X264[encoding.speed]
    # stitchable: every chunk gets the same headers, whatever it shows.
    params = ["stitchable=1", changes, "scenecut=0" if encoding.segmented else ""]
    yield from ("-preset", preset, "-crf", f"{factor + _QUALITY_STEPS[encoding.quality]:g}")
    yield from ("-x264-params", ":".join(filter(None, params)), *_cap(encoding))
    # x264's frame threads wait on each other, so it takes three to keep two cores busy.
    yield from ("-threads", str(min(threads * 3 // 2, 32)))


def _x265(encoding: VideoEncoding, hdr_metadata: HdrMetadata, threads: int) -> Iterator[str]:
    # info=0: its banner names the thread count, and would make chunks' headers differ.
    params = ["log-level=error", "info=0", "open-gop=0", f"pools={threads}"]
    if encoding.segmented:
        params += ["scenecut=0", f"min-keyint={encoding.keyframe_interval}"]
    if encoding.keep_hdr and hdr_metadata.chromaticities:
        points = [round(point * 50_000) for point in hdr_metadata.chromaticities]
        levels = [
            round(level * 10_000) for level in (hdr_metadata.display_max, hdr_metadata.display_min)
        ]
        params.append(f"master-display={_display([*points, *levels])}")
    if encoding.keep_hdr and hdr_metadata.content_max:
        params.append(f"max-cll={hdr_metadata.content_max},{hdr_metadata.content_average}")
    yield from ("-preset", _X265[encoding.speed])
    yield from ("-crf", str(25 + _QUALITY_STEPS[encoding.quality]), *_cap(encoding))
    yield from ("-x265-params", ":".join(params))


def _vp9(encoding: VideoEncoding, threads: int) -> Iterator[str]:
    deadline, effort = _VP9[encoding.speed]
    yield from ("-deadline", deadline, "-cpu-used", effort, "-row-mt", "1")
    yield from ("-crf", str(34 + _QUALITY_STEPS[encoding.quality] * 3 // 2))
    # Beside a rate factor, libvpx takes the bit rate as a ceiling, and 0 as none.
    yield from ("-b:v", str(encoding.max_bit_rate or 0), "-threads", str(min(threads, 16)))


def _svt(encoding: VideoEncoding, hdr_metadata: HdrMetadata, threads: int) -> Iterator[str]:
    params = [f"lp={min(threads, 6)}"]
    if encoding.keep_hdr and hdr_metadata.chromaticities:
        values = [*hdr_metadata.chromaticities, hdr_metadata.display_max, hdr_metadata.display_min]
        params.append(f"mastering-display={_display([round(value, 4) for value in values])}")
    if encoding.keep_hdr and hdr_metadata.content_max:
        params.append(f"content-light={hdr_metadata.content_max},{hdr_metadata.content_average}")
    yield from ("-preset", _SVT[encoding.speed])
    yield from ("-crf", str(35 + _QUALITY_STEPS[encoding.quality] * 3 // 2), *_cap(encoding))
    yield from ("-svtav1-params", ":".join(params))


def _display(values: list[float]) -> str:
    return "G({},{})B({},{})R({},{})WP({},{})L({},{})".format(*values)


def _hardware(encoding: VideoEncoding, size: Size, rate: Ratio) -> Iterator[str]:
    cap = encoding.max_bit_rate or rung_cap(size, rate, encoding.codec, encoding.quality)
    yield from ("-maxrate", str(cap), "-bufsize", str(cap), "-flags", "+cgop")
    if encoding.encoder.endswith("_nvenc"):
        preset = {"fast": "p2", "balanced": "p4", "small": "p6"}[encoding.speed]
        level = 25 + _QUALITY_STEPS[encoding.quality]
        yield from ("-preset", preset, "-rc", "vbr", "-cq", str(level), "-b:v", "0")
    else:  # These have no quality target that all their drivers honour.
        yield from ("-b:v", str(cap * 2 // 3))
