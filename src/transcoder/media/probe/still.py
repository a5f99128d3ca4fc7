"""Turns a still image into an input that plays like a video of one frame."""

from pathlib import Path

from PIL import Image

from transcoder.media.streams import (
    IMAGE_CONTAINER,
    FrameTiming,
    ProbedSource,
    Ratio,
    Shape,
    Size,
    TimeRange,
    VideoStream,
    VideoTrack,
)

_RATE = 25  # What FFmpeg assumes for an image.


def write_still(image: Image.Image, copy: Path, longest_side: int) -> ProbedSource:
    """Writes an opaque copy of an RGBA image as PNG, and describes it.

    Every frame of the clip is scaled from the copy, so it is no larger than a frame can show.
    """
    image.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    flat = Image.new("RGB", image.size)
    flat.paste(image, mask=image)
    flat.save(copy, "PNG", compress_level=1)
    track = VideoTrack(index=0, codec="png", shape=Shape(Size(*flat.size)), pixel_format="rgb24")
    timing = FrameTiming(rate=Ratio(_RATE), frames=1, last_frame=0, first_keyframe=0)
    return ProbedSource(
        container=IMAGE_CONTAINER, video=VideoStream(track, TimeRange(0, 1 / _RATE), timing)
    )
