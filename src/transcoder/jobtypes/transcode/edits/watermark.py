"""`watermark`: an image over every frame of every output."""

from typing import Annotated

from msgspec import Meta

from transcoder.jobtypes.transcode.outputs.base import Request
from transcoder.media.filters.watermark import Placement, Position
from transcoder.plugin import Input


class Watermark(Request, frozen=True, kw_only=True):
    """A PNG, JPEG or WebP image. `width` and `margin` are shares of the output's width."""

    input: Input
    position: Position = "bottom-right"
    width: Annotated[float, Meta(gt=0, le=1)] = 0.15
    margin: Annotated[float, Meta(ge=0, le=0.5)] = 0.03
    opacity: Annotated[float, Meta(ge=0, le=1)] = 1

    @property
    def placement(self) -> Placement:
        return Placement(
            position=self.position, width=self.width, margin=self.margin, opacity=self.opacity
        )
