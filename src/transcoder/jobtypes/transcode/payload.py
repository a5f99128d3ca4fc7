"""The `transcode` payload: what a client may ask for."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from transcoder.media.codecs.audio import AudioCodec
from transcoder.media.codecs.video import Codec, Quality, Speed

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$(?!\n)")]
Resolution = Annotated[int, Meta(ge=64, le=4320)]
Time = Annotated[float, Meta(ge=0, le=1e7)]
FrameRate = Annotated[float, Meta(ge=1, le=60)]


class Request(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


class Wish(Request, frozen=True, kw_only=True, tag_field="kind"):
    name: Name | None = None

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Video(Wish, frozen=True, kw_only=True, tag="video"):
    """One file with video and audio."""

    resolution: Resolution = 720
    codec: Codec = "h264"
    container: Literal["mp4", "webm"] | None = None
    quality: Quality = "standard"
    max_bitrate: Annotated[int, Meta(ge=20_000, le=500_000_000)] | None = None
    max_frame_rate: FrameRate = 60
    max_bytes: Annotated[int, Meta(ge=1, le=1 << 50)] | None = None
    keep_hdr: bool = False


class Hls(Wish, frozen=True, kw_only=True, tag="hls"):
    """A ladder of renditions in fMP4 segments."""

    resolutions: Annotated[tuple[Resolution, ...], Meta(min_length=1, max_length=8)] = (
        360,
        720,
        1080,
    )
    codec: Literal["h264", "hevc", "av1"] = "h264"
    quality: Quality = "standard"
    max_frame_rate: FrameRate = 60
    segment_seconds: Annotated[float, Meta(ge=1, le=10)] = 4


class Audio(Wish, frozen=True, kw_only=True, tag="audio"):
    """The audio alone."""

    codec: AudioCodec = "aac"
    bitrate: Annotated[int, Meta(ge=32_000, le=320_000)] | None = None


class Poster(Wish, frozen=True, kw_only=True, tag="poster"):
    """One frame as an image."""

    format: Literal["jpeg", "png", "webp"] = "jpeg"
    at: Time | None = None
    resolution: Resolution = 1080


class Sprites(Wish, frozen=True, kw_only=True, tag="sprites"):
    """Sheets of thumbnails, and a WebVTT storyboard that points into them."""

    interval: Annotated[float, Meta(ge=0.1, le=3600)] | None = None
    width: Annotated[int, Meta(ge=32, le=640)] = 160
    columns: Annotated[int, Meta(ge=1, le=20)] = 10
    rows: Annotated[int, Meta(ge=1, le=20)] = 10


class Preview(Wish, frozen=True, kw_only=True, tag="preview"):
    """A short silent loop."""

    format: Literal["webp", "gif", "mp4"] = "webp"
    at: Time | None = None
    seconds: Annotated[float, Meta(ge=0.5, le=30)] = 3
    resolution: Annotated[int, Meta(ge=64, le=720)] = 180


class Subtitles(Wish, frozen=True, kw_only=True, tag="subtitles"):
    """Each embedded text track as WebVTT."""


AnyWish = Video | Hls | Audio | Poster | Sprites | Preview | Subtitles
Loudness = Annotated[float, Meta(ge=-40, le=-5)]


class Trim(Request, frozen=True, kw_only=True):
    start: Time = 0
    end: Time | None = None


class TranscodePayload(Request, frozen=True, kw_only=True):
    """Give `preset` or `outputs`. With neither, the preset is `720p`."""

    preset: Annotated[str, Meta(max_length=64)] | None = None
    outputs: tuple[AnyWish, ...] | None = None
    trim: Trim | None = None
    loudness: Loudness | None = None
    speed: Speed | None = None
    allow_partial: bool = False
