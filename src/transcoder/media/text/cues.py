"""Turns SRT, ASS and WebVTT into cues that a browser shows as they were typed."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace

import chardet
import pysubs2
from pysubs2.formats.substation import parse_tags

from transcoder.media.text import webvtt
from transcoder.media.text.webvtt import Cue

# The legacy encodings that each language is saved in. A few words are too few to tell Western
# from Central European, so a track's language narrows the choice. English is absent, since tools
# tag a track with it by default.
_ENCODINGS = {
    "af ca da de es eu fi fr ga gl is it nb nl nn no pt sv": ("cp1252",),
    "bs cs hr hu pl ro sk sl sq": ("cp1250", "iso8859-2"),
    "be bg mk ru uk": ("cp1251", "koi8-r"),
    "sr": ("cp1250", "cp1251"),
    "el": ("cp1253", "iso8859-7"),
    "tr": ("cp1254",),
    "he": ("cp1255",),
    "ar fa ur": ("cp1256",),
    "et lt lv": ("cp1257",),
    "vi": ("cp1258",),
    "th": ("cp874",),
    "ja": ("cp932", "euc-jp"),
    "ko": ("cp949",),
    "zh": ("gb18030", "big5"),
}
_SRT_TIME = r"(\d+):(\d\d):(\d\d),(\d{3})"
_SRT_TIMING = re.compile(rf"^\d+\n{_SRT_TIME} --> {_SRT_TIME}.*\n", re.MULTILINE)
_SRT_STYLE = re.compile(r"(</?[biu]>)", re.IGNORECASE)
_SRT_UNSUPPORTED = re.compile(r"</?(?:font(?: [^<>]*)?|s)>|\{\\[^{}]*\}", re.IGNORECASE)
_WEBVTT_MARKUP = re.compile(r"(</?(?:[biucv]|lang|ruby|rt)(?:[. ][^<>]*)?>|<[\d:.]{9,}>|&#?\w+;)")
_OVERRIDE, _DRAWING = re.compile(r"\{[^{}]*\}"), re.compile(r"\\p[1-9]")
_MAX_OVERRIDES = 200  # pysubs2 takes quadratic time in them. Karaoke has a few dozen.


def read(data: bytes, format: str, language: str | None) -> list[Cue]:
    """`format` is the FFmpeg muxer that wrote `data`, and `language` a BCP 47 tag."""
    text = _decode(data, language).replace("\r\n", "\n").replace("\r", "\n")
    cues = {"srt": _read_srt, "ass": _read_ass, "webvtt": _read_webvtt}[format](text)
    # An empty line would end the cue.
    cleaned = (replace(cue, text=re.sub(r"\s*\n\s*", "\n", cue.text.strip())) for cue in cues)
    return sorted((cue for cue in cleaned if cue.text), key=lambda cue: cue.start)


def _decode(data: bytes, language: str | None) -> str:
    code = (language or "und").partition("-")[0]
    own = [names for codes, names in _ENCODINGS.items() if code in codes.split()]
    legacy = [name for names in own or _ENCODINGS.values() for name in names]
    # Timings, styles and English lines say nothing of the encoding, and would outweigh the rest.
    non_ascii = b"\n".join(line for line in data.splitlines() if not line.isascii())
    found = chardet.detect(
        non_ascii, include_encodings=("utf-8", *legacy), no_match_encoding=legacy[0]
    )
    return data.decode(found["encoding"] or "utf-8", errors="replace")


def _read_srt(text: str) -> Iterator[Cue]:
    parts = _SRT_TIMING.split(text)[1:]
    for at in range(0, len(parts), 9):
        start, end = (
            3600 * int(h) + 60 * int(m) + int(s) + int(ms) / 1000
            for h, m, s, ms in (parts[at : at + 4], parts[at + 4 : at + 8])
        )
        words = _SRT_STYLE.sub(lambda tag: tag[0].lower(), _SRT_UNSUPPORTED.sub("", parts[at + 8]))
        yield Cue(start, end, _escaped(re.sub(r"(?i)<br ?/?>", "\n", words), _SRT_STYLE))


def _read_webvtt(text: str) -> Iterator[Cue]:
    return (replace(cue, text=_escaped(cue.text, _WEBVTT_MARKUP)) for cue in webvtt.read(text))


def _read_ass(text: str) -> Iterator[Cue]:
    script = pysubs2.SSAFile.from_string(text, "ass")
    for event in (event for event in script if not event.is_comment):
        style = script.styles.get(event.style, pysubs2.SSAStyle.DEFAULT_STYLE)
        raw = event.text
        if raw.count("{") > _MAX_OVERRIDES:
            raw = "" if _DRAWING.search(raw) else _OVERRIDE.sub("", raw)
        runs = parse_tags(raw, style, script.styles)
        words = "".join(_styled(run, own) for run, own in runs if not own.drawing)
        yield Cue(event.start / 1000, event.end / 1000, words)


def _styled(text: str, style: pysubs2.SSAStyle) -> str:
    text = html.escape(text, quote=False).replace("\\h", "\N{NO-BREAK SPACE}")
    text = text.replace("\\N", "\n").replace("\\n", "\n")
    for tag, applies in (("i", style.italic), ("b", style.bold), ("u", style.underline)):
        text = f"<{tag}>{text}</{tag}>" if applies and text.strip() else text
    return text


def _escaped(text: str, markup: re.Pattern[str]) -> str:
    """HTML-escapes all but the matches of `markup`, which must have exactly one group."""
    parts = markup.split(text)
    parts[::2] = [html.escape(part, quote=False) for part in parts[::2]]
    return "".join(parts)
