"""Reading order by recursive XY-cut: splits a page at white space into text, tables and figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median

from transcoder.jobtypes.ocr.reader.boxes import Box, union
from transcoder.jobtypes.ocr.reader.layout.lines import Line, lines_of
from transcoder.jobtypes.ocr.reader.words import Word, median_size

Span = tuple[float, float]

# In ems. A narrow gap is a gutter only if it runs past many lines; else it is between words.
_GUTTER = 0.8
_SHORT_GUTTER = 1.3
_ONE_LINE_GUTTER = 2.5


@dataclass(eq=False)
class Figure:
    zone: Box
    words: list[Word]


@dataclass
class Table:
    rows: list[list[list[Word]]]


Item = Word | Figure
Region = list[Line] | Table | Figure


class Band:
    """A horizontal strip of the page: items that overlap vertically."""

    def __init__(self, items: list[Item], gutter: float) -> None:
        self.items = items
        self.box = union(item.zone for item in items)
        self.size = median_size(_words(items))
        own = max(gutter, _GUTTER * self.size)
        self.spans = _merge_spans(((item.zone.left, item.zone.right) for item in items), own)


def bands_of(items: Iterable[Item], em: float) -> list[Band]:
    groups: list[list[Item]] = []
    bottom = float("-inf")
    for item in sorted(items, key=lambda item: item.zone.top):
        if item.zone.top >= bottom:
            groups.append([])
        groups[-1].append(item)
        bottom = max(bottom, item.zone.bottom)
    return [Band(group, _GUTTER * em) for group in groups]


class Columns:
    def __init__(self, em: float, rules: Sequence[Box], *, is_right_to_left: bool) -> None:
        self._em = em
        self._rules = rules
        self._is_right_to_left = is_right_to_left

    def arrange(self, items: Iterable[Item]) -> list[Region]:
        return self._arrange(bands_of(items, self._em))

    def _arrange(self, bands: list[Band]) -> list[Region]:
        for start, end in self._multi_column_runs(bands):
            start, end = self._trim_run(bands, start, end)
            if gutters := self._gutters(bands[start:end]):
                inner = self._split(bands[start:end], gutters)
                return [*self._arrange(bands[:start]), *inner, *self._arrange(bands[end:])]
        regions: list[Region] = []
        items = (i for b in bands for i in sorted(b.items, key=lambda i: isinstance(i, Word)))
        for is_text, group in groupby(items, lambda item: isinstance(item, Word)):
            if is_text:
                regions.append(lines_of(_words(group)))
            else:
                regions += [item for item in group if isinstance(item, Figure)]
        return regions

    def _multi_column_runs(self, bands: list[Band]) -> list[tuple[int, int]]:
        """Ranges of bands that share a vertical gap, the tallest first."""
        runs: list[tuple[int, int]] = []
        for start in range(len(bands)):
            spans: list[Span] = []
            end = start
            for band in bands[start:]:
                spans = _merge_spans([*spans, *band.spans], _GUTTER * self._em)
                if len(spans) == 1 and end > start:
                    break
                end += 1
            if end > start + 1 or len(bands[start].spans) > 1:
                runs.append((start, end))
        return sorted(runs, key=lambda run: bands[run[0]].box.top - bands[run[1] - 1].box.bottom)

    def _trim_run(self, bands: list[Band], start: int, end: int) -> tuple[int, int]:
        """Drops titles and short lines at either end that merely do not cross the gutter."""
        em, whole = self._em, union(band.box for band in bands[start:end])
        while start < end - 1 and len(bands[start].spans) == 1:
            first, next = bands[start].box, bands[start + 1].box
            indent = (
                whole.right - first.right if self._is_right_to_left else first.left - whole.left
            )
            is_beside = next.right < first.left or first.right < next.left
            if next.top - first.bottom < (0.3 if indent < em else 1.2) * em and (
                is_beside or indent > em
            ):
                break
            start += 1
        last = max((at for at in range(start, end) if len(bands[at].spans) > 1), default=end - 1)
        # After columns of equal height, one or two lines below a gap start a new section.
        for at in range(last + 1, min(end, last + 4)):
            gap = bands[at].box.top - bands[at - 1].box.bottom
            if gap > 3 * em or (gap > 1.2 * em and end - at <= 2 and end < len(bands)):
                return start, at
        return start, end

    def _gutters(self, bands: Sequence[Band]) -> list[Span]:
        spans = _merge_spans((span for band in bands for span in band.spans), _GUTTER * self._em)
        items = _items(bands)
        gutters = []
        for (_, left), (right, _) in pairwise(spans):
            sides = _split_at(items, [(left, right)])
            one, other = (union(item.zone for item in side) for side in sides)
            lines = min(len(bands_of(side, self._em)) for side in sides)
            minimum = _ONE_LINE_GUTTER if lines < 2 else _SHORT_GUTTER if lines < 5 else _GUTTER
            if any(isinstance(item, Figure) for item in items):
                minimum = _GUTTER
            are_side_by_side = one.top < other.bottom > other.top < one.bottom
            if are_side_by_side and right - left >= minimum * self._em:
                gutters.append((left, right))
        return gutters

    def _split(self, bands: list[Band], gutters: list[Span]) -> list[Region]:
        if (at := self._section_break(bands)) is not None:
            return [*self._arrange(bands[:at]), *self._arrange(bands[at:])]
        strips = _split_at(_items(bands), gutters)
        if self._is_table(bands, strips, gutters):
            return self._tables(bands, gutters)
        # One cut at a time: the other gutters may be those of a table within a column.
        prose = [self._is_prose(strip) for strip in strips]
        best = max(
            range(len(gutters)),
            key=lambda at: (prose[at] + prose[at + 1], gutters[at][1] - gutters[at][0]),
        )
        sides = _split_at(_items(bands), [gutters[best]])
        return [region for side in self._in_order(sides) for region in self.arrange(side)]

    def _section_break(self, bands: list[Band]) -> int | None:
        """Where one section ends and another begins, although a gutter runs through both."""
        em = self._em
        gaps = [next.box.top - band.box.bottom for band, next in pairwise(bands)]
        for at, gap in enumerate(gaps, 1):
            band, above, below = bands[at], bands[:at], bands[at:]
            is_title = len(band.spans) == 1 and band.size > 1.15 * em and at < len(gaps)
            if is_title and gap > em and gap + band.box.height + gaps[at] > 3.2 * em:
                ends_aligned = any(len(each.spans) > 1 for each in above[-3:])
                if ends_aligned and len(bands[at + 1].spans) > 1:
                    return at
            if gap > max(2 * em, 2 * median(gaps)):
                counts = len(self._gutters(above)), len(self._gutters(below))
                is_isolated = min(_height(above), _height(below)) < 1.5 * em and gap > 3 * em
                if is_isolated or (all(counts) and counts[0] != counts[1]):
                    return at
        return None

    def _is_table(self, bands: list[Band], strips: list[list[Item]], gutters: list[Span]) -> bool:
        rows = [band for band in bands if len(band.spans) > 1]
        if len(rows) < 2 or any(isinstance(item, Figure) for item in _items(bands)):
            return False
        if self._row_rules(bands, gutters):
            return True
        if sum(row.box.height < 1.5 * row.size for row in rows) < 0.7 * len(rows):
            return False  # Its lines do not align across the columns.
        has_long_lines = all(median(len(k.text) for k in lines_of(_words(s))) >= 14 for s in strips)
        return not has_long_lines and sum(map(self._is_prose, strips)) < 2

    def _is_prose(self, strip: list[Item]) -> bool:
        lines = lines_of(_words(strip))
        width = union(item.zone for item in strip).width
        full = sum(line.zone.width > 0.8 * width and len(line.text) >= 20 for line in lines)
        return full >= max(4, 0.6 * len(lines))

    def _row_rules(self, bands: list[Band], gutters: list[Span]) -> list[float]:
        """The y of each rule that crosses a gutter, if they are as dense as a table's."""
        top, bottom = bands[0].box.top - 2 * self._em, bands[-1].box.bottom + 2 * self._em
        heights = [
            rule.y
            for rule in self._rules
            if top < rule.y < bottom and any(rule.left < a and b < rule.right for a, b in gutters)
        ]
        return heights if len(heights) >= max(3, (bottom - top) / (8 * self._em)) else []

    def _tables(self, bands: list[Band], gutters: list[Span]) -> list[Region]:
        em = self._em
        gutters = self._gutters([band for band in bands if len(band.spans) > 1]) or gutters
        rules = self._row_rules(bands, gutters)
        gaps = [next.box.top - band.box.bottom for band, next in pairwise(bands)]
        for at, (band, gap) in enumerate(zip(bands[1:], gaps, strict=True), 1):
            crosses = any(band.box.left < a and b < band.box.right for a, b in gutters)
            is_caption = len(bands[0].spans) == 1 or (len(band.spans) == 1 and crosses)
            # A total may be alone in its row, under its column and one row down.
            is_cell = not self._in_order(_split_at(band.items, gutters))[0]
            text_gap = max(0.8 * em, 1.3 * median(gaps) if is_cell else 0)
            is_after = all(len(each.spans) == 1 for each in bands[at:]) and (
                band.box.top > max(rules) if rules else gap > text_gap
            )
            if is_caption or is_after or gap > max(2.5 * em, 2.5 * median(gaps)):
                return [*self._arrange(bands[:at]), *self._arrange(bands[at:])]
        has_row_rules = len(rules) > 3 and len(rules) > len(bands) / 4
        rows = [list(bands[0].items)]
        for above, band in pairwise(bands):
            cells = _split_at(band.items, gutters)
            if has_row_rules:
                is_new = any(above.box.y < y < band.box.y for y in rules)
                is_below_header = sum(y < band.box.y for y in rules) > 1
                is_new |= all(cells) and is_below_header and _has_numeric_cell(cells)
            else:  # A cell's second line leaves the first cell, or all the others, empty.
                is_close = band.box.top - above.box.bottom < 0.7 * em
                is_new = not is_close or sum(map(bool, cells)) > 1 or bool(self._in_order(cells)[0])
            if is_new:
                rows.append([])
            rows[-1] += band.items
        table = [[_words(c) for c in self._in_order(_split_at(row, gutters))] for row in rows]
        return [Table(_merge_header_columns(table))]

    def _in_order(self, strips: list[list[Item]]) -> list[list[Item]]:
        return strips[::-1] if self._is_right_to_left else strips


def _merge_header_columns(rows: list[list[list[Word]]]) -> list[list[list[Word]]]:
    """Merges a centred header that was taken for a column with the column under it."""
    columns: list[list[list[Word]]] = []
    for column in map(list, zip(*rows, strict=True)):
        last = columns[-1] if columns else []
        if last and any(
            head[0] and not any(head[1:]) and not body[0]
            for head, body in ((last, column), (column, last))
        ):
            columns[-1] = [one + other for one, other in zip(last, column, strict=True)]
        else:
            columns.append(column)
    return [list(row) for row in zip(*columns, strict=True)]


def _has_numeric_cell(cells: list[list[Item]]) -> bool:
    """A line with a numeric cell starts a new row, even with no rule above it."""
    return any(all(not any(map(str.isalpha, w.text)) for w in _words(cell)) for cell in cells)


def _height(bands: Sequence[Band]) -> float:
    return bands[-1].box.bottom - bands[0].box.top


def _items(bands: Iterable[Band]) -> list[Item]:
    return [item for band in bands for item in band.items]


def _words(items: Iterable[Item]) -> list[Word]:
    return [item for item in items if isinstance(item, Word)]


def _split_at(items: Iterable[Item], gutters: Sequence[Span]) -> list[list[Item]]:
    strips: list[list[Item]] = [[] for _ in range(len(gutters) + 1)]
    for item in items:
        strips[sum(item.zone.x > (left + right) / 2 for left, right in gutters)].append(item)
    return strips


def _merge_spans(spans: Iterable[Span], gap: float) -> list[Span]:
    joined: list[Span] = []
    for left, right in sorted(spans):
        if joined and left - joined[-1][1] < gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], right)
        else:
            joined.append((left, right))
    return joined
