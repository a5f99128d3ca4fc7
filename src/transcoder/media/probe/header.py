"""Turns ffprobe's JSON into a `Header`. Any field may be missing, `N/A` or absurd."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal

from msgspec.structs import replace

from transcoder.media.streams import (
    AudioTrack,
    Chapter,
    Colour,
    HdrMetadata,
    Header,
    Ratio,
    Shape,
    Size,
    Spatial,
    SubtitleTrack,
    VideoTrack,
)

Json = Mapping[str, Any]

_UNTAGGED = ("unknown", "reserved", "unspecified", "")
_ALPHA = re.compile(r"yuva|gbrap|rgba|bgra|argb|abgr|ya\d|pal8|ayuv|vuya")
_PRIVATE = re.compile(r"location|xyz|gps|make|model|android|manufacturer", re.IGNORECASE)
_ENCRYPTED_TAGS = ("encv", "enca", "drmi", "drms", "aavd")
_DOLBY_TAGS = ("dvh1", "dvhe", "dav1")
# What a Dolby Vision stream's base layer is, by its compatibility id.
_DOLBY_BASES = {1: "smpte2084", 2: "bt709", 4: "arib-std-b67", 6: "smpte2084"}
_FIRST_FIELDS: dict[str, Literal["tff", "bff"]] = {
    "tt": "tff",
    "tb": "tff",
    "bb": "bff",
    "bt": "bff",
}


def read_header(report: Json, decodable: Collection[str]) -> Header:
    format = _object(report.get("format"))
    streams = _objects(report.get("streams"))
    tags = _tags(format)

    programs = {
        _count(stream.get("index")): at
        for at, program in enumerate(_objects(report.get("programs")))
        for stream in _objects(program.get("streams"))
    }

    def of_kind(kind: str) -> list[Json]:
        return [
            {**stream, "program": programs.get(_count(stream.get("index")))}
            for stream in streams
            if stream.get("codec_type") == kind
        ]

    seconds = number(format.get("duration"))
    return Header(
        container=_text(format, "format_name").partition(",")[0],
        brand=_text(tags, "major_brand").strip(),
        confidence=_count(format.get("probe_score")),
        start=number(format.get("start_time")) or 0,
        seconds=seconds if seconds and seconds > 0 else None,
        videos=tuple(_video(stream, decodable) for stream in of_kind("video")),
        audios=tuple(_audio(stream, decodable) for stream in of_kind("audio")),
        subtitles=tuple(_subtitle(stream, decodable) for stream in of_kind("subtitle")),
        chapters=_chapters(report),
        tracks=len(streams),
        private_tags=any(_PRIVATE.search(name) for name in tags),
    )


def with_frames(track: VideoTrack, report: Json) -> VideoTrack | None:
    """Add what only decoded frames show. None if the report has no frame."""
    frames = [frame for frame in _objects(report.get("frames")) if read_shape(frame).size.area]
    if not frames:
        return None
    first = frames[0]
    seen, stated = _colour(first), track.colour
    track = replace(
        track,
        pixel_format=_text(first, "pix_fmt") or track.pixel_format,
        colour=Colour(
            matrix=stated.matrix or seen.matrix,
            primaries=stated.primaries or seen.primaries,
            transfer=seen.transfer
            if seen.transfer == "arib-std-b67"  # Broadcast HLG has an SDR tag in the header.
            else stated.transfer or seen.transfer,
            full_range=stated.full_range or seen.full_range,
        ),
        hdr_metadata=track.hdr_metadata if track.hdr_metadata != HdrMetadata() else _hdr10(first),
        captions=any(_side_data(frame, "ATSC A53") for frame in frames),
        spatial=track.spatial if track.spatial != Spatial() else _spatial(first),
    )
    if not track.rotation and not track.mirrored:
        rotation, mirrored = _orientation(first)
        tagged = any(_orientation(frame) != (0, False) for frame in frames)
        track = replace(track, rotation=rotation, mirrored=mirrored, oriented_by_frames=tagged)
    if any(frame.get("interlaced_frame") == 1 for frame in frames):
        track = replace(track, interlacing="flagged")
    shapes = [read_shape(frame) for frame in frames]
    if len(set(shapes)) == 1:  # The container's aspect ratio then takes precedence.
        shapes = [Shape(shapes[0].size, track.shape.sar)]
    return with_shapes(replace(track, shape=shapes[0]), shapes)


def with_shapes(track: VideoTrack, shapes: Sequence[Shape]) -> VideoTrack:
    known = dict.fromkeys([track.shape, *track.other_shapes, *shapes])
    largest, *others = sorted(known, key=lambda shape: -shape.size.area * shape.sar.exact)
    return replace(track, shape=largest, other_shapes=tuple(others[:16]))


def number(value: object) -> float | None:
    """A finite number, from a number, its text, or a fraction's text."""
    try:
        top, _, bottom = str(value).partition("/")
        found = float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        return None
    return found if math.isfinite(found) and abs(found) < 1e15 else None


def _common(stream: Json, decodable: Collection[str]) -> dict[str, Any]:
    tags, tag = _tags(stream), _text(stream, "codec_tag_string")
    codec = _text(stream, "codec_name")
    language = _text(tags, "language")
    valid = re.fullmatch(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3}", language) and language != "und"
    return {
        "index": _count(stream.get("index")),
        "codec": codec if codec not in _UNTAGGED else re.sub(r"[^\w\[\]-]", "", tag) or "unknown",
        "profile": _text(stream, "profile"),
        "language": language if valid else None,
        "program": _count(stream.get("program")),
        "default": _has_disposition(stream, "default"),
        "decodable": codec in decodable,
        "encrypted": tag in _ENCRYPTED_TAGS
        or "enc_key_id" in tags
        or bool(_side_data(stream, "Encryption")),
        "bit_rate": _count(stream.get("bit_rate")),
        "stated_packets": _count(stream.get("nb_frames")),
        "stated_seconds": number(stream.get("duration")),
        "start": number(stream.get("start_time")),
    }


def _video(stream: Json, decodable: Collection[str]) -> VideoTrack:
    rotation, mirrored = _orientation(stream)
    crop = _side_data(stream, "Frame Cropping")
    left, right, top, bottom = (
        _count(crop.get(f"crop_{side}")) for side in ("left", "right", "top", "bottom")
    )
    colour, dolby_profile = _dolby_vision(stream, _colour(stream))
    rates = (_ratio(stream.get("avg_frame_rate")), _ratio(stream.get("r_frame_rate")))
    interlacing = _FIRST_FIELDS.get(_text(stream, "field_order"))
    pixel_format = _text(stream, "pix_fmt")
    return VideoTrack(
        **_common(stream, decodable),
        shape=read_shape(stream),
        crop=Size(left + right, top + bottom),
        pixel_format=pixel_format,
        colour=colour,
        hdr_metadata=_hdr10(stream),
        spatial=_spatial(stream),
        dolby_profile=dolby_profile,
        rotation=rotation,
        mirrored=mirrored,
        # MPEG-2 mixes film and video in one stream, and its per-frame flags are reliable.
        interlacing="flagged"
        if interlacing and stream.get("codec_name") == "mpeg2video"
        else interlacing,
        alpha=bool(_ALPHA.match(pixel_format)) or _tags(stream).get("alpha_mode") == "1",
        is_still=_has_disposition(stream, "attached_pic", "timed_thumbnails", "still_image"),
        reorder_depth=min(_count(stream.get("has_b_frames")), 16),
        stated_rates=tuple(rate for rate in rates if rate),
    )


def _audio(stream: Json, decodable: Collection[str]) -> AudioTrack:
    return AudioTrack(
        **_common(stream, decodable),
        channels=_count(stream.get("channels")),
        sample_rate=_count(stream.get("sample_rate")),
        layout=_text(stream, "channel_layout"),
        secondary=_has_disposition(stream, "comment", "visual_impaired", "descriptions"),
    )


def _subtitle(stream: Json, decodable: Collection[str]) -> SubtitleTrack:
    return SubtitleTrack(
        **_common(stream, decodable),
        title=_text(_tags(stream), "title")[:80] or None,
        forced=_has_disposition(stream, "forced"),
    )


def read_shape(video: Json) -> Shape:
    pixel = _ratio(video.get("sample_aspect_ratio"))
    return Shape(
        Size(_count(video.get("width")), _count(video.get("height"))),
        pixel if pixel and 0.1 <= float(pixel) <= 10 else Ratio(),
    )


def _colour(video: Json) -> Colour:
    def tag(key: str) -> str | None:
        return None if _text(video, key) in _UNTAGGED else _text(video, key)

    return Colour(
        matrix=tag("color_space"),
        primaries=tag("color_primaries"),
        transfer=tag("color_transfer"),
        full_range=tag("color_range") == "pc" or _text(video, "pix_fmt").startswith("yuvj"),
    )


def _dolby_vision(stream: Json, colour: Colour) -> tuple[Colour, int | None]:
    """The base layer's colour, which has no transfer if that layer cannot be shown alone."""
    record = _side_data(stream, "DOVI configuration")
    if not record:
        bare = stream.get("codec_tag_string") in _DOLBY_TAGS and colour.transfer is None
        return colour, 5 if bare else None
    base = _DOLBY_BASES.get(_count(record.get("dv_bl_signal_compatibility_id")))
    profile = _count(record.get("dv_profile"))
    if base is None and profile not in (5, 10, 20):  # Older records have no compatibility id.
        base = colour.transfer
    return replace(colour, transfer=base), profile


def _hdr10(video: Json) -> HdrMetadata:
    display, content = (_side_data(video, "Mastering display"), _side_data(video, "Content light"))
    names = [f"{name}_{axis}" for name in ("green", "blue", "red", "white_point") for axis in "xy"]
    points = [number(display.get(name)) for name in names]
    return HdrMetadata(
        chromaticities=tuple(point for point in points if point) if all(points) else (),
        display_max=number(display.get("max_luminance")) or 0,
        display_min=number(display.get("min_luminance")) or 0,
        content_max=_count(content.get("max_content")),
        content_average=_count(content.get("max_average")),
    )


def _spatial(video: Json) -> Spatial:
    stereo, sphere = _side_data(video, "Stereo 3D"), _side_data(video, "Spherical Mapping")
    layout, projection = _text(stereo, "type"), _text(sphere, "projection")
    size = read_shape(video).size
    top, bottom, left, right = (
        _count(sphere.get(f"bound_{side}")) for side in ("top", "bottom", "left", "right")
    )
    height, width = max(top + size.height + bottom, 1), max(left + size.width + right, 1)
    yaw, pitch, roll = (number(sphere.get(angle)) or 0 for angle in ("yaw", "pitch", "roll"))
    return Spatial(
        stereo=None if layout in ("", "2D", "unspecified") else layout,
        inverted=stereo.get("inverted") == 1,
        projection=None if projection in ("", "rectilinear") else projection,
        pose=(yaw, pitch, roll),
        bounds=(top / height, bottom / height, left / width, right / width),
        padding=_count(sphere.get("padding")),
    )


def _chapters(report: Json) -> tuple[Chapter, ...]:
    chapters = (
        Chapter(
            number(chapter.get("start_time")) or 0,
            number(chapter.get("end_time")) or 0,
            _text(_tags(chapter), "title"),
        )
        for chapter in _objects(report.get("chapters"))
    )
    return tuple(sorted(chapters, key=lambda chapter: chapter.start))


def _orientation(video: Json) -> tuple[int, bool]:
    matrix = _side_data(video, "Display Matrix", "3x3 displaymatrix")
    return read_orientation(_text(matrix, "displaymatrix"))


def read_orientation(matrix: str) -> tuple[int, bool]:
    """The nearest quarter turn of a display matrix, and whether it mirrors."""
    rows = re.findall(r": +(-?\d{1,10}) +(-?\d{1,10})", matrix)
    if len(rows) != 3:
        return 0, False
    (a, b), (c, d) = (map(int, row) for row in rows[:2])
    mirrored = a * d - b * c < 0
    if mirrored:
        a, b = -a, -b
    return round(math.degrees(math.atan2(b, a)) / 90) % 4 * 90, mirrored


def _side_data(owner: Json, *kinds: str) -> Json:
    for data in _objects(owner.get("side_data_list")):
        if _text(data, "side_data_type").startswith(kinds):
            return data
    return {}


def _ratio(value: object) -> Ratio | None:
    match = re.fullmatch(r"([1-9][0-9]{0,9})[/:]([1-9][0-9]{0,9})", str(value))
    return Ratio.of(Fraction(int(match[1]), int(match[2]))) if match else None


def _has_disposition(stream: Json, *names: str) -> bool:
    return any(_object(stream.get("disposition")).get(name) == 1 for name in names)


def _count(value: object) -> int:
    return max(0, int(number(value) or 0))


def _tags(owner: Json) -> Json:
    return {name.lower(): value for name, value in _object(owner.get("tags")).items()}


def _text(owner: Json, key: str) -> str:
    value = owner.get(key)
    return value if isinstance(value, str) else ""


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
