"""Renders a DASH manifest (ISO/IEC 23009-1) of the segments that the HLS playlists list."""

import math
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from posixpath import basename, relpath
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from msgspec import Struct

from transcoder.domain.segments import IndexedTrack, Track
from transcoder.playback import hls
from transcoder.playback.published import OutputInfo, exact_rate

CONTENT_TYPE = "application/dash+xml"
MANIFEST = "manifest.mpd"

_TIMESCALE = 90_000
_ROLE = "urn:mpeg:dash:role:2011"
_CHANNELS = "urn:mpeg:dash:23003:3:audio_channel_configuration:2011"
_TILES = "http://dashif.org/guidelines/thumbnail_tile"
_IMAGE_BITS_PER_PIXEL = 2  # `bandwidth` is required, and no player adapts by an image's.
_FRAME_WIDTH = 160
_MAX_FRAMES = 100


class Frames(Struct, frozen=True):
    """Thumbnails that `thumbnail.jpg` makes on request, between two times."""

    start: float
    end: float


def sprite_sheets(outputs: Sequence[OutputInfo]) -> OutputInfo | None:
    """The first `sprites` output that gives its layout, which an older result does not."""
    usable = (each for each in outputs if each.kind == "sprites" and each.columns and each.sheets)
    return next(usable, None)


def manifest(
    index: Sequence[IndexedTrack], complete: bool, thumbnails: OutputInfo | Frames | None
) -> str:
    """Static even while the job runs, since a request for a missing segment waits for it."""
    videos, audios, subtitles = (
        [each for each in index if each.track.kind == kind and not each.track.is_empty]
        for kind in ("video", "audio", "subtitles")
    )
    main = (videos or audios)[0]
    root = Element(
        "MPD",
        xmlns="urn:mpeg:dash:schema:mpd:2011",
        profiles="urn:mpeg:dash:profile:isoff-live:2011",
        type="static",
        mediaPresentationDuration=f"PT{sum(main.seconds):.3f}S",
        minBufferTime=f"PT{main.track.target_duration}S",
    )
    period = _add(root, "Period", id=0, start="PT0S")
    if videos:
        rungs = _adaptation_set(period, "video", "video/mp4", segmentAlignment="true")
        for each in videos:
            _add_media(rungs, each, main.start, complete)
    names = hls.unique_names([a.track.label or a.track.language or "Audio" for a in audios])
    for each, name in zip(audios, names, strict=True):
        role = "main" if each is audios[0] else "alternate"
        _add_media(
            _named_set(period, each.track, "audio/mp4", name, role), each, main.start, complete
        )
    names = hls.unique_names([each.track.label for each in subtitles])
    for each, name in zip(subtitles, names, strict=True):
        _add_subtitles(period, each, name, complete)
    if videos and isinstance(thumbnails, Frames):
        _add_frames(period, thumbnails, videos[-1].track, main.start)
    elif videos and isinstance(thumbnails, OutputInfo):
        _add_sheets(period, thumbnails, main.track.stream)
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    given = {name: str(value) for name, value in attributes.items() if value is not None}
    return SubElement(parent, tag, given)


def _adaptation_set(period: Element, kind: str, mime_type: str, **others: object) -> Element:
    return _add(
        period, "AdaptationSet", id=len(period), contentType=kind, mimeType=mime_type, **others
    )


def _named_set(period: Element, track: Track, mime_type: str, name: str, role: str) -> Element:
    found = _adaptation_set(period, mime_type.partition("/")[0], mime_type, lang=track.language)
    _add(found, "Label").text = name
    _add(found, "Role", schemeIdUri=_ROLE, value=role)
    return found


def _add_media(parent: Element, indexed: IndexedTrack, origin: float, complete: bool) -> None:
    """`origin` is the time in the segments at which the presentation starts."""
    track = indexed.track
    bandwidth = hls.peak_bandwidth(indexed) if complete else track.max_bit_rate
    representation = _add(
        parent,
        "Representation",
        id=track.name,
        codecs=track.codecs,
        bandwidth=bandwidth,
        startWithSAP=1,
        width=track.width or None,
        height=track.height or None,
        frameRate=exact_rate(track.frame_rate) if track.frame_rate else None,
    )
    if track.channels:
        _add(
            representation, "AudioChannelConfiguration", schemeIdUri=_CHANNELS, value=track.channels
        )
    _add_segments(
        representation,
        indexed,
        presentationTimeOffset=round(origin * _TIMESCALE),
        initialization=relpath(track.init_path, track.stream),
    )


def _add_segments(representation: Element, indexed: IndexedTrack, **others: object) -> None:
    name = basename(indexed.track.segment_path(0)).replace("00001", "$Number%05d$", 1)
    template = _add(
        representation,
        "SegmentTemplate",
        timescale=_TIMESCALE,
        media=f"{indexed.track.name}/{name}",
        startNumber=indexed.first + 1,
        **others,
    )
    times = accumulate(indexed.seconds, initial=indexed.start)
    _add_timeline(template, [round(time * _TIMESCALE) for time in times])


def _add_timeline(template: Element, times: Sequence[int]) -> None:
    timeline = _add(template, "SegmentTimeline")
    for duration, run in groupby(end - start for start, end in pairwise(times)):
        start = None if len(timeline) else times[0]
        _add(timeline, "S", t=start, d=duration, r=len([*run]) - 1 or None)


def _add_subtitles(period: Element, indexed: IndexedTrack, name: str, complete: bool) -> None:
    """A track's segments are listed only until its whole file is sure to be there."""
    track = indexed.track
    role = "forced-subtitle" if track.forced else "subtitle"
    parent = _named_set(period, track, "text/vtt", name, role)
    representation = _add(parent, "Representation", id=track.name, bandwidth=256)
    if indexed.seconds and not complete:
        _add_segments(representation, indexed)
    else:
        _add(representation, "BaseURL").text = relpath(track.path, track.stream)


def _add_sheets(period: Element, sprites: OutputInfo, stream: str) -> None:
    seconds = sprites.interval * sprites.columns * sprites.rows
    template = _add_images(period, sprites.size, (sprites.columns, sprites.rows), seconds)
    media = relpath(sprites.sheets[0], stream).replace("-1.jpg", "-$Number$.jpg")
    template.attrib |= {"media": media, "timescale": "1000", "duration": str(round(seconds * 1000))}
    template.set("startNumber", "1")


def _add_frames(period: Element, frames: Frames, video: Track, origin: float) -> None:
    """At whole seconds, since a template can only hold an integer."""
    step = max(1, math.ceil((frames.end - frames.start) / _MAX_FRAMES))
    if not (times := range(math.ceil(frames.start), math.ceil(frames.end), step)):
        return
    height = max(1, min(round(_FRAME_WIDTH * video.height / video.width), 2 * _FRAME_WIDTH))
    template = _add_images(period, (_FRAME_WIDTH, height), (1, 1), step)
    media = f"../thumbnail.jpg?time=$Time$&width={_FRAME_WIDTH}&height={height}"
    template.attrib |= {"media": media, "timescale": "1"}
    template.set("presentationTimeOffset", str(round(origin)))
    _add_timeline(template, [*times, times[-1] + step])


def _add_images(
    period: Element, tile: tuple[int, int], layout: tuple[int, int], seconds: float
) -> Element:
    """Returns an empty template for images that each hold `layout` tiles, and cover `seconds`."""
    width, height = tile[0] * layout[0], tile[1] * layout[1]
    parent = _adaptation_set(period, "image", "image/jpeg")
    template = _add(parent, "SegmentTemplate")
    bandwidth = math.ceil(width * height * _IMAGE_BITS_PER_PIXEL / seconds)
    representation = _add(
        parent, "Representation", id="thumbnails", bandwidth=bandwidth, width=width, height=height
    )
    _add(representation, "EssentialProperty", schemeIdUri=_TILES, value="{}x{}".format(*layout))
    return template
