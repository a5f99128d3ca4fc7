"""Words as lines, and lines as text."""

import re
from collections.abc import Collection, Iterable, Sequence
from statistics import median_high

from transcoder.jobtypes.ocr.reader.words import (
    Word,
    around,
    by_line,
    is_right_to_left,
    usual_size,
)

# Chinese and Japanese, which put no space between words, nor where a line breaks.
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef"
_NEEDLESS_SPACE = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_BROKEN_WORD = re.compile(r"([^\W\d_]+)[-\u2010]$")


class Line:
    def __init__(self, words: list[Word]) -> None:
        self.is_right_to_left = is_right_to_left(words)
        if self.is_right_to_left or words[0].is_turned:
            words.sort(key=lambda word: word.order)
        else:
            words.sort(key=lambda word: word.place.left)
        self.words = words
        self.size = usual_size(words)
        self.place = around(word.place for word in words)
        self.baseline = median_high(word.place.bottom for word in words)
        self.text = _NEEDLESS_SPACE.sub("", " ".join(word.text for word in words))


def lines_of(words: Iterable[Word]) -> list[Line]:
    """From the top down. The source's lines are joined where they are level with each other."""
    rows: list[list[Word]] = []
    last = None
    pieces = [(around(word.place for word in line), line) for line in by_line(words)]
    for box, piece in sorted(pieces, key=lambda each: each[0].y):
        if last is None or abs(box.y - last.y) > 0.6 * max(box.height, last.height):
            rows.append([])
            last = box
        elif box.width > last.width:
            last = box
        rows[-1] += piece
    return [Line(row) for row in rows]


def text_of(lines: Sequence[Line], vocabulary: Collection[str] = ()) -> str:
    """A word broken at a line's end loses its hyphen, unless `vocabulary` has it with one."""
    parts: list[str] = []
    for line in lines:
        if parts and (broken := _BROKEN_WORD.search(parts[-1])):
            rest = re.split(r"[^\w-]", line.text)[0]
            is_compound = "-" in rest or f"{broken[1]}-{rest}".casefold() in vocabulary
            if rest[:1].islower() and not is_compound:
                parts[-1] = parts[-1][:-1]
        elif parts:
            parts.append(" ")
        parts.append(line.text)
    return _NEEDLESS_SPACE.sub("", "".join(parts))
