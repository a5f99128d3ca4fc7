"""What the result tells the client about the source and about each track that was made."""

from typing import Any

from msgspec import Struct

from transcoder.jobtypes.transcode.outputs import SoundFacts
from transcoder.jobtypes.transcode.recipe import Recipe, Rendition
from transcoder.media.codecs.audio import FORMATS, AudioEncoding
from transcoder.media.geometry import displayed
from transcoder.media.streams import Source, VideoStream
from transcoder.media.text.languages import language_tag

_CONTAINERS = {"mov": "mp4/mov", "matroska": "matroska/webm"}


class FoundPicture(Struct, frozen=True, kw_only=True, rename="camel"):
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


class FoundSound(Struct, frozen=True, kw_only=True, rename="camel"):
    track: int
    codec: str
    channels: int
    layout: str | None
    sample_rate: int
    language: str | None


class Found(Struct, frozen=True, kw_only=True, rename="camel"):
    container: str
    bytes: int
    duration_seconds: float
    video: FoundPicture | None
    audio: FoundSound | None


class Details(Struct, frozen=True, kw_only=True):
    source: Found
    corrections: tuple[str, ...]
    warnings: tuple[str, ...]


def details(recipe: Recipe, corrections: list[str], warnings: list[str]) -> Details:
    return Details(
        source=_found(recipe.source),
        corrections=tuple(dict.fromkeys(corrections)),
        warnings=tuple(dict.fromkeys((*recipe.warnings, *warnings))),
    )


def picture_facts(recipe: Recipe, rendition: Rendition) -> dict[str, Any]:
    """The fields of `PictureFacts`."""
    video, encoding = recipe.source.video, rendition.encoding
    return {
        "codec": encoding.codec,
        "width": rendition.size.width,
        "height": rendition.size.height,
        "frame_rate": round(float(rendition.grid.rate), 3),
        "frames": rendition.grid.frames,
        "encoder": encoding.encoder,
        "hdr": video.track.hdr if video and encoding.keep_hdr else None,
    }


def sound_facts(recipe: Recipe, mix: AudioEncoding, copied: bool = False) -> SoundFacts:
    return SoundFacts(
        codec=mix.codec,
        channels=mix.channels,
        sample_rate=mix.sample_rate,
        encoder="copy" if copied else FORMATS[mix.codec].encoder,
        language=language_tag(recipe.source.audios[mix.audio].track.language),
    )


def _found(source: Source) -> Found:
    audio = source.audios[0].track if source.audios else None
    return Found(
        container=_CONTAINERS.get(source.container, source.container),
        bytes=source.bytes,
        duration_seconds=round(source.span.end - source.span.start, 3),
        video=_found_picture(source.video) if source.video else None,
        audio=FoundSound(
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


def _found_picture(video: VideoStream) -> FoundPicture:
    track = video.track
    width, height = displayed(track)
    return FoundPicture(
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
