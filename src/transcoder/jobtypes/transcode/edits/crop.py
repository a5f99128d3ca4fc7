"""`crop`: sets the region of the source's picture that every output is made from."""

import math
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.outputs.base import Request
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.geometry import displayed
from transcoder.media.probe.bars import without_bars
from transcoder.media.streams import ProbedSource, Region, Size, Spatial

_Offset = Annotated[int, Meta(ge=0, le=65_535)]
_Side = Annotated[int, Meta(ge=2, le=65_535)]


class Crop(Request, frozen=True, kw_only=True):
    """In the pixels of the upright picture, from its top left corner."""

    x: _Offset = 0
    y: _Offset = 0
    width: _Side
    height: _Side


async def with_crop(
    reader: MediaInput, source: ProbedSource, crop: Crop | Literal["auto"] | None
) -> ProbedSource:
    if not (crop and source.video):
        return source
    track = source.video.track
    size = Size(*map(math.ceil, displayed(track)))
    if not isinstance(crop, Crop):
        # Bars move when the shape changes, and are part of the layout of 3D or 360-degree video.
        if track.other_shapes or track.display_formats or track.spatial != Spatial():
            warning = "No black bars were removed: the picture changes shape, or is 3D or 360."
            return replace(source, warnings=(*source.warnings, warning))
        region = await without_bars(reader, source, size)
    elif track.spatial != Spatial():
        raise JobFailed("cannot_crop", "`crop` cannot apply to a 3D or 360-degree video.")
    elif crop.x + crop.width > size.width or crop.y + crop.height > size.height:
        raise JobFailed(
            "crop_out_of_range",
            f"`crop` reaches {crop.x + crop.width}x{crop.y + crop.height}, but the upright "
            f"picture is {size}.",
        )
    else:
        region = Region(crop.x, crop.y, crop.width, crop.height)
    if (region.width, region.height) == (size.width, size.height):
        return source
    return replace(source, video=replace(source.video, track=replace(track, region=region)))
