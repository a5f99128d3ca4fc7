"""Lays WebVTT cues out for one size of frame, as an ASS script that libass draws."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from transcoder.media.streams import Size
from transcoder.media.text.fonts import Font, main_font
from transcoder.media.text.webvtt import Cue

_TAG = re.compile(r"(<[^<>]*>)")
_STYLE_TAG = re.compile(r"<(/?)([biu])[.> ]")
_RUBY_TEXT = re.compile(r"<rt\b.*?(</rt>|(?=</ruby>))", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_SOFT_BREAK = re.compile(r"\n(?!(?:<[^<>]*>)*\s*(?:[-\u2013\u2014]|&gt;&gt;))")  # No new speaker.
# After a backslash, a word joiner keeps `\N` and `\h` from being read as commands.
_ESCAPES = str.maketrans({"\\": "\\\u2060", "{": "\\{", "}": "\\}", "\n": "\\N"})
_SIDE_MARGIN = 0.05
_NO_LINE_START = "\u3001\u3002\uff0c\uff01\uff1f\u300d\u300f\uff09\u30fc"  # CJK punctuation.


def plain_text(cue: Cue) -> str:
    return "".join(_words(part) for part in _parts(cue.text)[::2])


def script(cues: Iterable[Cue], frame: Size, fonts: Mapping[str, Font], white: float) -> str:
    """`fonts` has the font of each character. `white` is the text's level, from 0 to 1."""
    is_narrow = frame.width < 1.3 * frame.height
    # A phone shows an upright video at a smaller size, with its own controls over the bottom.
    em = min(frame.width, frame.height) * (0.058 if frame.height > frame.width else 0.05)
    bottom = frame.height * (0.16 if frame.height > frame.width else 0.06)
    side, main, level = round(frame.width * _SIDE_MARGIN), main_font(), f"{round(255 * white):02X}"
    lines = [
        "[Script Info]",
        "ScriptType: v4.00+",
        f"PlayResX: {frame.width}",
        f"PlayResY: {frame.height}",
        "ScaledBorderAndShadow: yes",
        "Kerning: yes",
        "[V4+ Styles]",
        "Format: Name, Fontname, Fontsize, PrimaryColour, OutlineColour, BorderStyle, Outline, "
        "Shadow, Alignment, MarginL, MarginR, MarginV, ScaleX, ScaleY, Encoding",
        # Encoding -1 takes each line's direction from its text, for Arabic and Hebrew.
        f"Style: Default,{main.family},{em * main.line_height:.2f},&H00{level * 3},&H00000000,1,"
        f"{em / 12:.2f},0,2,{side},{side},{round(bottom)},100,100,-1",
        "[Events]",
        "Format: Start, End, Style, Text",
    ]
    for cue in cues:
        # Lines that were broken for a wide frame would wrap again, and leave single words.
        text = _SOFT_BREAK.sub(" ", cue.text) if is_narrow else cue.text
        marked_up = "".join(_marked_up(text, fonts, em, (frame.width - 2 * side) / em))
        lines.append(f"Dialogue: {_time(cue.start)},{_time(cue.end)},Default,{marked_up}")
    return "\n".join(lines) + "\n"


def _parts(text: str) -> list[str]:
    """Text and tags in turn."""
    return _TAG.split(_RUBY_TEXT.sub("", text))


def _words(part: str) -> str:
    return unicodedata.normalize("NFC", _CONTROL.sub(" ", html.unescape(part)))


def _marked_up(text: str, fonts: Mapping[str, Font], em: float, line_ems: float) -> Iterator[str]:
    current, unbroken = main_font(), 0.0

    def with_break(character: str) -> str:
        """libass wraps only at spaces, which Chinese, Japanese and Thai do not have."""
        nonlocal unbroken
        width = _ems(character)
        unbroken = 0 if character.isspace() else unbroken + width
        if width and unbroken > line_ems - 1 and character not in _NO_LINE_START:
            unbroken = width
            return f"\n{character}"
        return character

    for at, part in enumerate(_parts(text)):
        if at % 2 == 0:
            for font, run in groupby(_words(part), fonts.get):
                if font and font is not current:
                    current, family = font, re.sub(r"[\\{}\n]", "", font.family)
                    yield f"{{\\fn{family}\\fs{em * font.line_height:.2f}}}"
                yield "".join(map(with_break, run)).translate(_ESCAPES)
        elif style := _STYLE_TAG.match(part):
            yield f"{{\\{style[2]}{0 if style[1] else 1}}}"


def _ems(character: str) -> float:
    if unicodedata.category(character) in ("Mn", "Cf"):
        return 0
    return 1 if unicodedata.east_asian_width(character) in "WF" else 0.62


def _time(seconds: float) -> str:
    """ASS counts hundredths. Rounding down keeps the frame that starts with a cue inside it."""
    minutes, hundredths = divmod(max(0, round(seconds * 1000) - 1) // 10, 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"
