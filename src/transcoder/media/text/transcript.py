"""Groups timed words into captions, and writes a transcript's files."""

import html
import math
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import pysubs2
from msgspec import Struct

from transcoder.media.text.webvtt import Cue

MAX_LINE = 42
MIN_SECONDS, MAX_SECONDS = 1, 7

_LINGER_SECONDS = 0.4  # A caption stays this long after its last word, if the next allows.
_PAUSE_SECONDS = 0.3
_PARAGRAPH_SECONDS = 2
_SENTENCE_ENDS = tuple(".!?\u2026\u3002\uff01\uff1f\u061f\u0964")
_CLAUSE_ENDS = tuple(",;:\u2013\u2014\u3001\uff0c\uff1b\uff1a\u060c")
_CLOSERS = "\"')]\u2019\u201d\u00bb\u300d "
_ABBREVIATIONS = ("Mr.", "Mrs.", "Ms.", "Dr.", "St.", "Prof.", "vs.", "e.g.", "i.e.")


class Word(Struct, frozen=True, array_like=True):
    text: str  # With the space before it, in languages that use one.
    start: float
    end: float
    probability: float = 1


class Caption(Struct, frozen=True, array_like=True):
    start: float
    end: float
    lines: tuple[str, ...]
    text: str  # On one line.

    @property
    def cue(self) -> Cue:
        return Cue(self.start, self.end, html.escape("\n".join(self.lines), quote=False))


def captions(words: Sequence[Word], start: float, end: float) -> list[Caption]:
    """At most two lines and 1 to 7 s each, with no overlap, between `start` and `end`.

    Of all the ways to break the words, it takes the one with the lowest sum of `_cost`.
    """
    words = [part for word in words for part in _fitting(word)]
    best: list[tuple[float, int]] = [(0, 0)]  # For the first n words: the cost, and the last break.
    for stop in range(1, len(words) + 1):
        options = []
        for first in reversed(range(stop)):
            if (cost := _cost(words, first, stop, end)) is None:
                break
            options.append((best[first][0] + cost, first))
        best.append(min(options))
    breaks = [len(words)]
    while breaks[0]:
        breaks.insert(0, best[breaks[0]][1])
    groups = [words[first:stop] for first, stop in pairwise(breaks)]
    return [
        Caption(round(shown, 3), round(hidden, 3), _lines(group) or (), _text(group))
        for group, (shown, hidden) in zip(groups, _times(groups, start, end), strict=True)
    ]


def srt(all_captions: Sequence[Caption]) -> str:
    file = pysubs2.SSAFile()
    for each in all_captions:
        start, end = round(each.start * 1000), round(each.end * 1000)
        file.append(pysubs2.SSAEvent(start=start, end=end, text="\n".join(each.lines)))
    return file.to_string("srt", keep_ssa_tags=True)


def plain_text(words: Sequence[Word]) -> str:
    """One sentence a line, and an empty line at each long pause."""
    parts = [words[0].text.lstrip()] if words else []
    for before, word in pairwise(words):
        if word.start - before.end >= _PARAGRAPH_SECONDS:
            parts.append(f"\n\n{word.text.lstrip()}")
        elif _ends_sentence(before, word):
            parts.append(f"\n{word.text.lstrip()}")
        else:
            parts.append(word.text)
    return "".join(parts) + "\n"


def _fitting(word: Word) -> Iterator[Word]:
    """Splits a word that is longer than a line."""
    size = MAX_LINE if _width(word.text) == len(word.text) else MAX_LINE // 2
    count = 1 if _width(word.text.strip()) <= MAX_LINE else math.ceil(len(word.text) / size)
    step = (word.end - word.start) / count
    for at in range(count):
        text = word.text if count == 1 else word.text[at * size : (at + 1) * size]
        yield Word(text, word.start + at * step, word.start + (at + 1) * step)


def _cost(words: Sequence[Word], first: int, stop: int, end: float) -> float | None:
    """Of one caption, or None if the words do not fit in one."""
    group = words[first:stop]
    lines = _lines(group)
    if len(group) > 1 and (not lines or group[-1].end - group[0].start > MAX_SECONDS):
        return None
    following = words[stop] if stop < len(words) else None
    cost = 2 + (_break_cost(group[-1], following) if following else 0)
    cost += sum(_break_cost(*pair) / 4 for pair in _line_break(group, lines or ()))
    for before, word in pairwise(group):
        cost += 3 * _ends_sentence(before, word) + 20 * max(0, word.start - before.end - 0.8)
    if (following.start if following else end) - group[0].start < MIN_SECONDS:
        cost += 100  # It, or the next, could not start with its first word.
    return cost + max(0, 20 - _width(_text(group))) / 8


def _line_break(group: Sequence[Word], lines: Sequence[str]) -> Iterator[tuple[Word, Word]]:
    if len(lines) > 1:
        at = next(at for at in range(1, len(group)) if _text(group[:at]) == lines[0])
        yield group[at - 1], group[at]


def _break_cost(before: Word, word: Word) -> float:
    if _ends_sentence(before, word):
        return 0
    if before.text.rstrip(_CLOSERS).endswith(_CLAUSE_ENDS):
        return 2
    if word.start - before.end >= _PAUSE_SECONDS:
        return 5
    if not word.text.startswith(" ") and before.text.isascii():
        return 30  # Whisper gives `well-known` and `3.5` as two words.
    # Short words are mostly articles and prepositions, which belong with the next word.
    return 12 if len(before.text.strip()) <= 3 else 9


def _ends_sentence(word: Word, following: Word) -> bool:
    text = word.text.strip().rstrip(_CLOSERS)
    is_joined = text.isascii() and not following.text.startswith(" ")
    return text.endswith(_SENTENCE_ENDS) and text not in _ABBREVIATIONS and not is_joined


def _lines(group: Sequence[Word]) -> tuple[str, ...] | None:
    """One line, or two of similar length that prefer to break at punctuation."""
    if (total := _width(text := _text(group))) <= MAX_LINE:
        return (text,)
    options = []
    indent = len(group[0].text) - len(group[0].text.lstrip())
    for at, upto in enumerate(accumulate(_width(word.text) for word in group[:-1]), 1):
        upper, lower = upto - indent, total - (upto - indent) - group[at].text.startswith(" ")
        if max(upper, lower) <= MAX_LINE:
            options.append((abs(upper - lower) + 3 * _break_cost(group[at - 1], group[at]), at))
    if not options:
        return None
    at = min(options)[1]
    return _text(group[:at]), _text(group[at:])


def _times(groups: Sequence[Sequence[Word]], start: float, end: float) -> list[tuple[float, float]]:
    """A caption starts with its first word, unless that leaves it or another under a second."""
    shortest = min(MIN_SECONDS, (end - start) / max(len(groups), 1))
    starts: list[float] = []
    for group in groups:
        starts.append(max(group[0].start, starts[-1] + shortest if starts else start))
    limits = [*starts, end]
    for at in reversed(range(len(groups))):
        limits[at] = min(limits[at], limits[at + 1] - shortest)
    return [
        (
            shown,
            min(max(group[-1].end + _LINGER_SECONDS, shown + shortest), shown + MAX_SECONDS, limit),
        )
        for group, (shown, limit) in zip(groups, pairwise(limits), strict=True)
    ]


def _text(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).strip()


def _width(text: str) -> int:
    """Chinese, Japanese and Korean characters are twice as wide as others."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)
