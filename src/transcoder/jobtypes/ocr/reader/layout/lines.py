"""Groups words into lines, and joins lines into text."""

import re
from collections.abc import Collection, Iterable, Sequence
from statistics import median_high

from transcoder.jobtypes.ocr.reader.boxes import union
from transcoder.jobtypes.ocr.reader.words import Word, by_line, is_right_to_left, median_size

# Chinese and Japanese, which put no space between words, nor where a line breaks.
_CJK = "\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef"
_CJK_SPACE = re.compile(f"(?<=[{_CJK}]) (?=[{_CJK}])")
_HYPHENATED = re.compile(r"([^\W\d_]+)[-\u2010]$")


class Line:
    def __init__(self, words: list[Word]) -> None:
        self.is_right_to_left = is_right_to_left(words)
        if self.is_right_to_left or words[0].is_rotated:
            words.sort(key=lambda word: word.order)
        else:
            words.sort(key=lambda word: word.zone.left)
        self.words = words
        self.size = median_size(words)
        self.zone = union(word.zone for word in words)
        self.baseline = median_high(word.zone.bottom for word in words)
        self.text = _CJK_SPACE.sub("", " ".join(word.text for word in words))


def lines_of(words: Iterable[Word]) -> list[Line]:
    """Top to bottom. Source lines at the same height are merged."""
    rows: list[list[Word]] = []
    last = None
    fragments = [(union(word.zone for word in line), line) for line in by_line(words)]
    for box, fragment in sorted(fragments, key=lambda each: each[0].y):
        if last is None or abs(box.y - last.y) > 0.6 * max(box.height, last.height):
            rows.append([])
            last = box
        elif box.width > last.width:
            last = box
        rows[-1] += fragment
    return [Line(row) for row in rows]


def text_of(lines: Sequence[Line], vocabulary: Collection[str] = ()) -> str:
    """A word broken at a line's end loses its hyphen, unless `vocabulary` has it with one."""
    parts: list[str] = []
    for line in lines:
        if parts and (hyphenated := _HYPHENATED.search(parts[-1])):
            rest = re.split(r"[^\w-]", line.text)[0]
            is_compound = "-" in rest or f"{hyphenated[1]}-{rest}".casefold() in vocabulary
            if rest[:1].islower() and not is_compound:
                parts[-1] = parts[-1][:-1]
        elif parts:
            parts.append(" ")
        parts.append(line.text)
    return _CJK_SPACE.sub("", "".join(parts))
