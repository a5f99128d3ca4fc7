"""Lines as paragraphs, headings and list items."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from statistics import median

from transcoder.jobtypes.ocr.pages import BULLET, BULLET_MARKERS, Label
from transcoder.jobtypes.ocr.reader.ink import Ink
from transcoder.jobtypes.ocr.reader.lines import Line
from transcoder.jobtypes.ocr.reader.words import Box, around

MARKER = re.compile(rf"(?:[{BULLET_MARKERS}]|\(?(?:[0-9]{{1,3}}|[a-z]|[ivx]{{2,4}})[.)]) ")

_SENTENCE_END = re.compile(r"[.!?:\u3002\uff01\uff1f][\"'\u201d\u2019)\]]*$")
_LEADER = re.compile(r"(?:\. ?){4}\S+$")  # An entry of a table of contents or an index.
# How many times the body's size a heading of each level is, at least.
_LEVELS = ((1.65, 1), (1.3, 2), (1.16, 3))
_BOLD = 1.3


class Typography:
    """Judges lines against what is usual on their page."""

    def __init__(self, runs: Sequence[Sequence[Line]], em: float, ink: Ink) -> None:
        self._em = em
        lines = [line for run in runs for line in run]
        pitches = sorted(
            (next.baseline - line.baseline) / line.size
            for run in runs
            for line, next in pairwise(run)
            if _are_alike(line.size, em) and _are_alike(next.size, em)
        )
        usual = pitches[len(pitches) // 3] if pitches else 0
        self._widest_pitch = 1.25 * usual if 0.9 < usual < 2.6 else 1.7
        self._weight: Callable[[Line], float] = cache(
            lambda line: ink.weight(line.words) / line.size
        )
        longest = sorted(lines, key=lambda line: len(line.text))[len(lines) // 2 :][-7:]
        self._usual_weight = median(map(self._weight, longest)) if longest else 1
        # A title page has no body to compare with, so its lines are compared with the page.
        page = max(ink.grey.size)
        is_page = min(ink.grey.size) > page / 2
        self._items = {line for run in runs for line in _list_items(run)}
        has_body = sum(len(k.words) for k in lines) >= 25 or any(k.text[-1] == "." for k in lines)
        largest = max((line.size for line in lines), default=0)
        smaller = [line for line in lines if not _are_alike(line.size, largest)]
        is_slide = is_page and ink.is_slide(em)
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
        frame, lines = around(line.place for line in run), [run[0]]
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
            for least, level in _LEVELS:
                if ratio >= least and not (is_sentence and (level > 1 or len(text) > 40)):
                    return "heading", 1 if is_title else level
            may_be_heading = len(text) < 100 and ratio > 0.9 and not is_sentence
            if may_be_heading and all(map(self._is_bold, lines)):
                return "heading", 3
        return "list_item" if MARKER.match(text) else "paragraph", None

    def _continues(self, lines: Sequence[Line], line: Line, frame: Box) -> bool:
        last = lines[-1]
        em = max(last.size, line.size)
        pitch = (line.baseline - last.baseline) / em
        if pitch > max(self._widest_pitch, 1.5 * self._is_large(last)):
            return False
        if not _are_alike(last.size, line.size) and min(len(last.text), len(line.text)) > 4:
            return False
        if line.place.left > last.place.right or line.place.right < last.place.left:
            return False
        if _LEADER.search(last.text):
            return False
        has_ended = bool(_SENTENCE_END.search(last.text))
        room, indent = frame.right - last.place.right, line.place.left - last.place.left
        if last.is_right_to_left:
            room, indent = last.place.left - frame.left, last.place.right - line.place.right
        has_room = room > line.words[0].box.width + em
        is_item = bool(MARKER.match(lines[0].text))
        if MARKER.match(line.text) and (line.text[0] == BULLET or is_item or has_ended or has_room):
            return False
        if has_room and self._is_bold(last) and not self._is_bold(line):
            return False
        is_centred = abs(line.place.x - last.place.x) < em / 2 and abs(indent) > em / 2
        if self._is_large(last) or (is_centred and not has_ended):
            return True
        if has_room and (has_ended or room > 0.4 * frame.width):
            return False
        if len(lines) > 1:
            return abs(indent) < 0.8 * em or not (has_ended or has_room)
        return indent < 0.8 * em or is_item or not has_ended

    def _is_large(self, line: Line) -> bool:
        return line.size >= _LEVELS[-1][0] * self._em

    def _is_bold(self, line: Line) -> bool:
        return self._weight(line) > _BOLD * self._usual_weight


def _list_items(run: Sequence[Line]) -> Iterator[Line]:
    """First lines that no size makes a heading. A heading may have a number, but has it alone."""
    marked = [line for line in run if MARKER.match(line.text)]
    yield from (line for line in marked if line.text[0] in BULLET_MARKERS)
    for line, next in pairwise(marked):
        between = run[run.index(line) + 1 : run.index(next)]
        are_wrapped = all(
            _are_alike(each.size, line.size) and each.place.left > line.place.left + line.size / 2
            for each in between
        )
        if are_wrapped and _are_alike(line.size, next.size):
            yield from (line, next)


def _are_alike(one: float, other: float) -> bool:
    return max(one, other) < 1.16 * min(one, other)
