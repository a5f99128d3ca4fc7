"""Splits SRT and WebVTT into cues at their timing lines.

pysubs2's readers for these two are not used. They show a mistyped timing line, a WebVTT comment or
a cue's identifier as text of the cue before, drop a last line that is a number, and drop positions.
"""

import re
from collections.abc import Iterator, Sequence

from transcoder.media.text.webvtt import Cue

# Machine translation puts a space after each colon, or makes it a full-width one.
_COLON = r"[:\uff1a] ?"
_FRACTION = r"(?:[.,\uff0c] ?|:(?=\d{3}\b))(\d{1,9})"
_TIME = rf"(?:(\d{{1,4}}){_COLON})?(\d{{1,2}}){_COLON}(\d{{1,2}})(?:{_FRACTION})?"
_ARROW = r"(?:[-\u2013\u2014]{1,3} ?>|\u2192)"  # A word processor turns `-->` into these.
_TIMING = re.compile(rf"{_TIME}\s*{_ARROW}\s*{_TIME}(\s.*)?")
# What was meant as a timing line: two times with no word around them, or a time and an arrow.
_LIKE_TIMING = re.compile(
    r"-?\d+:\d+:[\d:.,]+\W+\d+:\d+:[\d:.,]+$|\S*\d(?::|\W\d\d\W)\S{1,16}\s*-->|\S{0,16}\s*-->\s*\S*\d:\d"
)
_MAX_TIMING_LENGTH = 100
_NUMBER = re.compile(r"#?-?\d+[.):]?")
_WEBVTT_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?:\s|$)")


class BadLine(ValueError):
    def __init__(self, number: int, line: str, fault: str) -> None:
        shown = "".join(filter(str.isprintable, line.strip()[:80]))
        super().__init__(f"line {number} {fault}: {shown!r}")


def read(lines: Sequence[str], is_webvtt: bool, strict: bool) -> Iterator[Cue]:
    """The text is as it was typed, and `settings` is the rest of the timing line.

    If `strict`, a timing that cannot be right raises `BadLine`.
    """
    lines = [line.strip() for line in lines]
    timings = {at: match for at, line in enumerate(lines) if (match := _TIMING.fullmatch(line))}
    for at, line in enumerate(lines):
        if strict and at not in timings and _LIKE_TIMING.match(line[:_MAX_TIMING_LENGTH]):
            raise BadLine(at + 1, line, "is not a timing such as 00:01:02,500 --> 00:01:04,000")
    starts = list(timings)
    # Without numbers, a cue's last line may be a number that is spoken.
    is_numbered = bool(starts) and any(map(_NUMBER.fullmatch, lines[: starts[0]][-3:]))
    for at, following in zip(starts, [*starts[1:], None], strict=False):
        start, end = (_seconds(timings[at].groups()[n : n + 4]) for n in (0, 4))
        if strict and end < start:
            raise BadLine(at + 1, lines[at], "has a cue that ends before it starts")
        body = lines[at + 1 : following]
        if following is not None:
            body = _without_identifier(body, is_webvtt, is_numbered)
        paragraphs = re.split(r"\n\n+", "\n".join(["", *body]))
        if is_webvtt:
            paragraphs[1:] = [each for each in paragraphs[1:] if not _WEBVTT_BLOCK.match(each)]
        yield Cue(start, end, "\n".join(paragraphs), timings[at][9] or "")


def _seconds(fields: Sequence[str | None]) -> float:
    hours, minutes, seconds, fraction = (field or "0" for field in fields)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _without_identifier(body: list[str], is_webvtt: bool, is_numbered: bool) -> list[str]:
    """Removes the next cue's number or identifier, which stands before its timing line."""
    last = max((at for at, line in enumerate(body) if line), default=None)
    if last is None:
        return body
    follows_blank, touches_timing = last > 0 and not body[last - 1], last == len(body) - 1
    if _NUMBER.fullmatch(body[last]):
        is_identifier = touches_timing + follows_blank + is_numbered >= 2
    else:
        is_identifier = touches_timing and follows_blank and (is_webvtt or " " not in body[last])
    return body[:last] if is_identifier else body
