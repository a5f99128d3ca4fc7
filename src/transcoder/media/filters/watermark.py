"""Draws a still image over each frame of an output."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from transcoder.media.colour import SCALER_MATRICES
from transcoder.media.filters import graphics
from transcoder.media.filters.conversion import FilterOutput, setparams
from transcoder.media.streams import Colour, Region, Size

if TYPE_CHECKING:
    from PIL.Image import Image

Position = Literal["top-left", "top-right", "bottom-left", "bottom-right", "center"]


class Placement(Struct, frozen=True, kw_only=True):
    position: Position
    width: float  # This and `margin` are shares of the frame's width.
    margin: float
    opacity: float

    def region(self, image: Size, frame: Size) -> Region:
        """An image that would be taller than the frame is made smaller, and a margin that would
        push it out is made narrower. Offsets are even, for 4:2:0."""
        scale = min(self.width * frame.width / image.width, frame.height / image.height)
        width, height = max(1, round(scale * image.width)), max(1, round(scale * image.height))

        def offset(spare: int, at_start: bool) -> int:
            margin = spare / 2 if self.position == "center" else self.margin * frame.width
            margin = min(margin, spare / 2)
            return 2 * min(round((margin if at_start else spare - margin) / 2), spare // 2)

        x = offset(frame.width - width, self.position.endswith("left"))
        y = offset(frame.height - height, self.position.startswith("top"))
        return Region(x, y, width, height)


def overlay_filter(
    image: "Image", placement: Placement, out: FilterOutput, colour: Colour, folder: Path
) -> str:
    """Writes the files that it reads to `folder`, which must be FFmpeg's working directory.

    The RGBA `image` is scaled and converted once, so a frame costs only the blend.
    """
    from PIL.Image import Resampling  # Pillow is loaded on first use.

    region, name = placement.region(Size(*image.size), out.size), f"{out.label}_mark"
    scaled = image.resize((region.width, region.height), Resampling.LANCZOS, reducing_gap=3)
    scaled.putalpha(scaled.getchannel("A").point(lambda alpha: round(alpha * placement.opacity)))
    # 4:2:0 needs even sides. The added line is transparent.
    even = scaled.crop((0, 0, region.width + region.width % 2, region.height + region.height % 2))
    even.save(folder / f"{name}.png", compress_level=1, icc_profile=None)
    filters = [f"movie={name}.png"]
    if graphics.needs_mapping(colour):
        (folder / f"{name}.cube").write_text(graphics.lut(colour))
        filters += ["format=gbrap16le", f"lut3d={name}.cube"]
    filters += [
        f"scale=out_color_matrix={SCALER_MATRICES[colour.matrix or '']}:out_range=tv",
        f"format={'yuva420p10le' if out.keep_hdr else 'yuva420p'}",
        setparams(colour),
    ]
    pixels = "yuv420p10" if out.keep_hdr else "yuv420"
    return (
        f"null[{name}_under];{','.join(filters)}[{name}];"
        f"[{name}_under][{name}]overlay={region.x}:{region.y}:format={pixels}"
    )
