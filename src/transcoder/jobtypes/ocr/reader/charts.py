"""Charts: plot areas with the tick labels, axis titles, legend and title around them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from transcoder.jobtypes.ocr.reader.columns import Figure, bands_of
from transcoder.jobtypes.ocr.reader.ink import Ink
from transcoder.jobtypes.ocr.reader.paragraphs import MARKER
from transcoder.jobtypes.ocr.reader.plots import find_plots
from transcoder.jobtypes.ocr.reader.words import (
    Box,
    Word,
    around,
    box_of,
    confidence,
    phrases,
    usual_size,
)

_SURE = 70  # Tesseract's confidence.
_CAPTION = re.compile(r"[^\W\d]{3,}\.? [0-9]{1,2}(?:\.[0-9]+)?[.:] |(?i:fig|source)")
_LONGEST_LABEL = 5  # Words.


@dataclass(eq=False)
class Chart(Figure):
    title: list[Word] = field(default_factory=list)

    def add(self, labels: Sequence[Word]) -> None:
        self.words += labels
        self.place = around([self.place, *(word.box for word in labels)])


def find_charts(words: Sequence[Word], ink: Ink) -> list[Chart]:
    sure = [w for w in words if w.confidence > _SURE and any(map(str.isalnum, w.text))]
    if not (em := usual_size(sure)):
        return []
    # A tick mark is read as a letter, and a bar as a large one.
    sure = [word for word in sure if 0.2 * em < min(word.box.width, word.box.height) < 3 * em]
    plots = find_plots(ink.grey, words, sure, em)
    patches = ink.patches(sure) if plots else []
    charts = [Chart(plot, [word for word in words if plot.holds(word.box)]) for plot in plots]

    def rest() -> list[Word]:
        taken = {word for chart in charts for word in (*chart.words, *chart.title)}
        return [word for word in words if word not in taken]

    for chart in charts:
        plot = chart.place
        for _ in range(2):  # Tick labels, and then an axis title.
            chart.add(_beside(chart, rest(), patches, em, is_left=True))
        _add_below(chart, plot, rest(), em)
        for _ in range(2):
            chart.add(_beside(chart, rest(), patches, em, is_left=False))
        _add_above(chart, plot, rest(), em)
        for phrase in phrases(rest()):
            is_near = chart.place.grown(em, em).meets(box_of(phrase))
            is_misread = is_near and confidence(phrase) < _SURE
            if is_misread or all(chart.place.holds(word.box) for word in phrase):
                chart.add(phrase)
        _add_unread(chart, rest(), patches, em)
    return charts


def _add_below(chart: Chart, plot: Box, words: Sequence[Word], em: float) -> None:
    for row in _rows_from(plot, words, em, is_below=True)[:3]:
        box = box_of(row)
        are_ticks = box.top - plot.bottom < 1.5 * em and len(phrases(row)) > 1
        if box.top - chart.place.bottom > 2.2 * em or not _is_label_row(row, chart, em):
            return
        if not (are_ticks or _is_centred(box, plot, chart.place) or _is_inset(row, plot, em)):
            return
        chart.add(row)


def _add_above(chart: Chart, plot: Box, words: Sequence[Word], em: float) -> None:
    for row in _rows_from(plot, words, em, is_below=False)[:3]:
        box = box_of(row)
        if chart.place.top - box.bottom > 2.2 * em or not _is_label_row(row, chart, em):
            return
        is_centred, is_one = _is_centred(box, plot, chart.place), len(phrases(row)) == 1
        if is_centred and is_one and len(row) > 1:
            chart.title, chart.place = row, around([chart.place, box])
            return
        if not (is_centred or _is_inset(row, plot, em)):
            return
        chart.add(row)


def _beside(
    chart: Chart, words: Sequence[Word], patches: Sequence[Box], em: float, *, is_left: bool
) -> list[Word]:
    """Short phrases on one side, unless they are of a list, a paragraph or a table."""
    box = chart.place
    size = usual_size(word for word in chart.words if word.confidence > _SURE) or em
    side = {
        place: phrase
        for phrase in phrases(words)
        if box.top - em < (place := box_of(phrase)).y < box.bottom + em
        and (place.x < box.left if is_left else place.x > box.right)
    }
    text = [place for place, phrase in side.items() if _is_text(phrase)]

    def gap(place: Box) -> float:
        return box.left - place.right if is_left else place.left - box.right

    def has_swatch(place: Box) -> bool:
        before = place._replace(left=place.left - 1.5 * em, right=place.left)
        return any(before.meets(each) and 0.7 * em < each.width < 4 * em for each in patches)

    labels = [
        place
        for place, phrase in side.items()
        if gap(place) < (9 if has_swatch(place) else 2.5) * em
        and (phrase[0].is_turned or phrase[0].size < 1.4 * size)
        and not any(place.grown(0, 1.5 * em).meets(each) for each in text)
    ]
    further = [place for place in side if place not in labels and gap(place) < 20 * em]
    in_rows = sum(any(abs(each.y - place.y) < em / 3 for each in further) for place in labels)
    if in_rows >= max(3, 0.7 * len(labels)):
        return []
    return [word for place in labels for word in side[place]]


def _is_text(phrase: Sequence[Word]) -> bool:
    is_item = len(phrase) > 1 and MARKER.fullmatch(f"{phrase[0].text} ")
    is_long = len(phrase) > _LONGEST_LABEL
    return bool(is_item or is_long) and confidence(phrase) > 85 and not phrase[0].is_turned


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
    if confidence(row) > _SURE and (is_sentence or _CAPTION.match(text)):
        return False
    is_within = box.left > chart.place.left - 4 * em and box.right < chart.place.right + 4 * em
    is_prose = any(sum(word.text.islower() for word in each) > 7 for each in phrases(row))
    return is_within and not is_prose and usual_size(row) < 1.5 * em


def _is_centred(box: Box, *frames: Box) -> bool:
    return any(abs(box.x - frame.x) < 0.1 * frame.width for frame in frames)


def _is_inset(row: Sequence[Word], plot: Box, em: float) -> bool:
    """A few words close to the plot and away from the margin, as a pie's labels are."""
    box = box_of(row)
    is_short = all(len(phrase) <= 3 for phrase in phrases(row))
    return is_short and box.left > plot.left + em and plot.grown(0, 2 * em).meets(box)


def _add_unread(chart: Chart, others: Sequence[Word], patches: Sequence[Box], em: float) -> None:
    """Slanted labels, a legend's swatches and a frame, so that the figure is cut out whole."""
    for _ in range(2):
        near = chart.place.grown(1.5 * em, 1.5 * em)
        for patch in filter(near.meets, patches):
            grown = around([chart.place, patch])
            if grown.area < 1.6 * chart.place.area and not any(grown.meets(w.box) for w in others):
                chart.place = grown
