"""Finds list bullets, including those that are drawn as shapes or misread as letters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from transcoder.jobtypes.ocr.pages import BULLET
from transcoder.jobtypes.ocr.reader.boxes import Box
from transcoder.jobtypes.ocr.reader.imaging.raster import Raster
from transcoder.jobtypes.ocr.reader.layout.paragraphs import MARKER
from transcoder.jobtypes.ocr.reader.words import Word, by_line

# Dots, geometric shapes, stars, dingbats and arrows.
_BULLETS = re.compile("[•‣\u2043∙·⁌⁍⦁⦾⦿→⇒⇨\u25a0-\u25ff\u2605-\u27bf\u2b00-\u2bff]")
_CHECKBOXES = "☐☑☒✗✘"  # Whether a box is ticked is part of the text.
_MAX_GAP = 2.5  # Ems, between a marker and its item.


@dataclass
class _Mark:
    """A bullet candidate: a mark before a line's text."""

    box: Box
    item: Word  # The first word after it.
    word: Word | None  # The mark as it was read, if it was.
    is_certain: bool


def normalise_bullets(words: list[Word], raster: Raster) -> list[Word]:
    """Replaces each bullet with `BULLET`, and extends each marker's zone to its item."""
    words = [part for word in words for part in _split(word)]
    _fix_list_numbers([line[0] for line in by_line(words) if len(line) > 1])
    marks = [mark for line in by_line(words) for mark in _marks(line, words, raster)]
    unread = {}
    for mark in marks:
        if not mark.is_certain and not any(_are_aligned(mark, other) for other in marks):
            continue
        if mark.word is None:
            unread[mark.item] = _bullet(mark.box, mark.item)
        else:
            is_kept = mark.word.text in _CHECKBOXES
            mark.word.text = f"{BULLET} {mark.word.text}" if is_kept else BULLET
    result = []
    for word in chain.from_iterable(by_line(words)):
        result += [unread[word], word] if word in unread else [word]
    for word, next in pairwise(result):
        is_aligned = abs(word.zone.y - next.zone.y) < 0.4 * next.size
        gap = next.zone.left - word.zone.right
        is_marker = MARKER.fullmatch(f"{word.text} ") or word.text.startswith(f"{BULLET} ")
        if is_aligned and 0 < gap < _MAX_GAP * next.size and is_marker:
            word.zone = word.zone._replace(right=next.zone.left)
            word.size = next.size
    return result


def _split(word: Word) -> list[Word]:
    """Splits off a bullet that is attached to the word after it."""
    is_misread = word.line < 0 and word.text[0] in "¢®°" and word.text[1:2].isupper()
    if not is_misread and not (word.text[1:2].isalnum() and _BULLETS.match(word.text)):
        return [word]
    width = min(0.5 * word.size, word.box.width / 2)
    box, zone = word.box, word.zone
    bullet = replace(
        word, text=BULLET if is_misread else word.text[0], box=box._replace(right=box.left + width)
    )
    bullet.zone = zone._replace(right=zone.left + width)
    word.text, word.zone = word.text[1:], zone._replace(left=zone.left + width + 1)
    return [bullet, word]


def _fix_list_numbers(firsts: Sequence[Word]) -> None:
    """Tesseract reads "2." as "2,", which a neighbouring item's number reveals."""
    for pair in pairwise(firsts):
        one, next = (re.fullmatch(r"([0-9]{1,3})([.,])", word.text) for word in pair)
        if one and next and int(next[1]) == int(one[1]) + 1 and one[2] != next[2]:
            for word in pair:
                word.text = word.text.replace(",", ".") if word.line < 0 else word.text


def _marks(line: Sequence[Word], words: Sequence[Word], raster: Raster) -> Iterator[_Mark]:
    is_slide = raster.is_slide(line[0].size)
    for previous, word, next in zip([None, *line], line, [*line[1:], None], strict=False):
        if previous and word.box.left - previous.box.right <= _MAX_GAP * word.size:
            continue
        is_short = len(word.text) <= (2 if word.line < 0 else 1) and word.text != "."
        if next and is_short:
            is_dot = word.line < 0 and raster.bullet_in(word.box.padded(3, 3), word.size)
            if is_dot or _BULLETS.fullmatch(word.text):
                yield _Mark(word.box, next, word, is_certain=True)
                continue
            if _may_be_a_bullet(word, next, is_slide=is_slide):
                yield _Mark(word.box, next, word, is_certain=is_slide and word.text == "\u2014")
                continue
        if mark := _mark_before(word, words, raster, is_slide=is_slide):
            yield mark


def _may_be_a_bullet(word: Word, next: Word, *, is_slide: bool) -> bool:
    """A symbol font's bullet is stored as a letter, and Tesseract reads one as any sign."""
    gap = (next.box.left - word.box.right) / next.size
    if MARKER.fullmatch(f"{word.text} ") or gap > _MAX_GAP or not next.text[0].isalnum():
        return False
    if word.text.isalnum():  # It may be a word, a row's number or an answer's letter.
        is_label = word.text.isdigit() or word.text in "ABCDEFGHIabcd"
        is_misread = word.confidence < (60 if is_label else 85)
        is_apart = len(word.text) == 1 and not is_label and (gap > 0.6 or is_slide)
        return (is_misread or is_apart) and not next.text[0].islower()
    return next.text[0].isalpha() and (is_slide or word.confidence < 85)


def _mark_before(
    word: Word, words: Sequence[Word], raster: Raster, *, is_slide: bool
) -> _Mark | None:
    em, box = word.size, word.box
    area = Box(box.left - 2.4 * em, box.y - 0.65 * em, box.left - 0.15 * em, box.y + 0.65 * em)
    found = raster.mark_in(area) if area.right > 2 else None
    if found is None or abs(found[0].y - box.y) > 0.3 * em:
        return None
    mark = found[0]
    if not 0.18 * em < mark.width < 1.2 * em or any(each.box.contains(mark) for each in words):
        return None
    return _Mark(mark, word, None, is_slide or bool(raster.bullet_in(area, em)))


def _are_aligned(one: _Mark, other: _Mark) -> bool:
    em = one.item.size
    differences = one.box.left - other.box.left, one.item.box.left - other.item.box.left
    return one is not other and all(abs(each) < 0.4 * em for each in differences)


def _bullet(box: Box, item: Word) -> Word:
    left = item.zone.left - (item.box.left - box.left)
    zone = item.zone._replace(left=left, right=left + box.width)
    return Word(BULLET, box, zone, item.size, item.line, order=item.order)
