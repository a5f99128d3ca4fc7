"""Renders HLS playlists (RFC 8216). Every path in them is relative."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from posixpath import basename

from transcoder.domain.segments import IndexedTrack, Track

CONTENT_TYPE = "application/vnd.apple.mpegurl"
MASTER = "master.m3u8"

_JOINERS = "\u200c\u200d"  # Persian and emoji need them.


def playlists(index: Sequence[IndexedTrack], complete: bool) -> dict[str, Callable[[], str]]:
    """Each playlist's path among the job's files, and the function that renders it.

    The master gives measured bit rates once the stream is `complete`, and ceilings before.
    """
    media = [each for each in index if each.track.kind != "subtitles"]
    if not media:
        return {}
    subtitles = [each.track for each in index if each.track.kind == "subtitles"]
    subtitles = [track for track in subtitles if not track.is_empty]
    return {
        f"{media[0].track.stream}/{MASTER}": partial(_master_playlist, media, subtitles, complete),
        **{playlist_path(each.track): partial(_media_playlist, each) for each in index},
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


def _media_playlist(indexed: IndexedTrack) -> str:
    track = indexed.track
    lines = [
        *("#EXTM3U", "#EXT-X-VERSION:7", f"#EXT-X-TARGETDURATION:{track.target_duration}"),
        *("#EXT-X-MEDIA-SEQUENCE:0", "#EXT-X-PLAYLIST-TYPE:VOD"),
    ]
    folder = f"{track.name}/" if track.kind == "subtitles" else ""
    if track.kind != "subtitles":
        lines.append(f'#EXT-X-MAP:URI="{basename(track.init_path)}"')
    elif not indexed.seconds:  # The whole file as one segment, which the RFC allows in VOD.
        lines += (f"#EXTINF:{track.seconds:.5f},", f"../{track.path}")
    for number, seconds in enumerate(indexed.seconds, indexed.first):
        lines += (f"#EXTINF:{seconds:.5f},", folder + basename(track.segment_path(number)))
    return _text([*lines, "#EXT-X-ENDLIST"])


def _master_playlist(
    media: Sequence[IndexedTrack], subtitles: Sequence[Track], complete: bool
) -> str:
    videos = [each for each in media if each.track.kind == "video"]
    audios = [each for each in media if each.track.kind == "audio"]
    lines = ["#EXTM3U", "#EXT-X-VERSION:7", "#EXT-X-INDEPENDENT-SEGMENTS"]
    groups = ""
    if audios and (videos or len(audios) > 1):
        groups += ',AUDIO="audio"'
        names = unique_names([a.track.label or a.track.language or "Audio" for a in audios])
        for at, (audio, name) in enumerate(zip(audios, names, strict=True)):
            attribute = f'CHANNELS="{audio.track.channels}"'
            lines.append(_media_tag(audio.track, name, attribute, default=at == 0))
    if subtitles:
        groups += ',SUBTITLES="subtitles"'
        names = unique_names([track.label for track in subtitles])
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
        return peak_bandwidth(each) if complete else each.track.max_bit_rate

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


def unique_names(names: Sequence[str]) -> Iterator[str]:
    """Names come from the upload: a quoted string can hold no quote and no line break."""
    taken: set[str] = set()
    for name in names:
        kept = (c if c.isprintable() or c in _JOINERS else " " for c in name)
        plain = re.sub(r'["\s]+', " ", "".join(kept)).strip()
        name, count = plain or "Track", 1
        while name in taken:
            count += 1
            name = f"{plain} {count}"
        taken.add(name)
        yield name


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
