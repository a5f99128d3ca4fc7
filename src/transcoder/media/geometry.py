"""Display sizes and output sizes."""

import math
from fractions import Fraction

from transcoder.media.streams import Size, VideoTrack

_FILL_THRESHOLD = Fraction(95, 100)  # A 1916x1076 source still gets a 1080p rendition.


def displayed(track: VideoTrack) -> tuple[Fraction, Fraction]:
    """The display size, after cropping, sample aspect ratio and rotation."""
    size = track.shape.size
    width = max(size.width - track.crop.width, 1) * track.shape.sar.exact
    height = Fraction(max(size.height - track.crop.height, 1))
    return (height, width) if track.rotation % 180 else (width, height)


def size_limit(track: VideoTrack, resolution: int) -> Size:
    """The 16:9 bounding box of a resolution, or 9:16 for portrait video."""
    width, height = displayed(track)
    frame = Size(2 * round(resolution * 8 / 9), resolution)
    return frame.turned if height > width else frame


def fit(track: VideoTrack, frame: Size) -> Size:
    """The largest even size within `frame` that keeps the aspect ratio, without upscaling."""
    width, height = displayed(track)
    scale = min(frame.width / width, frame.height / height, Fraction(1))

    def even(side: Fraction, limit: int) -> int:
        return max(2, min(2 * round(side * scale / 2), 2 * (min(math.floor(side), limit) // 2)))

    return Size(even(width, frame.width), even(height, frame.height))


def needs_no_upscale(track: VideoTrack, frame: Size) -> bool:
    width, height = displayed(track)
    return max(width / frame.width, height / frame.height) >= _FILL_THRESHOLD
