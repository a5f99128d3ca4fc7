"""Decodes one frame of a video that we encoded, and encodes it as an image."""

import io
import re
from pathlib import Path
from typing import Literal

import anyio
from anyio.to_thread import run_sync

from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.filters.tonemap import default_lut
from transcoder.media.verify.checks import require

Format = Literal["jpeg", "png", "webp"]

_QUALITY = 85
_PNG_LEVEL = 3  # Higher levels take three times as long, for a tenth less.
_PPM_HEADER = re.compile(rb"P6\n(\d{1,5}) (\d{1,5})\n255\n")


async def decode_frame(
    video: MediaInput, folder: Path, *, seek: float, number: int, hdr: str | None
) -> Path:
    """The frame `number` frames after `seek`, in RGB. `folder` is the runner's directory."""
    filters = [f"select=gte(n\\,{number})", "scale=flags=accurate_rnd+full_chroma_int"]
    if hdr:
        table = await run_sync(default_lut, "pq" if hdr == "pq" else "hlg")
        await anyio.Path(folder / "sdr.cube").write_text(table)
        filters += ["format=gbrp10le", "lut3d=sdr.cube"]
    path = folder / "frame.ppm"
    await video.runner.ffmpeg(
        [
            # One thread, since frame threads would decode past the frame that is wanted.
            *video.input("-threads", "1", *(("-ss", f"{seek:.6f}") if seek else ())),
            *("-map", "0:v:0", "-vf", ",".join(filters), "-fps_mode", "passthrough"),
            *("-frames:v", "1", "-pix_fmt", "rgb24", "-update", "1", path.name),
        ]
    )
    return path


def encode_image(frame: Path, size: tuple[int, int], adds_bars: bool, format: Format) -> bytes:
    """A frame of another shape than `size` is cropped, or gets black bars."""
    from PIL import Image, ImageOps  # Pillow is loaded on first use.

    # Not `Image.open`, which would decode whatever FFmpeg wrote here, outside its sandbox.
    data = frame.read_bytes()
    header = _PPM_HEADER.match(data)
    require(header, "the frame is not a PPM image")
    assert header is not None
    image = Image.frombytes("RGB", (int(header[1]), int(header[2])), data[header.end() :])
    resized = (ImageOps.pad if adds_bars else ImageOps.fit)(image, size)
    encoded = io.BytesIO()
    resized.save(encoded, format, quality=_QUALITY, compress_level=_PNG_LEVEL)
    return encoded.getvalue()
