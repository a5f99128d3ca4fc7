"""Reads and writes WebVTT cues."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

CONTENT_TYPE = "text/vtt; charset=utf-8"

_TIME = r"(?:(\d{1,6}):)?(\d\d):(\d\d\.\d{3})"
_TIMING = re.compile(rf"^{_TIME} --> {_TIME}(.*)\n((?:.+\n?)*)", re.MULTILINE)


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    text: str
    settings: str = ""


def read(text: str) -> Iterator[Cue]:
    for match in _TIMING.finditer(text.replace("\r", "")):
        start, end = (
            3600 * int(match[at] or 0) + 60 * int(match[at + 1]) + float(match[at + 2])
            for at in (1, 4)
        )
        if words := match[8].strip():
            yield Cue(start, end, words, match[7])


def within(cues: Iterable[Cue], origin: float, seconds: float) -> Iterator[Cue]:
    """The cues of `seconds` from `origin`, timed from there."""
    for cue in cues:
        start, end = max(cue.start - origin, 0), min(cue.end - origin, seconds)
        if end - start >= 0.001:
            yield Cue(start, end, cue.text, cue.settings)


def write(cues: Iterable[Cue]) -> str:
    blocks = (
        f"{timestamp(cue.start)} --> {timestamp(cue.end)}{cue.settings}\n"
        + cue.text.replace("-->", "--&gt;")
        for cue in cues
    )
    return "\n\n".join(("WEBVTT", *blocks)) + "\n"


def timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
