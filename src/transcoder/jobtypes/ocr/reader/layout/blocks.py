"""Groups a page's words and figures into labelled blocks, in reading order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from transcoder.jobtypes.ocr.pages import Label
from transcoder.jobtypes.ocr.reader.boxes import Box, merge_overlapping, union
from transcoder.jobtypes.ocr.reader.imaging.raster import Raster
from transcoder.jobtypes.ocr.reader.layout.bullets import normalise_bullets
from transcoder.jobtypes.ocr.reader.layout.charts import Chart, find_charts
from transcoder.jobtypes.ocr.reader.layout.columns import (
    Columns,
    Figure,
    Item,
    Region,
    Table,
    bands_of,
)
from transcoder.jobtypes.ocr.reader.layout.lines import Line, lines_of, text_of
from transcoder.jobtypes.ocr.reader.layout.paragraphs import Typography
from transcoder.jobtypes.ocr.reader.words import (
    Word,
    alnum_count,
    box_of,
    by_line,
    confidence,
    is_right_to_left,
    median_size,
    phrases,
)

_MIN_PROSE_WORDS = 15  # Fewer words than this inside a figure are treated as its labels.
_MARGIN = 0.09  # The fraction of the page's height that may hold a header or a footer.


@dataclass
class LayoutBlock:
    label: Label
    box: Box
    text: str = ""
    level: int | None = None
    rows: list[list[str]] | None = None
    labels: list[str] | None = None


def analyse_layout(words: Sequence[Word], raster: Raster) -> list[LayoutBlock]:
    for order, word in enumerate(words):
        word.order = order
    figures, words = _figures(words, raster)
    horizontal = normalise_bullets([word for word in words if not word.is_rotated], raster)
    em = median_size(horizontal) or median_size(words) or max(raster.grey.size) / 80
    header, body, footer = _split_header_and_footer([*horizontal, *figures], em, raster.grey.height)
    columns = Columns(em, raster.rules(words), is_right_to_left=is_right_to_left(horizontal))
    regions = columns.arrange(body)
    typography = Typography([region for region in regions if isinstance(region, list)], em, raster)
    vocabulary = {word.text.casefold().strip('.,;:()"') for word in words}

    def text_over(figure: Figure) -> Iterator[LayoutBlock]:
        for region in columns.arrange(word for word in figure.words if not word.is_rotated):
            yield from blocks(region)
        yield from _rotated_blocks([word for word in figure.words if word.is_rotated])

    def blocks(region: Region) -> Iterator[LayoutBlock]:
        if isinstance(region, Chart):
            if region.title:
                yield _text_block("paragraph", lines_of(region.title))
            labels = [Line(each).text for each in phrases(region.words) if confidence(each) > 85]
            labels = [label for label in labels if any(map(str.isalnum, label))]
            yield LayoutBlock("image", region.zone, labels=labels)
        elif isinstance(region, Figure):
            yield LayoutBlock("image", region.zone)
            if sum(word.text.isalpha() for word in region.words) >= _MIN_PROSE_WORDS:
                yield from text_over(region)
            elif region.words:
                yield _text_block("paragraph", _all_lines(region.words))
        elif isinstance(region, Table):
            rows = [[text_of(lines_of(cell), vocabulary) for cell in row] for row in region.rows]
            box = union(word.box for row in region.rows for cell in row for word in cell)
            yield LayoutBlock("table", box, "\n".join(map("\t".join, rows)), rows=rows)
        else:
            for lines in typography.paragraphs(region):
                label, rank = typography.role(lines)
                yield LayoutBlock(label, _box(lines), text_of(lines, vocabulary), rank)

    return [
        *([_text_block("header", lines_of(header))] if header else []),
        *(found for region in regions for found in blocks(region)),
        *_rotated_blocks([word for word in words if word.is_rotated]),
        *([_text_block("footer", lines_of(footer))] if footer else []),
    ]


def _figures(words: Sequence[Word], raster: Raster) -> tuple[list[Figure], list[Word]]:
    """The figures, each with its words and adjacent labels, and the remaining words."""
    em = median_size(word for word in words if word.confidence > 60)
    charts = find_charts(words, raster)
    boxes = [
        box
        for box in raster.figures(words, em)
        if not any(_is_same_figure(box, chart.zone) for chart in charts)
    ]
    taken = {word for chart in charts for word in (*chart.words, *chart.title)}
    words = [word for word in words if word not in taken]
    labels = [box_of(line) for line in by_line(words) if _is_label(line, em)]
    boxes = [
        union([box, *filter(box.padded(0.7 * em, 0.7 * em).intersects, labels)]) for box in boxes
    ]
    figures = [Figure(box, []) for box in merge_overlapping(boxes)]
    rest = []
    for line in by_line(words):
        owners = [next((f for f in figures if f.zone.contains(w.box)), None) for w in line]
        # Text that flows around a figure reaches into its box, and goes on outside.
        is_prose = len(line) > 5 and owners.count(None) > len(line) / 3
        letters = alnum_count(line)
        is_real = confidence(line) > (75 if letters > 3 else 90) and letters > 0
        for word, owner in zip(line, owners, strict=True):
            if owner is None or (is_prose and word.confidence > 60):
                rest.append(word)
            elif is_real:  # Tesseract also finds false letters in photographic texture.
                owner.words.append(word)
    return [*charts, *figures], rest


def _is_same_figure(box: Box, chart: Box) -> bool:
    return box.area < 2 * chart.area and (chart.contains(box) or box.contains(chart))


def _is_label(line: Sequence[Word], em: float) -> bool:
    is_short = len(line) <= 2 or not any(each.isalpha() for word in line for each in word.text)
    return is_short and line[0].size < 1.1 * em and not line[-1].text.endswith((".", ":"))


def _split_header_and_footer(
    items: list[Item], em: float, height: int
) -> tuple[list[Word], list[Item], list[Word]]:
    """The page header, the body, and the page footer."""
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


def _rotated_blocks(words: Sequence[Word]) -> Iterator[LayoutBlock]:
    """Notes in a margin, and vertical script, in the source's order."""
    group: list[Line] = []
    for line in map(Line, by_line(words)):
        if group and not _box(group[-1:]).padded(line.size, line.size).intersects(_box([line])):
            yield _text_block("paragraph", group)
            group = []
        group.append(line)
    if group:
        yield _text_block("paragraph", group)


def _all_lines(words: Sequence[Word]) -> list[Line]:
    rotated = by_line(word for word in words if word.is_rotated)
    return [*lines_of(word for word in words if not word.is_rotated), *map(Line, rotated)]


def _text_block(label: Label, lines: Sequence[Line]) -> LayoutBlock:
    return LayoutBlock(label, _box(lines), text_of(lines))


def _box(lines: Sequence[Line]) -> Box:
    return union(word.box for line in lines for word in line.words)
