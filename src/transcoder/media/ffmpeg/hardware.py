"""Detects hardware acceleration by test runs: FFmpeg lists what is compiled in, usable or not."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from transcoder.domain.errors import AttemptFailed
from transcoder.media.codecs import video
from transcoder.media.colour import BT709
from transcoder.media.ffmpeg.capabilities import Capabilities
from transcoder.media.ffmpeg.run import Runner
from transcoder.media.ffmpeg.sessions import is_refusal
from transcoder.media.streams import HdrMetadata, Ratio, Size, VideoTrack

Family = Literal["nvidia", "vaapi", "qsv", "videotoolbox"]
FAMILIES: tuple[Family, ...] = ("nvidia", "videotoolbox", "qsv", "vaapi")

# The device type, hardware pixel format, scale filter and encoder name suffix.
_BACKENDS: dict[Family, tuple[str, str, str, str]] = {
    "nvidia": ("cuda", "cuda", "scale_cuda", "nvenc"),
    "vaapi": ("vaapi", "vaapi", "scale_vaapi", "vaapi"),
    "qsv": ("qsv", "qsv", "scale_qsv", "qsv"),
    "videotoolbox": ("videotoolbox", "videotoolbox_vld", "scale_vt", "videotoolbox"),
}
_SW_FORMATS = {"yuv420p": "nv12", "yuvj420p": "nv12", "yuv420p10le": "p010le"}
_DECODABLE = ("h264", "hevc", "vp9", "av1")
_ENCODABLE: tuple[video.Codec, ...] = ("h264", "hevc")
_TEST_INPUT = ("-f", "lavfi", "-i", "testsrc2=size=640x360:rate=25:duration=0.2,format=yuv420p")


class Accelerator(Struct, frozen=True, kw_only=True):
    family: Family
    decodes: bool = False  # Decoding and scaling both work.
    encoders: dict[str, str] = {}  # By codec.

    def can_decode(self, track: VideoTrack) -> bool:
        plain = not (track.interlacing or track.alpha or track.other_shapes or track.crop.area)
        plain &= not (track.display_formats or track.captions)
        supported = track.codec in _DECODABLE and track.pixel_format in _SW_FORMATS
        return self.decodes and plain and supported

    def decoder_options(self) -> list[str]:
        device, frames, _, _ = _BACKENDS[self.family]
        return ["-hwaccel", device, "-hwaccel_output_format", frames]

    def download(self, size: Size, pixel_format: str) -> str:
        """Scale on the device, so that only downscaled frames are copied to main memory."""
        scale = f"{_BACKENDS[self.family][2]}=w={size.width}:h={size.height}"
        return f"{scale},hwdownload,format={_SW_FORMATS[pixel_format]}"


def device_options(encoders: Sequence[str]) -> list[str]:
    """Only VAAPI encoders need an explicit device and upload."""
    needed = any(encoder.endswith("_vaapi") for encoder in encoders)
    return ["-init_hw_device", "vaapi=gpu", "-filter_hw_device", "gpu"] if needed else []


def upload_filter(encoder: str) -> str:
    if encoder.endswith("_vaapi"):
        return "format=nv12,hwupload"
    return "format=nv12" if encoder.endswith("_qsv") else "null"


async def find(
    runner: Runner, capabilities: Capabilities, families: Sequence[Family], scratch: Path
) -> Accelerator | None:
    """The first of `families` that can decode or encode."""

    async def works(*arguments: str) -> bool:
        try:
            await runner.ffmpeg(arguments, timeout_factor=2)  # A first use may compile kernels.
        except AttemptFailed as error:
            return is_refusal(error)  # The encoder is there, and other processes are using it.
        return True

    clip = str(scratch / "trial.mp4")
    can_try_decoding = await works(*_TEST_INPUT, "-c:v", "libx264", clip)
    for family in families:
        _, _, scaler, suffix = _BACKENDS[family]
        found = Accelerator(family=family, encoders={})
        for codec in _ENCODABLE:
            encoder = f"{codec}_{suffix}"
            if encoder in capabilities.encoders and await works(*_trial_encode(codec, encoder)):
                found.encoders[codec] = encoder
        # The hardware scaler rejects software frames, so a fallback to software fails this test.
        scaling = ("-vf", found.download(Size(320, 180), "yuv420p"), "-f", "null", "-")
        if can_try_decoding and scaler in capabilities.filters:
            decodes = await works(*found.decoder_options(), "-i", clip, *scaling)
            found = replace(found, decodes=decodes)
        if found.decodes or found.encoders:
            return found
    return None


def _trial_encode(codec: video.Codec, encoder: str) -> list[str]:
    """With a job's own options. A driver that has only constant QP cannot keep to a rendition's
    bit rate, and fails here."""
    encoding = video.VideoEncoding(codec=codec, encoder=encoder, keyframe_interval=50)
    return [
        *(*device_options([encoder]), *_TEST_INPUT, "-vf", upload_filter(encoder)),
        *video.arguments(encoding, Size(640, 360), Ratio(25), BT709, HdrMetadata(), threads=1),
        *("-f", "null", "-"),
    ]
