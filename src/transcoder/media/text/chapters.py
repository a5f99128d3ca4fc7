"""Moves a source's chapters onto the output's clock, and writes them for FFmpeg to mux."""

import re
from collections.abc import Sequence

from transcoder.media.streams import Chapter
from transcoder.media.text.webvtt import timestamp

MAX_IN_COMMENTS = 1000  # Vorbis comment keys have three digits.

_MIN_SECONDS = 0.05


def within(chapters: Sequence[Chapter], origin: float, seconds: float) -> list[Chapter]:
    """Each lasts until the next, since an MP4 stores only their starts."""
    starts = [max(chapter.start - origin, 0) for chapter in chapters]
    kept = [
        Chapter(start, min(end, seconds), chapter.title)
        for chapter, start, end in zip(chapters, starts, [*starts[1:], seconds], strict=False)
        if min(end, seconds) - start >= _MIN_SECONDS
    ]
    if not kept or kept[0].start == 0:
        return kept
    # Players start an MP4's first chapter at 0, whatever it states.
    if kept[0].start < _MIN_SECONDS * 2:
        return [Chapter(0, kept[0].end, kept[0].title), *kept[1:]]
    return [Chapter(0, kept[0].start, ""), *kept]


def ffmetadata(chapters: Sequence[Chapter]) -> str:
    lines = [";FFMETADATA1"]
    for chapter in chapters:
        lines += ("[CHAPTER]", "TIMEBASE=1/1000", f"START={round(chapter.start * 1000)}")
        lines += (f"END={round(chapter.end * 1000)}", f"title={_escaped(chapter.title)}")
    return "\n".join(lines) + "\n"


def vorbis_comments(chapters: Sequence[Chapter]) -> str:
    """As plain tags. FFmpeg writes no chapters into FLAC, and rounds their seconds up in Ogg."""
    lines = [";FFMETADATA1"]
    for number, chapter in enumerate(chapters):
        lines.append(f"CHAPTER{number:03}={timestamp(chapter.start)}")
        lines.append(f"CHAPTER{number:03}NAME={_escaped(chapter.title)}")
    return "\n".join(lines) + "\n"


def _escaped(title: str) -> str:
    # FFmpeg reads a final backslash as escaping the line's end, even if it is escaped itself.
    line = re.sub(r"[\x00-\x1f]+", " ", title[:1000]).rstrip("\\")
    return re.sub(r"[=;#\\]", r"\\\g<0>", line)
