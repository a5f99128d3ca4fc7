"""From a page's words and ink to its blocks, in reading order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from transcoder.jobtypes.ocr.pages import Label
from transcoder.jobtypes.ocr.reader.charts import Chart, find_charts
from transcoder.jobtypes.ocr.reader.columns import Columns, Figure, Item, Piece, Table, bands_of
from transcoder.jobtypes.ocr.reader.ink import Ink, merged
from transcoder.jobtypes.ocr.reader.lines import Line, lines_of, text_of
from transcoder.jobtypes.ocr.reader.markers import with_markers
from transcoder.jobtypes.ocr.reader.paragraphs import Typography
from transcoder.jobtypes.ocr.reader.words import (
    Box,
    Word,
    alnum_count,
    around,
    box_of,
    by_line,
    confidence,
    is_right_to_left,
    phrases,
    usual_size,
)

_WORDS_OF_A_TEXT = 15  # Fewer, in a figure, are its labels.
_MARGIN = 0.09  # The share of a page's height in which running heads and feet stand.


@dataclass
class Found:
    label: Label
    box: Box
    text: str = ""
    level: int | None = None
    rows: list[list[str]] | None = None
    labels: list[str] | None = None


def lay_out(words: Sequence[Word], ink: Ink) -> list[Found]:
    for order, word in enumerate(words):
        word.order = order
    figures, words = _figures(words, ink)
    level = with_markers([word for word in words if not word.is_turned], ink)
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
        if isinstance(piece, Chart):
            if piece.title:
                yield _text_block("paragraph", lines_of(piece.title))
            labels = [Line(each).text for each in phrases(piece.words) if confidence(each) > 85]
            yield Found(
                "image", piece.place, labels=[k for k in labels if any(map(str.isalnum, k))]
            )
        elif isinstance(piece, Figure):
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
    charts = find_charts(words, ink)
    boxes = [
        box
        for box in ink.figures(words, em)
        if not any(_is_same_figure(box, chart.place) for chart in charts)
    ]
    taken = {word for chart in charts for word in (*chart.words, *chart.title)}
    words = [word for word in words if word not in taken]
    labels = [box_of(line) for line in by_line(words) if _is_label(line, em)]
    boxes = [around([box, *filter(box.grown(0.7 * em, 0.7 * em).meets, labels)]) for box in boxes]
    figures = [Figure(box, []) for box in merged(boxes)]
    rest = []
    for line in by_line(words):
        homes = [next((f for f in figures if f.place.holds(w.box)), None) for w in line]
        # Text that flows around a figure reaches into its box, and goes on outside.
        is_prose = len(line) > 5 and homes.count(None) > len(line) / 3
        letters = alnum_count(line)
        is_real = confidence(line) > (75 if letters > 3 else 90) and letters > 0
        for word, home in zip(line, homes, strict=True):
            if home is None or (is_prose and word.confidence > 60):
                rest.append(word)
            elif is_real:  # Tesseract also sees letters in grass and gravel.
                home.words.append(word)
    return [*charts, *figures], rest


def _is_same_figure(box: Box, chart: Box) -> bool:
    return box.area < 2 * chart.area and (chart.holds(box) or box.holds(chart))


def _is_label(line: Sequence[Word], em: float) -> bool:
    is_short = len(line) <= 2 or not any(each.isalpha() for word in line for each in word.text)
    return is_short and line[0].size < 1.1 * em and not line[-1].text.endswith((".", ":"))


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
