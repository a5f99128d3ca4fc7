"""Display sizes, output sizes, and which part of a picture goes where in an output's frame."""

import math
from fractions import Fraction
from typing import Literal

from transcoder.media.streams import Region, Size, VideoTrack

Sides = tuple[Fraction, Fraction]  # A width and a height, in square pixels.
Scaling = Literal["cover", "contain", "fill"]  # As in CSS: crop, add bars, or stretch.

_FILL_THRESHOLD = Fraction(95, 100)  # A 1916x1076 source still gets a 1080p rendition.
_ROUNDING = 2  # Pixels by which a side may differ from the exact one, since sides are even.


def displayed(track: VideoTrack) -> Sides:
    """The display size, after the container's crop, sample aspect ratio and rotation."""
    size = _stored(track)
    width, height = size.width * track.shape.sar.exact, Fraction(size.height)
    return (height, width) if track.rotation % 180 else (width, height)


def cropped(track: VideoTrack) -> Sides:
    """What the job's `crop` leaves of the display size."""
    region = track.region
    return (Fraction(region.width), Fraction(region.height)) if region else displayed(track)


def reshaped(sides: Sides, aspect: Fraction, scaling: Scaling, resolution: int) -> Size:
    """The largest frame of that aspect ratio that the picture covers, or the smallest around it,
    scaled down to `resolution`."""
    width, height = sides
    pick = min if scaling == "cover" else max
    frame = pick(width, height * aspect), pick(height, width / aspect)
    limit = size_limit(frame, resolution)
    if frame[0] <= limit.width and frame[1] <= limit.height:
        # The new side goes to the nearest even number: 9:16 of 1080 lines is 608, and not 606.
        nearest = [Fraction(2 * max(1, round(side / 2))) for side in frame]
        frame = pick(width, nearest[0]), pick(height, nearest[1])
    return fit(frame, limit)


def size_limit(sides: Sides, resolution: int) -> Size:
    """The 16:9 bounding box of a resolution, or 9:16 for portrait video."""
    width, height = sides
    frame = Size(2 * round(resolution * 8 / 9), resolution)
    return frame.turned if height > width else frame


def fit(sides: Sides, frame: Size) -> Size:
    """The largest even size within `frame` that keeps the aspect ratio, without upscaling."""
    width, height = sides
    scale = min(frame.width / width, frame.height / height, Fraction(1))

    def even(side: Fraction, limit: int) -> int:
        return max(2, min(2 * round(side * scale / 2), 2 * (min(math.floor(side), limit) // 2)))

    return Size(even(width, frame.width), even(height, frame.height))


def needs_no_upscale(sides: Sides, frame: Size) -> bool:
    width, height = sides
    return max(width / frame.width, height / frame.height) >= _FILL_THRESHOLD


def has_shape(size: Size, aspect: Fraction) -> bool:
    """Whether rounding alone explains the difference between the two aspect ratios."""
    too_wide = size.width - _ROUNDING > aspect * (size.height + _ROUNDING)
    return not too_wide and size.width + _ROUNDING >= aspect * (size.height - _ROUNDING)


def place(track: VideoTrack, frame: Size, scaling: Scaling) -> tuple[Region | None, Size]:
    """The stored pixels that are shown, if not all are, and their upright size within `frame`."""
    (width, height), picture = cropped(track), frame
    shown = width, height
    if scaling == "fill" or has_shape(frame, width / height):
        pass
    elif scaling == "cover":
        aspect = Fraction(frame.width, frame.height)
        shown = min(width, height * aspect), min(height, width / aspect)
    else:
        scale = min(frame.width / width, frame.height / height)
        picture = Size(*(2 * max(1, round(side * scale / 2)) for side in shown))
    if shown == displayed(track):
        return None, picture
    if all(
        abs(a - b) < _ROUNDING for a, b in zip(shown, (picture.width, picture.height), strict=True)
    ):
        # Scaling by one pixel would blur it all.
        shown = min(width, Fraction(picture.width)), min(height, Fraction(picture.height))
    x, y = (track.region.x, track.region.y) if track.region else (0, 0)
    corner = x + (width - shown[0]) // 2, y + (height - shown[1]) // 2
    return _stored_region(track, corner, shown), picture


def _stored(track: VideoTrack) -> Size:
    size = track.shape.size
    return Size(max(size.width - track.crop.width, 1), max(size.height - track.crop.height, 1))


def _stored_region(track: VideoTrack, corner: tuple[int, int], sides: Sides) -> Region:
    """Undoes the rotation, the mirroring and the sample aspect ratio of a displayed rectangle."""
    (full_width, full_height), size = displayed(track), _stored(track)
    x, y = corner[0] / full_width, corner[1] / full_height
    width, height = sides[0] / full_width, sides[1] / full_height
    for _ in range(track.rotation // 90):
        x, y, width, height = y, 1 - x - width, height, width
    if track.mirrored:
        x = 1 - x - width

    def pixels(start: Fraction, length: Fraction, side: int) -> tuple[int, int]:
        count = min(max(1, round(length * side)), side)
        return max(0, min(round(start * side), side - count)), count

    (left, columns), (top, rows) = pixels(x, width, size.width), pixels(y, height, size.height)
    return Region(left, top, columns, rows)
