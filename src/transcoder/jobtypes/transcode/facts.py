"""What the result tells the client: what was found, and what was done about it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from transcoder.jobtypes.transcode.outputs import SoundFacts
from transcoder.jobtypes.transcode.recipe import Recipe, Rendition
from transcoder.media.colour import is_rgb
from transcoder.media.geometry import displayed
from transcoder.media.languages import language_tag
from transcoder.media.sound import FORMATS, Mix
from transcoder.media.source import Picture, Source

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


def details(recipe: Recipe, warnings: list[str]) -> Details:
    return Details(
        source=_found(recipe.source),
        corrections=tuple(_corrections(recipe)),
        warnings=tuple(dict.fromkeys((*recipe.warnings, *warnings))),
    )


def picture_facts(recipe: Recipe, rendition: Rendition) -> dict[str, Any]:
    """The fields of `PictureFacts`."""
    picture, encoding = recipe.source.picture, rendition.encoding
    return {
        "codec": encoding.codec,
        "width": rendition.size.width,
        "height": rendition.size.height,
        "frame_rate": round(float(rendition.grid.rate), 3),
        "frames": rendition.grid.frames,
        "encoder": encoding.encoder,
        "hdr": picture.track.hdr if picture and encoding.keep_hdr else None,
    }


def sound_facts(recipe: Recipe, mix: Mix, copied: bool = False) -> SoundFacts:
    return SoundFacts(
        codec=mix.codec,
        channels=mix.channels,
        sample_rate=mix.sample_rate,
        encoder="copy" if copied else FORMATS[mix.codec].encoder,
        language=language_tag(recipe.source.sounds[mix.sound].track.language),
    )


def _found(source: Source) -> Found:
    sound = source.sounds[0].track if source.sounds else None
    return Found(
        container=_CONTAINERS.get(source.container, source.container),
        bytes=source.bytes,
        duration_seconds=round(source.span.end - source.span.start, 3),
        video=_found_picture(source.picture) if source.picture else None,
        audio=FoundSound(
            track=sound.index,
            codec=sound.codec,
            channels=sound.channels,
            layout=sound.layout or None,
            sample_rate=sound.sample_rate,
            language=language_tag(sound.language),
        )
        if sound
        else None,
    )


def _found_picture(picture: Picture) -> FoundPicture:
    track = picture.track
    width, height = displayed(track)
    return FoundPicture(
        track=track.index,
        codec=track.codec,
        width=track.shape.size.width,
        height=track.shape.size.height,
        display_width=round(width),
        display_height=round(height),
        pixel_format=track.pixel_format,
        frame_rate=round(picture.cadence.average or float(picture.cadence.rate), 3),
        variable_frame_rate=not picture.cadence.constant,
        bitrate=track.bit_rate or None,
        rotation=track.rotation,
        mirrored=track.mirrored,
        interlaced=bool(track.interlacing),
        alpha=track.alpha,
        hdr=track.hdr,
        dolby_vision_profile=track.dolby_profile,
    )


def _corrections(recipe: Recipe) -> Iterator[str]:
    source, timeline = recipe.source, recipe.timeline
    if source.picture and (recipe.renditions or recipe.storyboards or recipe.glimpses):
        yield from _picture_corrections(recipe, source.picture)
    if any(movie.copies_picture for movie in recipe.movies):
        yield "Copied the video, which already met every rule."
    if any(movie.copies_sound for movie in recipe.movies):
        yield "Copied the audio, which already met every rule."
    for mix in (*recipe.mixes, *(recipe.ladder.mixes if recipe.ladder else ()))[:1]:
        sound = source.sounds[0]
        if sound.track.channels > 2:
            yield f"Mixed {sound.track.channels} channels down to stereo."
        if sound.track.sample_rate != mix.sample_rate:
            yield f"Resampled the audio from {sound.track.sample_rate} to {mix.sample_rate} Hz."
        if (late := sound.span.start - timeline.origin) > 0.1:
            yield f"Filled {late:.2f} s before the audio starts with silence."
        if recipe.gains and recipe.gains[0] is not None:
            yield f"Changed the volume by {recipe.gains[0]:+.1f} dB for {recipe.loudness:g} LUFS."
    if source.jumps:
        yield "Closed jumps in the timestamps."
    if source.private_tags:
        yield "Removed location and device tags."


def _picture_corrections(recipe: Recipe, picture: Picture) -> Iterator[str]:
    track, timeline = picture.track, recipe.timeline
    rate = round(float(timeline.grid.rate), 3)
    if track.rotation:
        yield f"Rotated the picture {track.rotation} degrees clockwise."
    if track.mirrored:
        yield "Mirrored the picture."
    if track.interlacing:
        yield "Deinterlaced the picture."
    if track.shape.pixel.exact != 1:
        yield f"Made pixels of shape {track.shape.pixel} square."
    if track.other_shapes:
        yield f"Held a changing size steady, at the shape of its {track.shape.size} part."
    if track.alpha:
        yield "Flattened transparency onto black."
    if track.hdr and not (
        recipe.renditions and all(r.encoding.keep_hdr for r in recipe.renditions)
    ):
        yield f"Tone-mapped {track.hdr.upper()} HDR to BT.709."
    if track.colour.full_range and not is_rgb(track):
        yield "Converted full-range levels to limited range."
    if not picture.cadence.constant:
        yield f"Put a variable or very low frame rate on a steady {rate:g} fps."
    elif picture.cadence.rate != timeline.grid.rate:
        yield f"Changed the frame rate from {float(picture.cadence.rate):.5g} to {rate:g} fps."
    if (late := max(picture.span.start, picture.cadence.first_keyframe) - timeline.origin) > 0.1:
        yield f"Held the first frame for the {late:.2f} s before the video starts."
    if (early := timeline.origin + timeline.grid.seconds - picture.span.end) > 0.4:
        yield f"Held the last frame for {early:.2f} s, until the audio ends."
