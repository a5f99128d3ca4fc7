"""Words and where they are, whether they come from a text layer or from Tesseract."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import median_high

from transcoder.jobtypes.ocr.reader.boxes import Box, union

UNKNOWN = "\ufffd"
_MAX_CELLS = 300  # Every pair is compared.


@dataclass(slots=True, eq=False)
class Word:
    text: str
    box: Box  # The tight bounding box of its glyphs.
    zone: Box  # The box that layout uses: the height of its line's capitals, and deskewed.
    size: float  # Of its font, in pixels. This is the "em" of the layout's distances.
    line: int  # Shared by the words that the source puts on one line.
    confidence: float = 100
    is_rotated: bool = False  # Not horizontal, so it is left out of the column layout.
    order: int = 0  # Its index in the source, which gives the order of right-to-left text.


def box_of(words: Iterable[Word]) -> Box:
    return union(word.box for word in words)


def zone_at_baseline(baseline: float, left: float, right: float, size: float) -> Box:
    return Box(left, baseline - 0.7 * size, right, baseline + 0.1 * size)


def median_size(words: Iterable[Word]) -> float:
    """The median over characters, or 0 if there are none."""
    return median_high([word.size for word in words for _ in word.text] or [0])


def confidence(words: Iterable[Word]) -> float:
    scores = [word.confidence for word in words for _ in word.text]
    return sum(scores) / len(scores) if scores else 0


def letter_count(words: Iterable[Word]) -> int:
    return sum(each.isalpha() for word in words for each in word.text)


def alnum_count(words: Iterable[Word]) -> int:
    return sum(each.isalnum() for word in words for each in word.text)


def strip_of(line: Sequence[Word]) -> Box:
    """The line's box, with the margin that Tesseract needs to read it again."""
    return box_of(line).padded(line[0].size, line[0].size / 5)


def by_line(words: Iterable[Word]) -> list[list[Word]]:
    lines: dict[int, list[Word]] = {}
    for word in words:
        lines.setdefault(word.line, []).append(word)
    return list(lines.values())


def phrases(words: Iterable[Word]) -> list[list[Word]]:
    """Lines, cut where the gap is wider than between the words of a sentence."""
    found: list[list[Word]] = []
    for line in by_line(words):
        found.append(line[:1])
        for word, next in pairwise(line):
            if not word.box.padded(word.size, word.size).intersects(next.box):
                found.append([])
            found[-1].append(next)
    return found


def are_aligned(one: Word, other: Word) -> bool:
    return abs(one.box.y - other.box.y) < 0.3 * one.size


def is_grid(words: Iterable[Word]) -> bool:
    """Whether most phrases align in both a row and a column, as a table's cells do."""
    cells = [phrase[0] for phrase in phrases(words)][:_MAX_CELLS]
    in_rows, in_columns = set(), set()
    for one, other in combinations(cells, 2):
        if are_aligned(one, other):
            in_rows |= {one, other}
        elif one.box.left < other.box.right and other.box.left < one.box.right:
            in_columns |= {one, other}
    return len(in_rows & in_columns) >= max(6, 0.7 * len(cells))


def is_right_to_left(words: Iterable[Word]) -> bool:
    kinds = [unicodedata.bidirectional(word.text[len(word.text) // 2]) for word in words]
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")
