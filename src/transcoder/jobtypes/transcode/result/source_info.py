"""The result's `source`: what the probe found."""

from msgspec import Struct

from transcoder.media.geometry import displayed
from transcoder.media.streams import ProbedSource, VideoStream
from transcoder.media.text.languages import language_tag

_CONTAINERS = {"mov": "mp4/mov", "matroska": "matroska/webm"}


class VideoSourceInfo(Struct, frozen=True, kw_only=True, rename="camel"):
    track: int
    codec: str
    width: int
    height: int
    display_width: int
    display_height: int
    pixel_format: str
    frame_rate: float
    variable_frame_rate: bool
    bitrate: int | None
    rotation: int
    mirrored: bool
    interlaced: bool
    alpha: bool
    hdr: str | None
    dolby_vision_profile: int | None


class AudioSourceInfo(Struct, frozen=True, kw_only=True, rename="camel"):
    track: int
    codec: str
    channels: int
    layout: str | None
    sample_rate: int
    language: str | None


class SourceInfo(Struct, frozen=True, kw_only=True, rename="camel"):
    container: str
    bytes: int
    duration_seconds: float
    video: VideoSourceInfo | None
    audio: AudioSourceInfo | None


def source_info(source: ProbedSource) -> SourceInfo:
    audio = source.audios[0].track if source.audios else None
    return SourceInfo(
        container=_CONTAINERS.get(source.container, source.container),
        bytes=source.bytes,
        duration_seconds=round(source.span.end - source.span.start, 3),
        video=_video_info(source.video) if source.video else None,
        audio=AudioSourceInfo(
            track=audio.index,
            codec=audio.codec,
            channels=audio.channels,
            layout=audio.layout or None,
            sample_rate=audio.sample_rate,
            language=language_tag(audio.language),
        )
        if audio
        else None,
    )


def _video_info(video: VideoStream) -> VideoSourceInfo:
    track = video.track
    width, height = displayed(track)
    return VideoSourceInfo(
        track=track.index,
        codec=track.codec,
        width=track.shape.size.width,
        height=track.shape.size.height,
        display_width=round(width),
        display_height=round(height),
        pixel_format=track.pixel_format,
        frame_rate=round(video.timing.average or float(video.timing.rate), 3),
        variable_frame_rate=not video.timing.constant,
        bitrate=track.bit_rate or None,
        rotation=track.rotation,
        mirrored=track.mirrored,
        interlaced=bool(track.interlacing),
        alpha=track.alpha,
        hdr=track.hdr,
        dolby_vision_profile=track.dolby_profile,
    )
