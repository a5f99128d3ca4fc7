"""From a page's words and ink to its blocks, in reading order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from transcoder.jobtypes.ocr.pages import BULLET, Label
from transcoder.jobtypes.ocr.reader.columns import Columns, Figure, Item, Piece, Table, bands_of
from transcoder.jobtypes.ocr.reader.ink import Ink, merged
from transcoder.jobtypes.ocr.reader.lines import Line, lines_of, text_of
from transcoder.jobtypes.ocr.reader.paragraphs import MARKER, Typography
from transcoder.jobtypes.ocr.reader.words import (
    Box,
    Word,
    around,
    by_line,
    confidence,
    is_right_to_left,
    usual_size,
)

_BULLETS = re.compile("[•◦▪▫■□●○‣\u2043∙·►▸➢]")
_WORDS_OF_A_TEXT = 15  # Fewer, in a figure, are its labels.
_MARGIN = 0.09  # The share of a page's height in which running heads and feet stand.


@dataclass
class Found:
    label: Label
    box: Box
    text: str = ""
    level: int | None = None
    rows: list[list[str]] | None = None


def lay_out(words: Sequence[Word], ink: Ink) -> list[Found]:
    for order, word in enumerate(words):
        word.order = order
    figures, words = _figures(words, ink)
    level = _with_markers([word for word in words if not word.is_turned], ink)
    em = usual_size(level) or usual_size(words) or max(ink.grey.size) / 80
    head, body, foot = _margins([*level, *figures], em, ink.grey.height)
    columns = Columns(em, ink.rules(words), is_right_to_left=is_right_to_left(level))
    pieces = columns.arrange(body)
    typography = Typography([piece for piece in pieces if isinstance(piece, list)], em, ink)
    vocabulary = {word.text.casefold().strip('.,;:()"') for word in words}

    def text_over(figure: Figure) -> Iterator[Found]:
        for piece in columns.arrange(word for word in figure.words if not word.is_turned):
            yield from blocks(piece)
        yield from _turned_blocks([word for word in figure.words if word.is_turned])

    def blocks(piece: Piece) -> Iterator[Found]:
        if isinstance(piece, Figure):
            yield Found("image", piece.place)
            if sum(word.text.isalpha() for word in piece.words) >= _WORDS_OF_A_TEXT:
                yield from text_over(piece)
            elif piece.words:
                yield _text_block("paragraph", _any_lines(piece.words))
        elif isinstance(piece, Table):
            rows = [[text_of(lines_of(cell), vocabulary) for cell in row] for row in piece.rows]
            box = around(word.box for row in piece.rows for cell in row for word in cell)
            yield Found("table", box, "\n".join(map("\t".join, rows)), rows=rows)
        else:
            for lines in typography.paragraphs(piece):
                label, rank = typography.role(lines)
                yield Found(label, _box(lines), text_of(lines, vocabulary), rank)

    return [
        *([_text_block("header", lines_of(head))] if head else []),
        *(found for piece in pieces for found in blocks(piece)),
        *_turned_blocks([word for word in words if word.is_turned]),
        *([_text_block("footer", lines_of(foot))] if foot else []),
    ]


def _figures(words: Sequence[Word], ink: Ink) -> tuple[list[Figure], list[Word]]:
    """Each with the words in it and the labels at its edge, and the words that are left."""
    em = usual_size(word for word in words if word.confidence > 60)
    boxes = ink.figures(words, em)
    labels = [around(w.box for w in line) for line in by_line(words) if _is_label(line, em)]
    boxes = [around([box, *filter(box.grown(0.7 * em, 0.7 * em).meets, labels)]) for box in boxes]
    figures = [Figure(box, []) for box in merged(boxes)]
    rest = []
    for line in by_line(words):
        homes = [next((f for f in figures if f.place.holds(w.box)), None) for w in line]
        # Text that flows around a figure reaches into its box, and goes on outside.
        is_prose = len(line) > 5 and homes.count(None) > len(line) / 3
        letters = sum(each.isalnum() for word in line for each in word.text)
        is_real = confidence(line) > (75 if letters > 3 else 90) and letters > 0
        for word, home in zip(line, homes, strict=True):
            if home is None or (is_prose and word.confidence > 60):
                rest.append(word)
            elif is_real:  # Tesseract also sees letters in grass and gravel.
                home.words.append(word)
    return figures, rest


def _is_label(line: Sequence[Word], em: float) -> bool:
    is_short = len(line) <= 2 or not any(each.isalpha() for word in line for each in word.text)
    return is_short and line[0].size < 1.1 * em and not line[-1].text.endswith((".", ":"))


def _with_markers(words: list[Word], ink: Ink) -> list[Word]:
    """Bullets, however they were drawn or misread, and each marker tied to its item."""
    result = []
    for line in by_line(words):
        for previous, word, next in zip([None, *line], line, [*line[1:], None], strict=False):
            em = word.size
            if previous is None or word.box.left - previous.box.right > 2.5 * em:
                if _is_bullet(word, ink) and next:
                    word.text = BULLET
                elif bullet := _bullet_before(word, ink):
                    result.append(bullet)
            result.append(word)
    for word, next in pairwise(result):
        is_level = abs(word.place.y - next.place.y) < 0.4 * next.size
        gap = next.place.left - word.place.right
        if is_level and 0 < gap < 2.5 * next.size and MARKER.fullmatch(f"{word.text} "):
            word.place = word.place._replace(right=next.place.left)
            word.size = next.size
    return result


def _is_bullet(word: Word, ink: Ink) -> bool:
    if _BULLETS.fullmatch(word.text):
        return True
    is_recognised = word.line < 0 and len(word.text) <= 2 and word.text != "."
    return is_recognised and bool(ink.bullet_in(word.box.grown(3, 3), word.size))


def _bullet_before(word: Word, ink: Ink) -> Word | None:
    em, box = word.size, word.box
    area = Box(box.left - 2.2 * em, box.y - 0.55 * em, box.left - 0.2 * em, box.y + 0.55 * em)
    dot = ink.bullet_in(area, em) if area.right > 2 else None
    if dot is None or abs(dot.y - box.y) > 0.25 * em:
        return None
    left = word.place.left - (box.left - dot.left)
    place = word.place._replace(left=left, right=left + dot.width)
    return Word(BULLET, dot, place, em, word.line, order=word.order)


def _margins(
    items: list[Item], em: float, height: int
) -> tuple[list[Word], list[Item], list[Word]]:
    """The running head, the body, and the running foot."""
    bands = bands_of(items, em)
    ends: list[list[Word]] = [[], []]
    for end, inner in ((0, 1), (-1, -2)):
        if len(bands) < 3 or height < 35 * em:
            break
        band, box, other = bands[end], bands[end].box, bands[inner].box
        words = [item for item in band.items if isinstance(item, Word)]
        is_outside = min(box.y, height - box.y) < _MARGIN * height
        is_apart = abs(box.y - other.y) - (box.height + other.height) / 2 > 1.4 * em
        is_small = band.size < 1.12 * em and box.height < 1.5 * em
        is_number = len(words) == 1 and words[0].text.isdigit() and end == -1
        if (is_outside or is_number) and is_apart and is_small and len(words) == len(band.items):
            ends[end] = words
            del bands[end]
    return ends[0], [item for band in bands for item in band.items], ends[1]


def _turned_blocks(words: Sequence[Word]) -> Iterator[Found]:
    """Notes in a margin, and vertical script, in the source's order."""
    group: list[Line] = []
    for line in map(Line, by_line(words)):
        if group and not _box(group[-1:]).grown(line.size, line.size).meets(_box([line])):
            yield _text_block("paragraph", group)
            group = []
        group.append(line)
    if group:
        yield _text_block("paragraph", group)


def _any_lines(words: Sequence[Word]) -> list[Line]:
    turned = by_line(word for word in words if word.is_turned)
    return [*lines_of(word for word in words if not word.is_turned), *map(Line, turned)]


def _text_block(label: Label, lines: Sequence[Line]) -> Found:
    return Found(label, _box(lines), text_of(lines))


def _box(lines: Sequence[Line]) -> Box:
    return around(word.box for line in lines for word in line.words)
