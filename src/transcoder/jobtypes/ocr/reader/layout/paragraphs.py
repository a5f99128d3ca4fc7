"""Groups lines into paragraphs, headings and list items."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from statistics import median

from transcoder.jobtypes.ocr.pages import BULLET, BULLET_MARKERS, Label
from transcoder.jobtypes.ocr.reader.boxes import Box, union
from transcoder.jobtypes.ocr.reader.imaging.raster import Raster
from transcoder.jobtypes.ocr.reader.layout.lines import Line

MARKER = re.compile(rf"(?:[{BULLET_MARKERS}]|\(?(?:[0-9]{{1,3}}|[a-z]|[ivx]{{2,4}})[.)]) ")

_SENTENCE_END = re.compile(r"[.!?:\u3002\uff01\uff1f][\"'\u201d\u2019)\]]*$")
_LEADER = re.compile(r"(?:\. ?){4}\S+$")  # An entry of a table of contents or an index.
# The minimum ratio of a heading's size to the body's, and its level.
_LEVELS = ((1.65, 1), (1.3, 2), (1.16, 3))
_BOLD_RATIO = 1.3


class Typography:
    """Classifies lines by comparing their size, weight and spacing with the page's body text."""

    def __init__(self, runs: Sequence[Sequence[Line]], em: float, raster: Raster) -> None:
        self._em = em
        lines = [line for run in runs for line in run]
        pitches = sorted(
            (next.baseline - line.baseline) / line.size
            for run in runs
            for line, next in pairwise(run)
            if _is_same_size(line.size, em) and _is_same_size(next.size, em)
        )
        typical = pitches[len(pitches) // 3] if pitches else 0
        self._max_pitch = 1.25 * typical if 0.9 < typical < 2.6 else 1.7
        self._weight: Callable[[Line], float] = cache(
            lambda line: raster.stroke_width(line.words) / line.size
        )
        longest = sorted(lines, key=lambda line: len(line.text))[len(lines) // 2 :][-7:]
        self._body_weight = median(map(self._weight, longest)) if longest else 1
        # A title page has no body to compare with, so its lines are compared with the page.
        page = max(raster.grey.size)
        is_page = min(raster.grey.size) > page / 2
        self._items = {line for run in runs for line in _list_items(run)}
        has_body = sum(len(k.words) for k in lines) >= 25 or any(k.text[-1] == "." for k in lines)
        largest = max((line.size for line in lines), default=0)
        smaller = [line for line in lines if not _is_same_size(line.size, largest)]
        is_slide = is_page and raster.is_slide(em)
        self._title_size = largest if is_slide else math.inf
        if is_slide:
            self._items |= {line for line in smaller if MARKER.match(line.text)}
        if self._items:
            # On a slide the list is the body, even if the title has more letters.
            if all(line in self._items for line in smaller):
                self._em = min(em, max(line.size for line in self._items))
        elif is_page and not has_body and len(smaller) < 3 and page / 45 < em < page / 12:
            self._em = min(page / 65, *(line.size for line in lines), em)

    def paragraphs(self, run: Sequence[Line]) -> Iterator[list[Line]]:
        if not run:
            return
        frame, lines = union(line.zone for line in run), [run[0]]
        for line in run[1:]:
            if self._continues(lines, line, frame):
                lines.append(line)
            else:
                yield lines
                lines = [line]
        yield lines

    def role(self, lines: Sequence[Line]) -> tuple[Label, int | None]:
        """The label, and a heading's level."""
        text = " ".join(line.text for line in lines)
        if lines[0] in self._items:
            return "list_item", None
        if len(lines) <= 3 and len(text) < 200 and sum(map(str.isalpha, text)) > 1:
            size = median(line.size for line in lines)
            ratio, is_title = size / self._em, size > 0.95 * self._title_size
            is_sentence = text.endswith((".", ",", ";"))
            for minimum, level in _LEVELS:
                if ratio >= minimum and not (is_sentence and (level > 1 or len(text) > 40)):
                    return "heading", 1 if is_title else level
            may_be_heading = len(text) < 100 and ratio > 0.9 and not is_sentence
            if may_be_heading and all(map(self._is_bold, lines)):
                return "heading", 3
        return "list_item" if MARKER.match(text) else "paragraph", None

    def _continues(self, lines: Sequence[Line], line: Line, frame: Box) -> bool:
        last = lines[-1]
        em = max(last.size, line.size)
        pitch = (line.baseline - last.baseline) / em
        if pitch > max(self._max_pitch, 1.5 * self._is_large(last)):
            return False
        if not _is_same_size(last.size, line.size) and min(len(last.text), len(line.text)) > 4:
            return False
        if line.zone.left > last.zone.right or line.zone.right < last.zone.left:
            return False
        if _LEADER.search(last.text):
            return False
        has_ended = bool(_SENTENCE_END.search(last.text))
        slack, indent = frame.right - last.zone.right, line.zone.left - last.zone.left
        if last.is_right_to_left:
            slack, indent = last.zone.left - frame.left, last.zone.right - line.zone.right
        ends_early = slack > line.words[0].box.width + em
        is_item = bool(MARKER.match(lines[0].text))
        may_start_item = line.text[0] == BULLET or is_item or has_ended or ends_early
        if may_start_item and MARKER.match(line.text):
            return False
        if ends_early and self._is_bold(last) and not self._is_bold(line):
            return False
        is_centred = abs(line.zone.x - last.zone.x) < em / 2 and abs(indent) > em / 2
        if self._is_large(last) or (is_centred and not has_ended):
            return True
        if ends_early and (has_ended or slack > 0.4 * frame.width):
            return False
        if len(lines) > 1:
            return abs(indent) < 0.8 * em or not (has_ended or ends_early)
        return indent < 0.8 * em or is_item or not has_ended

    def _is_large(self, line: Line) -> bool:
        return line.size >= _LEVELS[-1][0] * self._em

    def _is_bold(self, line: Line) -> bool:
        return self._weight(line) > _BOLD_RATIO * self._body_weight


def _list_items(run: Sequence[Line]) -> Iterator[Line]:
    """Lines that start a list item at any size: bulleted, or one of consecutive numbered lines."""
    marked = [line for line in run if MARKER.match(line.text)]
    yield from (line for line in marked if line.text[0] in BULLET_MARKERS)
    for line, next in pairwise(marked):
        between = run[run.index(line) + 1 : run.index(next)]
        are_wrapped = all(
            _is_same_size(each.size, line.size) and each.zone.left > line.zone.left + line.size / 2
            for each in between
        )
        if are_wrapped and _is_same_size(line.size, next.size):
            yield from (line, next)


def _is_same_size(one: float, other: float) -> bool:
    return max(one, other) < 1.16 * min(one, other)
