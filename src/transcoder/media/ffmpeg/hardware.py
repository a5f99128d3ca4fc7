"""Finds video hardware by trying it. FFmpeg's lists name what was compiled, not what opens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from transcoder.domain.errors import AttemptFailed
from transcoder.media.ffmpeg.capabilities import Capabilities
from transcoder.media.ffmpeg.run import Runner
from transcoder.media.streams import Size, VideoTrack

Family = Literal["nvidia", "vaapi", "qsv", "videotoolbox"]
FAMILIES: tuple[Family, ...] = ("nvidia", "videotoolbox", "qsv", "vaapi")

# The device, the format of its frames, its scaler, and the ending of its encoders' names.
_PARTS: dict[Family, tuple[str, str, str, str]] = {
    "nvidia": ("cuda", "cuda", "scale_cuda", "nvenc"),
    "vaapi": ("vaapi", "vaapi", "scale_vaapi", "vaapi"),
    "qsv": ("qsv", "qsv", "scale_qsv", "qsv"),
    "videotoolbox": ("videotoolbox", "videotoolbox_vld", "scale_vt", "videotoolbox"),
}
_DOWNLOADS = {"yuv420p": "nv12", "yuvj420p": "nv12", "yuv420p10le": "p010le"}
_DECODED = ("h264", "hevc", "vp9", "av1")
_TRIAL = ("-f", "lavfi", "-i", "testsrc2=size=640x360:rate=25:duration=0.2,format=yuv420p")


class Accelerator(Struct, frozen=True, kw_only=True):
    family: Family
    decodes: bool = False  # And scales.
    encoders: dict[str, str] = {}  # By codec.

    def can_decode(self, track: VideoTrack) -> bool:
        plain = not (track.interlacing or track.alpha or track.other_shapes or track.crop.area)
        plain &= not (track.display_formats or track.captions)
        return (
            self.decodes and plain and track.codec in _DECODED and track.pixel_format in _DOWNLOADS
        )

    def decoder_options(self) -> list[str]:
        device, frames, _, _ = _PARTS[self.family]
        return ["-hwaccel", device, "-hwaccel_output_format", frames]

    def download(self, size: Size, pixel_format: str) -> str:
        """Scale on the device, so that only the small video crosses to main memory."""
        scale = f"{_PARTS[self.family][2]}=w={size.width}:h={size.height}"
        return f"{scale},hwdownload,format={_DOWNLOADS[pixel_format]}"


def device_options(encoders: Sequence[str]) -> list[str]:
    """VAAPI's encoders alone need their frames uploaded for them."""
    needed = any(encoder.endswith("_vaapi") for encoder in encoders)
    return ["-init_hw_device", "vaapi=gpu", "-filter_hw_device", "gpu"] if needed else []


def upload_filter(encoder: str) -> str:
    if encoder.endswith("_vaapi"):
        return "format=nv12,hwupload"
    return "format=nv12" if encoder.endswith("_qsv") else "null"


async def find(
    runner: Runner, capabilities: Capabilities, families: Sequence[Family], scratch: Path
) -> Accelerator | None:
    """The first of `families` on which anything works."""

    async def works(*arguments: str) -> bool:
        try:
            await runner.ffmpeg(arguments, timeout_factor=2)  # A first use may compile kernels.
        except AttemptFailed:
            return False
        return True

    clip = str(scratch / "trial.mp4")
    can_try_decoding = await works(*_TRIAL, "-c:v", "libx264", clip)
    for family in families:
        _, _, scaler, ending = _PARTS[family]
        found = Accelerator(family=family, encoders={})
        for codec in ("h264", "hevc"):
            encoder = f"{codec}_{ending}"
            trial = ("-vf", upload_filter(encoder), "-c:v", encoder, "-f", "null", "-")
            if encoder in capabilities.encoders and await works(
                *device_options([encoder]), *_TRIAL, *trial
            ):
                found.encoders[codec] = encoder
        # The device's scaler refuses software frames, so a silent fallback cannot pass this.
        scaling = ("-vf", found.download(Size(320, 180), "yuv420p"), "-f", "null", "-")
        if can_try_decoding and scaler in capabilities.filters:
            found = replace(
                found, decodes=await works(*found.decoder_options(), "-i", clip, *scaling)
            )
        if found.decodes or found.encoders:
            return found
    return None
