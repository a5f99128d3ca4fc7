"""Writes HLS playlists (RFC 8216). Every path in them is relative."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from transcoder.media.streams import Ratio, Size

CONTENT_TYPE = "application/vnd.apple.mpegurl"
PLAYLIST, HEADER = "index.m3u8", "init.mp4"


@dataclass(frozen=True, kw_only=True)
class Stream:
    """One track's segments, in a folder of its own."""

    folder: str
    codecs: str
    seconds: Sequence[float]
    sizes: Sequence[int]
    header_bytes: int = 0
    cap: int  # Its bit rate at most, for as long as the rest of it is still to come.
    size: Size | None = None
    rate: Ratio | None = None
    channels: int = 0
    language: str | None = None

    @property
    def peak(self) -> int:
        return max(
            math.ceil(8 * b / round(s, 5)) for b, s in zip(self.sizes, self.seconds, strict=True)
        )

    @property
    def average(self) -> int:
        return min(math.ceil(8 * sum(self.sizes) / sum(self.seconds)), self.peak)


@dataclass(frozen=True, kw_only=True)
class Subtitles:
    playlist: str
    name: str
    language: str | None
    forced: bool


def segment_name(number: int) -> str:
    return f"{number + 1:05}.m4s"


def media_playlist(stream: Stream, target: int, complete: bool) -> str:
    lines = [*_opening(target, complete), f'#EXT-X-MAP:URI="{HEADER}"']
    for number, seconds in enumerate(stream.seconds):
        lines += (f"#EXTINF:{seconds:.5f},", segment_name(number))
    return _text([*lines, "#EXT-X-ENDLIST"] if complete else lines)


def subtitle_playlist(path: str, seconds: float) -> str:
    """The whole file as one segment, which the RFC allows of subtitles in a VOD playlist."""
    opening = _opening(math.ceil(seconds), complete=True)
    return _text([*opening, f"#EXTINF:{seconds:.5f},", path, "#EXT-X-ENDLIST"])


def master_playlist(
    videos: Sequence[Stream],
    audios: Sequence[Stream],
    subtitles: Sequence[Subtitles],
    complete: bool,
) -> str:
    lines = ["#EXTM3U", "#EXT-X-VERSION:7", "#EXT-X-INDEPENDENT-SEGMENTS"]
    if not complete:  # Or a player would join at the newest segment, as for a live event.
        lines.append("#EXT-X-START:TIME-OFFSET=0")
    groups = ""
    if audios and (videos or len(audios) > 1):
        groups += ',AUDIO="audio"'
        names = _distinct([audio.language or "Audio" for audio in audios])
        for audio, name in zip(audios, names, strict=True):
            lines.append(
                _rendition("AUDIO", name, audio.language, default=audio is audios[0])
                + f',CHANNELS="{audio.channels}",URI="{audio.folder}/{PLAYLIST}"'
            )
    if subtitles:
        groups += ',SUBTITLES="subtitles"'
        names = _distinct([track.name for track in subtitles])
        for track, name in zip(subtitles, names, strict=True):
            lines.append(
                _rendition("SUBTITLES", name, track.language, default=False)
                + f',FORCED={"YES" if track.forced else "NO"},URI="{track.playlist}"'
            )
    for stream in videos or audios[:1]:
        parts = [[stream], audios] if videos and audios else [(videos and [stream]) or audios]
        attributes = ",".join(_variant(stream, parts, complete))
        lines += (f"#EXT-X-STREAM-INF:{attributes}{groups}", f"{stream.folder}/{PLAYLIST}")
    return _text(lines)


def _variant(stream: Stream, parts: Sequence[Sequence[Stream]], complete: bool) -> Iterator[str]:
    """A player loads one stream of each part, so the largest of each counts."""
    peak = sum(max(s.peak if complete else max(s.cap, s.peak) for s in part) for part in parts)
    yield f"BANDWIDTH={peak}"
    if complete:
        yield f"AVERAGE-BANDWIDTH={sum(max(s.average for s in part) for part in parts)}"
    yield f'CODECS="{",".join(part[0].codecs for part in parts)}"'
    if stream.size and stream.rate:
        yield f"RESOLUTION={stream.size},FRAME-RATE={float(stream.rate):.3f},CLOSED-CAPTIONS=NONE"


def _rendition(kind: str, name: str, language: str | None, default: bool) -> str:
    line = f'#EXT-X-MEDIA:TYPE={kind},GROUP-ID="{kind.lower()}",NAME="{name}"'
    line += f',LANGUAGE="{language}"' if language else ""
    return f"{line},DEFAULT={'YES' if default else 'NO'},AUTOSELECT=YES"


def _distinct(names: Sequence[str]) -> Iterator[str]:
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


def _opening(target: int, complete: bool) -> list[str]:
    return [
        *("#EXTM3U", "#EXT-X-VERSION:7", f"#EXT-X-TARGETDURATION:{target}"),
        *("#EXT-X-MEDIA-SEQUENCE:0", f"#EXT-X-PLAYLIST-TYPE:{'VOD' if complete else 'EVENT'}"),
    ]


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
