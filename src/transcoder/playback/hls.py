"""Renders HLS playlists (RFC 8216). Every path in them is relative."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from posixpath import basename

from transcoder.domain.segments import IndexedTrack, Track

CONTENT_TYPE = "application/vnd.apple.mpegurl"
MASTER = "master.m3u8"


def playlists(index: Sequence[IndexedTrack], complete: bool) -> dict[str, Callable[[], str]]:
    """Each playlist's path among the job's files, and the function that renders it.

    Until the stream is `complete`, they list only as many segments as every track has.
    """
    media = [each for each in index if each.track.kind != "subtitles"]
    ready = min((len(each.sizes) for each in media), default=0)
    if not ready:
        return {}
    media = [IndexedTrack(each.track, each.seconds[:ready], each.sizes[:ready]) for each in media]
    subtitles = [each.track for each in index if each.track.kind == "subtitles"]
    return {
        f"{media[0].track.stream}/{MASTER}": partial(_master_playlist, media, subtitles, complete),
        **{playlist_path(each.track): partial(_media_playlist, each, complete) for each in media},
        **{playlist_path(track): partial(_subtitle_playlist, track) for track in subtitles},
    }


def playlist_path(track: Track) -> str:
    return f"{track.stream}/{_uri(track)}"


def peak_bandwidth(track: IndexedTrack) -> int:
    pairs = zip(track.sizes, track.seconds, strict=True)
    return max(math.ceil(8 * size / round(seconds, 5)) for size, seconds in pairs)


def average_bandwidth(track: IndexedTrack) -> int:
    return min(math.ceil(8 * sum(track.sizes) / sum(track.seconds)), peak_bandwidth(track))


def _uri(track: Track) -> str:
    return f"{track.name}.m3u8" if track.kind == "subtitles" else f"{track.name}/index.m3u8"


def _media_playlist(indexed: IndexedTrack, complete: bool) -> str:
    track = indexed.track
    lines = [*_header(track, complete), f'#EXT-X-MAP:URI="{basename(track.init_path)}"']
    for number, seconds in enumerate(indexed.seconds):
        lines += (f"#EXTINF:{seconds:.5f},", basename(track.segment_path(number)))
    return _text([*lines, "#EXT-X-ENDLIST"] if complete else lines)


def _subtitle_playlist(track: Track) -> str:
    """The whole file as one segment, which the RFC allows of subtitles in a VOD playlist."""
    segment = (f"#EXTINF:{track.seconds:.5f},", f"../{track.path}")
    return _text([*_header(track, complete=True), *segment, "#EXT-X-ENDLIST"])


def _master_playlist(
    media: Sequence[IndexedTrack], subtitles: Sequence[Track], complete: bool
) -> str:
    videos = [each for each in media if each.track.kind == "video"]
    audios = [each for each in media if each.track.kind == "audio"]
    lines = ["#EXTM3U", "#EXT-X-VERSION:7", "#EXT-X-INDEPENDENT-SEGMENTS"]
    if not complete:  # Or a player would join at the newest segment, as for a live event.
        lines.append("#EXT-X-START:TIME-OFFSET=0")
    groups = ""
    if audios and (videos or len(audios) > 1):
        groups += ',AUDIO="audio"'
        names = _unique_names([each.track.language or "Audio" for each in audios])
        for at, (audio, name) in enumerate(zip(audios, names, strict=True)):
            attribute = f'CHANNELS="{audio.track.channels}"'
            lines.append(_media_tag(audio.track, name, attribute, default=at == 0))
    if subtitles:
        groups += ',SUBTITLES="subtitles"'
        names = _unique_names([track.label for track in subtitles])
        for track, name in zip(subtitles, names, strict=True):
            attribute = f"FORCED={'YES' if track.forced else 'NO'}"
            lines.append(_media_tag(track, name, attribute, default=False))
    for variant in videos or audios[:1]:
        played = [group for group in (videos and [variant], audios) if group]
        attributes = ",".join(_stream_inf(variant.track, played, complete))
        lines += (f"#EXT-X-STREAM-INF:{attributes}{groups}", _uri(variant.track))
    return _text(lines)


def _stream_inf(
    track: Track, groups: Sequence[Sequence[IndexedTrack]], complete: bool
) -> Iterator[str]:
    """A player loads one track of each group, so the largest of each counts."""

    def peak(each: IndexedTrack) -> int:
        return max(peak_bandwidth(each), 0 if complete else each.track.max_bit_rate)

    yield f"BANDWIDTH={sum(max(map(peak, group)) for group in groups)}"
    if complete:
        yield f"AVERAGE-BANDWIDTH={sum(max(map(average_bandwidth, group)) for group in groups)}"
    yield f'CODECS="{",".join(group[0].track.codecs for group in groups)}"'
    if track.kind == "video":
        yield f"RESOLUTION={track.width}x{track.height},FRAME-RATE={track.frame_rate:.3f}"
        yield "CLOSED-CAPTIONS=NONE"


def _media_tag(track: Track, name: str, attribute: str, default: bool) -> str:
    line = f'#EXT-X-MEDIA:TYPE={track.kind.upper()},GROUP-ID="{track.kind}",NAME="{name}"'
    line += f',LANGUAGE="{track.language}"' if track.language else ""
    line += f",DEFAULT={'YES' if default else 'NO'},AUTOSELECT=YES"
    return f'{line},{attribute},URI="{_uri(track)}"'


def _unique_names(names: Sequence[str]) -> Iterator[str]:
    """Names come from the upload: a quoted string can hold no quote and no line break."""
    taken: set[str] = set()
    for name in names:
        plain = re.sub(r'["\s]+', " ", "".join(c if c.isprintable() else " " for c in name)).strip()
        name, count = plain or "Track", 1
        while name in taken:
            count += 1
            name = f"{plain} {count}"
        taken.add(name)
        yield name


def _header(track: Track, complete: bool) -> list[str]:
    return [
        *("#EXTM3U", "#EXT-X-VERSION:7", f"#EXT-X-TARGETDURATION:{track.target_duration}"),
        *("#EXT-X-MEDIA-SEQUENCE:0", f"#EXT-X-PLAYLIST-TYPE:{'VOD' if complete else 'EVENT'}"),
    ]


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
