"""Charts: plot areas with the tick labels, axis titles, legend and title around them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from transcoder.jobtypes.ocr.reader.boxes import Box, union
from transcoder.jobtypes.ocr.reader.imaging.raster import Raster
from transcoder.jobtypes.ocr.reader.layout.columns import Figure, bands_of
from transcoder.jobtypes.ocr.reader.layout.paragraphs import MARKER
from transcoder.jobtypes.ocr.reader.layout.plots import find_plots
from transcoder.jobtypes.ocr.reader.words import Word, box_of, confidence, median_size, phrases

_CONFIDENT = 70  # Tesseract's confidence.
_CAPTION = re.compile(r"[^\W\d]{3,}\.? [0-9]{1,2}(?:\.[0-9]+)?[.:] |(?i:fig|source)")
_MAX_LABEL_WORDS = 5  # Words.


@dataclass(eq=False)
class Chart(Figure):
    title: list[Word] = field(default_factory=list)

    def add(self, labels: Sequence[Word]) -> None:
        self.words += labels
        self.zone = union([self.zone, *(word.box for word in labels)])


def find_charts(words: Sequence[Word], raster: Raster) -> list[Chart]:
    trusted = [w for w in words if w.confidence > _CONFIDENT and any(map(str.isalnum, w.text))]
    if not (em := median_size(trusted)):
        return []
    # A tick mark is read as a letter, and a bar as a large one.
    trusted = [word for word in trusted if 0.2 * em < min(word.box.width, word.box.height) < 3 * em]
    plots = find_plots(raster.grey, words, trusted, em)
    patches = raster.patches(trusted) if plots else []
    charts = [Chart(plot, [word for word in words if plot.contains(word.box)]) for plot in plots]

    def rest() -> list[Word]:
        taken = {word for chart in charts for word in (*chart.words, *chart.title)}
        return [word for word in words if word not in taken]

    for chart in charts:
        plot = chart.zone
        for _ in range(2):  # Tick labels, and then an axis title.
            chart.add(_side_labels(chart, rest(), patches, em, is_left=True))
        _add_below(chart, plot, rest(), em)
        for _ in range(2):
            chart.add(_side_labels(chart, rest(), patches, em, is_left=False))
        _add_above(chart, plot, rest(), em)
        for phrase in phrases(rest()):
            is_near = chart.zone.padded(em, em).intersects(box_of(phrase))
            is_misread = is_near and confidence(phrase) < _CONFIDENT
            if is_misread or all(chart.zone.contains(word.box) for word in phrase):
                chart.add(phrase)
        _add_graphics(chart, rest(), patches, em)
    return charts


def _add_below(chart: Chart, plot: Box, words: Sequence[Word], em: float) -> None:
    for row in _rows_from(plot, words, em, is_below=True)[:3]:
        box = box_of(row)
        are_ticks = box.top - plot.bottom < 1.5 * em and len(phrases(row)) > 1
        if box.top - chart.zone.bottom > 2.2 * em or not _is_label_row(row, chart, em):
            return
        if not (are_ticks or _is_centred(box, plot, chart.zone) or _is_inset(row, plot, em)):
            return
        chart.add(row)


def _add_above(chart: Chart, plot: Box, words: Sequence[Word], em: float) -> None:
    for row in _rows_from(plot, words, em, is_below=False)[:3]:
        box = box_of(row)
        if chart.zone.top - box.bottom > 2.2 * em or not _is_label_row(row, chart, em):
            return
        is_centred, is_one_phrase = _is_centred(box, plot, chart.zone), len(phrases(row)) == 1
        if is_centred and is_one_phrase and len(row) > 1:
            chart.title, chart.zone = row, union([chart.zone, box])
            return
        if not (is_centred or _is_inset(row, plot, em)):
            return
        chart.add(row)


def _side_labels(
    chart: Chart, words: Sequence[Word], patches: Sequence[Box], em: float, *, is_left: bool
) -> list[Word]:
    """Short phrases on one side, unless they belong to a list, a paragraph or a table."""
    box = chart.zone
    size = median_size(word for word in chart.words if word.confidence > _CONFIDENT) or em
    side = {
        zone: phrase
        for phrase in phrases(words)
        if box.top - em < (zone := box_of(phrase)).y < box.bottom + em
        and (zone.x < box.left if is_left else zone.x > box.right)
    }
    text = [zone for zone, phrase in side.items() if _is_text(phrase)]

    def gap(zone: Box) -> float:
        return box.left - zone.right if is_left else zone.left - box.right

    def has_swatch(zone: Box) -> bool:
        before = zone._replace(left=zone.left - 1.5 * em, right=zone.left)
        return any(before.intersects(each) and 0.7 * em < each.width < 4 * em for each in patches)

    labels = [
        zone
        for zone, phrase in side.items()
        if gap(zone) < (9 if has_swatch(zone) else 2.5) * em
        and (phrase[0].is_rotated or phrase[0].size < 1.4 * size)
        and not any(zone.padded(0, 1.5 * em).intersects(each) for each in text)
    ]
    further = [zone for zone in side if zone not in labels and gap(zone) < 20 * em]
    in_rows = sum(any(abs(each.y - zone.y) < em / 3 for each in further) for zone in labels)
    if in_rows >= max(3, 0.7 * len(labels)):
        return []
    return [word for zone in labels for word in side[zone]]


def _is_text(phrase: Sequence[Word]) -> bool:
    is_item = len(phrase) > 1 and MARKER.fullmatch(f"{phrase[0].text} ")
    is_long = len(phrase) > _MAX_LABEL_WORDS
    return bool(is_item or is_long) and confidence(phrase) > 85 and not phrase[0].is_rotated


def _rows_from(plot: Box, words: Sequence[Word], em: float, *, is_below: bool) -> list[list[Word]]:
    """The lines under the plot or over it, the nearest first."""
    near = [
        word
        for phrase in phrases(words)
        if (box := box_of(phrase)).right > plot.left - em
        and box.left < plot.right + em
        and (box.y > plot.bottom if is_below else box.y < plot.top)
        for word in phrase
    ]
    rows = [[w for w in band.items if isinstance(w, Word)] for band in bands_of(near, em)]
    return rows if is_below else rows[::-1]


def _is_label_row(row: Sequence[Word], chart: Chart, em: float) -> bool:
    row = sorted(row, key=lambda word: word.box.left)
    text, box = " ".join(word.text for word in row), box_of(row)
    is_sentence = text.endswith((".", ":", "?", "!")) and len(phrases(row)) == 1
    if confidence(row) > _CONFIDENT and (is_sentence or _CAPTION.match(text)):
        return False
    is_within = box.left > chart.zone.left - 4 * em and box.right < chart.zone.right + 4 * em
    is_prose = any(sum(word.text.islower() for word in each) > 7 for each in phrases(row))
    return is_within and not is_prose and median_size(row) < 1.5 * em


def _is_centred(box: Box, *frames: Box) -> bool:
    return any(abs(box.x - frame.x) < 0.1 * frame.width for frame in frames)


def _is_inset(row: Sequence[Word], plot: Box, em: float) -> bool:
    """A few words close to the plot and away from the margin, as a pie's labels are."""
    box = box_of(row)
    is_short = all(len(phrase) <= 3 for phrase in phrases(row))
    return is_short and box.left > plot.left + em and plot.padded(0, 2 * em).intersects(box)


def _add_graphics(chart: Chart, others: Sequence[Word], patches: Sequence[Box], em: float) -> None:
    """Extends the chart over slanted labels, legend swatches and its frame."""
    for _ in range(2):
        near = chart.zone.padded(1.5 * em, 1.5 * em)
        for patch in filter(near.intersects, patches):
            padded = union([chart.zone, patch])
            covers_text = any(padded.intersects(word.box) for word in others)
            if padded.area < 1.6 * chart.zone.area and not covers_text:
                chart.zone = padded
