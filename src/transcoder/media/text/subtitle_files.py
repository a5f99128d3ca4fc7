"""Reads a subtitle file that a user supplied, whatever its name says."""

import codecs
import re
from dataclasses import dataclass

from transcoder.media.text import cues
from transcoder.media.text.blocks import BadLine
from transcoder.media.text.webvtt import Cue

_ASS_SECTION = re.compile(r"^[ \t\ufeff]*\[(?:Script Info|Events|V4\+? Styles)\]", re.I | re.M)
_SSA_STYLES = re.compile(r"\[V4 Styles\]", re.IGNORECASE)
_WEBVTT_HEADER = re.compile(r"\W*WEBVTT", re.IGNORECASE)
# Python codecs that no file is saved in. Punycode takes quadratic time, and the others can give
# lone surrogates, which cannot be written as UTF-8.
_NOT_FOR_FILES = ("punycode", "raw-unicode-escape", "unicode-escape", "utf-7")


@dataclass(frozen=True)
class SubtitleFile:
    cues: list[Cue]
    format: str
    encoding: str


def read(data: bytes, language: str | None, encoding: str | None = None) -> SubtitleFile:
    """Raises `ValueError`, whose text says what is wrong and on which line."""
    encoding = encoding or cues.detect_encoding(data, language)
    text = data.decode(encoding, errors="replace")
    if _WEBVTT_HEADER.match(text):
        format = "webvtt"
    elif _ASS_SECTION.search(text):
        format = "ssa" if _SSA_STYLES.search(text) else "ass"
    else:
        format = "srt"
    if not (found := cues.parse(text, format, strict=True)):
        raise ValueError("it holds no SRT, WebVTT or ASS cue")
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        number = len(f"{data[: error.start].decode(encoding, errors='replace')}.".splitlines())
        fault = f"is not {encoding} text, so give the file's `encoding`"
        raise BadLine(number, text.splitlines()[number - 1], fault) from None
    return SubtitleFile(found, format, encoding.lower())


def is_encoding(name: str) -> bool:
    try:
        if codecs.lookup(name).name in _NOT_FOR_FILES:
            return False
        return "-->".encode(name).decode(name, errors="replace") == "-->"
    except (LookupError, ValueError):
        return False
