"""Reading order: cutting a page along its white space into runs of text, tables and figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median

from transcoder.jobtypes.ocr.reader.lines import Line, lines_of
from transcoder.jobtypes.ocr.reader.words import Box, Word, around, usual_size

Span = tuple[float, float]

# In ems. A narrow gap is a gutter only if it runs past many lines; else it is between words.
_GUTTER = 0.8
_SHORT_GUTTER = 1.3
_LONE_GUTTER = 2.5


@dataclass(eq=False)
class Figure:
    place: Box
    words: list[Word]


@dataclass
class Table:
    rows: list[list[list[Word]]]


Item = Word | Figure
Piece = list[Line] | Table | Figure


class Band:
    """Items that no horizontal gap parts."""

    def __init__(self, items: list[Item], gutter: float) -> None:
        self.items = items
        self.box = around(item.place for item in items)
        self.size = usual_size(_words(items))
        own = max(gutter, _GUTTER * self.size)
        self.spans = _joined(((item.place.left, item.place.right) for item in items), own)


def bands_of(items: Iterable[Item], em: float) -> list[Band]:
    groups: list[list[Item]] = []
    bottom = float("-inf")
    for item in sorted(items, key=lambda item: item.place.top):
        if item.place.top >= bottom:
            groups.append([])
        groups[-1].append(item)
        bottom = max(bottom, item.place.bottom)
    return [Band(group, _GUTTER * em) for group in groups]


class Columns:
    def __init__(self, em: float, rules: Sequence[Box], *, is_right_to_left: bool) -> None:
        self._em = em
        self._rules = rules
        self._is_right_to_left = is_right_to_left

    def arrange(self, items: Iterable[Item]) -> list[Piece]:
        return self._arrange(bands_of(items, self._em))

    def _arrange(self, bands: list[Band]) -> list[Piece]:
        for start, end in self._runs(bands):
            start, end = self._trimmed(bands, start, end)
            if gutters := self._gutters(bands[start:end]):
                inner = self._divide(bands[start:end], gutters)
                return [*self._arrange(bands[:start]), *inner, *self._arrange(bands[end:])]
        pieces: list[Piece] = []
        items = (i for b in bands for i in sorted(b.items, key=lambda i: isinstance(i, Word)))
        for is_text, group in groupby(items, lambda item: isinstance(item, Word)):
            if is_text:
                pieces.append(lines_of(_words(group)))
            else:
                pieces += [item for item in group if isinstance(item, Figure)]
        return pieces

    def _runs(self, bands: list[Band]) -> list[tuple[int, int]]:
        """Stretches of bands with a gap that runs down through them all, the tallest first."""
        runs: list[tuple[int, int]] = []
        for start in range(len(bands)):
            spans: list[Span] = []
            end = start
            for band in bands[start:]:
                spans = _joined([*spans, *band.spans], _GUTTER * self._em)
                if len(spans) == 1 and end > start:
                    break
                end += 1
            if end > start + 1 or len(bands[start].spans) > 1:
                runs.append((start, end))
        return sorted(runs, key=lambda run: bands[run[0]].box.top - bands[run[1] - 1].box.bottom)

    def _trimmed(self, bands: list[Band], start: int, end: int) -> tuple[int, int]:
        """Without the titles and stray lines above and below that happen to leave the gap free."""
        em, whole = self._em, around(band.box for band in bands[start:end])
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
        # After columns that end level, a line or two that stand apart begin something new.
        for at in range(last + 1, min(end, last + 4)):
            gap = bands[at].box.top - bands[at - 1].box.bottom
            if gap > 3 * em or (gap > 1.2 * em and end - at <= 2 and end < len(bands)):
                return start, at
        return start, end

    def _gutters(self, bands: Sequence[Band]) -> list[Span]:
        spans = _joined((span for band in bands for span in band.spans), _GUTTER * self._em)
        items = _items(bands)
        gutters = []
        for (_, left), (right, _) in pairwise(spans):
            sides = _cut(items, [(left, right)])
            one, other = (around(item.place for item in side) for side in sides)
            lines = min(len(bands_of(side, self._em)) for side in sides)
            least = _LONE_GUTTER if lines < 2 else _SHORT_GUTTER if lines < 5 else _GUTTER
            if any(isinstance(item, Figure) for item in items):
                least = _GUTTER
            if right - left >= least * self._em and one.top < other.bottom > other.top < one.bottom:
                gutters.append((left, right))
        return gutters

    def _divide(self, bands: list[Band], gutters: list[Span]) -> list[Piece]:
        if (at := self._break_in(bands)) is not None:
            return [*self._arrange(bands[:at]), *self._arrange(bands[at:])]
        strips = _cut(_items(bands), gutters)
        if self._is_table(bands, strips, gutters):
            return self._tables(bands, gutters)
        # One cut at a time: the other gutters may be those of a table within a column.
        prose = [self._is_prose(strip) for strip in strips]
        best = max(
            range(len(gutters)),
            key=lambda at: (prose[at] + prose[at + 1], gutters[at][1] - gutters[at][0]),
        )
        sides = _cut(_items(bands), [gutters[best]])
        return [piece for side in self._in_order(sides) for piece in self.arrange(side)]

    def _break_in(self, bands: list[Band]) -> int | None:
        """Where one section ends and another begins, although a gutter runs through both."""
        em = self._em
        gaps = [next.box.top - band.box.bottom for band, next in pairwise(bands)]
        for at, gap in enumerate(gaps, 1):
            band, above, below = bands[at], bands[:at], bands[at:]
            is_title = len(band.spans) == 1 and band.size > 1.15 * em and at < len(gaps)
            if is_title and gap > em and gap + band.box.height + gaps[at] > 3.2 * em:
                ends_level = any(len(each.spans) > 1 for each in above[-3:])
                if ends_level and len(bands[at + 1].spans) > 1:
                    return at
            if gap > max(2 * em, 2 * median(gaps)):
                counts = len(self._gutters(above)), len(self._gutters(below))
                is_stray = min(_height(above), _height(below)) < 1.5 * em and gap > 3 * em
                if is_stray or (all(counts) and counts[0] != counts[1]):
                    return at
        return None

    def _is_table(self, bands: list[Band], strips: list[list[Item]], gutters: list[Span]) -> bool:
        rows = [band for band in bands if len(band.spans) > 1]
        if len(rows) < 2 or any(isinstance(item, Figure) for item in _items(bands)):
            return False
        if self._row_rules(bands, gutters):
            return True
        if sum(row.box.height < 1.5 * row.size for row in rows) < 0.7 * len(rows):
            return False  # Its lines are not level with each other.
        is_wordy = all(median(len(k.text) for k in lines_of(_words(s))) >= 14 for s in strips)
        return not is_wordy and sum(map(self._is_prose, strips)) < 2

    def _is_prose(self, strip: list[Item]) -> bool:
        lines = lines_of(_words(strip))
        width = around(item.place for item in strip).width
        full = sum(line.place.width > 0.8 * width and len(line.text) >= 20 for line in lines)
        return full >= max(4, 0.6 * len(lines))

    def _row_rules(self, bands: list[Band], gutters: list[Span]) -> list[float]:
        """The heights of the rules that cross a gutter, if they are as close as a table's."""
        top, bottom = bands[0].box.top - 2 * self._em, bands[-1].box.bottom + 2 * self._em
        heights = [
            rule.y
            for rule in self._rules
            if top < rule.y < bottom and any(rule.left < a and b < rule.right for a, b in gutters)
        ]
        return heights if len(heights) >= max(3, (bottom - top) / (8 * self._em)) else []

    def _tables(self, bands: list[Band], gutters: list[Span]) -> list[Piece]:
        em = self._em
        gutters = self._gutters([band for band in bands if len(band.spans) > 1]) or gutters
        rules = self._row_rules(bands, gutters)
        gaps = [next.box.top - band.box.bottom for band, next in pairwise(bands)]
        for at, (band, gap) in enumerate(zip(bands[1:], gaps, strict=True), 1):
            crosses = any(band.box.left < a and b < band.box.right for a, b in gutters)
            is_caption = len(bands[0].spans) == 1 or (len(band.spans) == 1 and crosses)
            is_after = all(len(each.spans) == 1 for each in bands[at:]) and (
                band.box.top > max(rules) if rules else gap > 0.8 * em
            )
            if is_caption or is_after or gap > max(2.5 * em, 2.5 * median(gaps)):
                return [*self._arrange(bands[:at]), *self._arrange(bands[at:])]
        has_row_rules = len(rules) > 3 and len(rules) > len(bands) / 4
        rows = [list(bands[0].items)]
        for above, band in pairwise(bands):
            cells = _cut(band.items, gutters)
            if has_row_rules:
                is_new = any(above.box.y < y < band.box.y for y in rules)
                is_new |= (
                    all(cells) and sum(y < band.box.y for y in rules) > 1 and _are_short(cells)
                )
            else:  # A cell's second line leaves the first cell, or all the others, empty.
                is_close = band.box.top - above.box.bottom < 0.7 * em
                is_new = not is_close or sum(map(bool, cells)) > 1 or bool(self._in_order(cells)[0])
            if is_new:
                rows.append([])
            rows[-1] += band.items
        table = [[_words(c) for c in self._in_order(_cut(row, gutters))] for row in rows]
        return [Table(_under_their_heads(table))]

    def _in_order(self, strips: list[list[Item]]) -> list[list[Item]]:
        return strips[::-1] if self._is_right_to_left else strips


def _under_their_heads(rows: list[list[list[Word]]]) -> list[list[list[Word]]]:
    """A centred head may not overlap the cells under it, and then seems a column of its own."""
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


def _are_short(cells: list[list[Item]]) -> bool:
    """Figures in a row are a row of their own, with or without a rule above them."""
    return any(all(not any(map(str.isalpha, w.text)) for w in _words(cell)) for cell in cells)


def _height(bands: Sequence[Band]) -> float:
    return bands[-1].box.bottom - bands[0].box.top


def _items(bands: Iterable[Band]) -> list[Item]:
    return [item for band in bands for item in band.items]


def _words(items: Iterable[Item]) -> list[Word]:
    return [item for item in items if isinstance(item, Word)]


def _cut(items: Iterable[Item], gutters: Sequence[Span]) -> list[list[Item]]:
    strips: list[list[Item]] = [[] for _ in range(len(gutters) + 1)]
    for item in items:
        strips[sum(item.place.x > (left + right) / 2 for left, right in gutters)].append(item)
    return strips


def _joined(spans: Iterable[Span], gap: float) -> list[Span]:
    joined: list[Span] = []
    for left, right in sorted(spans):
        if joined and left - joined[-1][1] < gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], right)
        else:
            joined.append((left, right))
    return joined
