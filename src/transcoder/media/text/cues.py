"""Turns SRT, ASS and WebVTT into cues that a browser shows as they were typed."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TextIO, cast

import chardet
import pysubs2
from pysubs2.formats.substation import SubstationFormat, parse_tags

from transcoder.media.text import blocks
from transcoder.media.text.blocks import BadLine
from transcoder.media.text.webvtt import Cue

# The legacy encodings that each language is saved in. A few words are too few to tell Western
# from Central European, so a track's language narrows the choice. English is absent, since tools
# tag a track with it by default.
_ENCODINGS = {
    "af ca da de es eu fi fr ga gl is it nb nl nn no pt sv": ("cp1252", "mac-roman", "cp850"),
    "bs cs hr hu pl ro sk sl sq": ("cp1250", "iso8859-2", "cp852"),
    "be bg mk ru uk": ("cp1251", "koi8-r", "cp866", "mac-cyrillic"),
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
# The bytes outside ASCII that a rare code page needs. Fewer read as well in Windows's, which is far
# more likely to be right. Mac Cyrillic differs from it in little but the capitals.
_MIN_BYTES = {"mac-roman": 3, "cp850": 3, "cp852": 3, "cp866": 3, "mac-cyrillic": 200}
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_SRT_STYLE = re.compile(r"(</?[biu]>)", re.IGNORECASE)
_SRT_UNSUPPORTED = re.compile(r"</?(?:font(?: [^<>]*)?|s)>|\{\\[^{}]*\}", re.IGNORECASE)
_SRT_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|lrm|rlm|#\d{1,6}|#x[0-9a-fA-F]{1,5});")
_WEBVTT_SETTING = re.compile(r"(?:vertical|line|position|size|align):[\w%.,-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\ufeff]")
_WEBVTT_MARKUP = re.compile(r"(</?(?:[biucv]|lang|ruby|rt)(?:[. ][^<>]*)?>|<[\d:.]{9,}>|&#?\w+;)")
_OVERRIDE, _DRAWING = re.compile(r"\{[^{}]*\}"), re.compile(r"\\p[1-9]")
_ASS_COMMAS = 9  # Between the ten fields of an event.
_MAX_OVERRIDES = 200  # pysubs2 takes quadratic time in them. Karaoke has a few dozen.


def read(data: bytes, format: str, language: str | None) -> list[Cue]:
    """`format` is the FFmpeg muxer that wrote `data`, and `language` a BCP 47 tag."""
    return parse(data.decode(detect_encoding(data, language), errors="replace"), format, False)


def parse(text: str, format: str, strict: bool) -> list[Cue]:
    """`format` is `srt`, `webvtt`, `ass` or `ssa`. Raises `BadLine`."""
    lines = _CONTROL.sub("", re.sub(r"\r{0,2}\n|\r", "\n", text)).split("\n")
    cues: Iterator[Cue]
    if format == "srt":
        cues = map(_from_srt, blocks.read(lines, is_webvtt=False, strict=strict))
    elif format == "webvtt":
        cues = map(_from_webvtt, blocks.read(lines, is_webvtt=True, strict=strict))
    else:
        cues = _read_ass(lines, format)
    # An empty line would end the cue.
    cleaned = (replace(cue, text=_without_blank_lines(cue.text)) for cue in cues)
    return sorted((cue for cue in cleaned if cue.text), key=lambda cue: cue.start)


def detect_encoding(data: bytes, language: str | None) -> str:
    code = (language or "und").partition("-")[0]
    own = [names for codes, names in _ENCODINGS.items() if code in codes.split()]
    legacy = [name for names in own or _ENCODINGS.values() for name in names]
    evidence = len(data) - len(data.decode("ascii", "ignore"))
    legacy = [name for name in legacy if evidence >= _MIN_BYTES.get(name, 0)]
    # Timings, styles and English lines say nothing of the encoding, and would outweigh the rest.
    # UTF-16 is told by its zero bytes, and cannot be split into lines before it is decoded.
    non_ascii = (line for line in data.splitlines() if not line.isascii())
    found = chardet.detect(
        data if b"\0" in data[:100] else b"\n".join(non_ascii),
        include_encodings=(*_UNICODE, *legacy),
        no_match_encoding=legacy[0],
        prefer_superset=True,
    )
    return found["encoding"] or "utf-8"


def _without_blank_lines(text: str) -> str:
    return "\n".join(filter(None, (line.strip() for line in text.split("\n"))))


def _from_srt(cue: Cue) -> Cue:
    words = _SRT_STYLE.sub(lambda tag: tag[0].lower(), _SRT_UNSUPPORTED.sub("", cue.text))
    parts = _SRT_STYLE.split(re.sub(r"(?i)<br ?/?>", "\n", words))
    # SRT has no entities, but files that were converted from WebVTT or a web page keep theirs.
    plain = (_SRT_ENTITY.sub(lambda entity: html.unescape(entity[0]), part) for part in parts[::2])
    parts[::2] = [html.escape(part, quote=False) for part in plain]
    return Cue(cue.start, cue.end, "".join(parts))


def _from_webvtt(cue: Cue) -> Cue:
    parts = _WEBVTT_MARKUP.split(cue.text)
    parts[::2] = [html.escape(part, quote=False) for part in parts[::2]]
    settings = "".join(
        f" {each}" for each in cue.settings.split() if _WEBVTT_SETTING.fullmatch(each)
    )
    return Cue(cue.start, cue.end, "".join(parts), settings)


def _read_ass(lines: Sequence[str], format: str) -> Iterator[Cue]:
    number = 0

    def counted() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            if line.lstrip().startswith("Dialogue:") and line.count(",") < _ASS_COMMAS:
                raise ValueError  # pysubs2 would take it for a cue with no text.
            # pysubs2 takes quadratic time in the length of what may be a section's heading.
            yield line.strip()[:200] if "[" in line.lstrip()[:4] else line

    script = pysubs2.SSAFile()
    try:
        SubstationFormat.from_file(script, cast(TextIO, counted()), format)
    except (ValueError, IndexError):
        raise BadLine(number, lines[number - 1], "has a field missing or not valid") from None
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
