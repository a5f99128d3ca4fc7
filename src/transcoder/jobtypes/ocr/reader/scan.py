"""Finding the words of a page that is only a picture, and those that a text layer lacks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from PIL.Image import Image

from transcoder.jobtypes.ocr.languages import ENGLISH, LATIN
from transcoder.jobtypes.ocr.reader import detection, light, tilt
from transcoder.jobtypes.ocr.reader.charts import find_charts
from transcoder.jobtypes.ocr.reader.ink import Ink
from transcoder.jobtypes.ocr.reader.langid import script_of
from transcoder.jobtypes.ocr.reader.recognition import (
    BLOCK,
    PAGE,
    Recogniser,
    each_way_up,
    legibility,
    stacked,
)
from transcoder.jobtypes.ocr.reader.words import (
    Box,
    Word,
    alnum_count,
    around,
    box_of,
    by_line,
    confidence,
    letter_count,
    strip_of,
    usual_size,
)

DOUBTFUL = 65  # Tesseract's mean confidence. A clean page has over 90, and an inverted one 40.
LONG_LINE = 4  # Ems. A photograph has shorter patches that look like text.

_LEAST_SKEW = 1.0  # Degrees. Tesseract follows less by itself, and resampling costs sharpness.
_SMALL_EM = 22  # Pixels.
_GOOD_EM = 30
_MOST_ZOOMED_PIXELS = 50e6
_SAMPLE_LINES = 3


@dataclass
class Reading:
    picture: Image  # Upright.
    ink: Ink
    words: list[Word]
    rotation: int = 0
    skew: float = 0


def read_scan(picture: Image, recogniser: Recogniser) -> Reading:
    is_vertical = recogniser.is_vertical
    grey = picture if picture.mode == "L" else picture.convert("L")
    grey = light.dark_on_light(grey)
    if light.is_uneven(grey):
        # A banner that reaches the edge would be evened out like a shadow, and its text with it.
        grey = light.evened(Ink(grey).without_banners())
    grey = light.despeckled(grey)
    ink = Ink(grey)
    skew, is_sideways = tilt.measure(ink.strokes)
    if abs(skew) >= _LEAST_SKEW:
        is_as_drawn, grey = grey is picture, tilt.levelled(grey, skew)
        picture, ink = grey if is_as_drawn else tilt.levelled(picture, skew), Ink(grey)
    else:
        skew = 0
    # Asking which way is up costs a run of Tesseract, so a page must give cause for it.
    has_asked = not is_vertical and (is_sideways or tilt.hangs_down(grey, ink.all_lines[:20]))
    rotation = _best_turn(ink, recogniser, is_sideways) if has_asked else 0
    ink, words = _read_turned(ink, rotation, recogniser)
    if not is_vertical and ink.extent and not _reads_well(words):
        for turn in _other_turns(ink, words, recogniser):
            other_ink, other = _read_turned(ink, turn, recogniser)
            if confidence(other) > DOUBTFUL and legibility(other) > 1.3 * legibility(words) + 1:
                ink, words, rotation = other_ink, other, (rotation + turn) % 360
                break
    words = _completed(ink, words, recogniser)
    if recogniser.detects and ink.extent:
        ink, words, turn = _in_its_languages(ink, words, recogniser)
        rotation = (rotation + turn) % 360
    _take_out_skew(words)
    return Reading(tilt.turned(picture, rotation), ink, words, rotation, skew)


def overlooked(ink: Ink, words: Sequence[Word], recogniser: Recogniser) -> list[Word]:
    """Tesseract's layout passes over lone words, table cells, and text on a dark ground."""
    patches, em = ink.unread(words), usual_size(words)
    lines, rows = ink.lines_of_text(patches), [word.box for word in words]
    cells = [
        patch
        for patch in patches
        if patch not in lines
        and 0.45 * em < patch.height < 1.2 * em
        and any(row.top < patch.y < row.bottom for row in rows)
        and not ink.bullet_in(patch.grown(2, 0.2 * em), em)
    ]
    figures = ink.figures(words, em) if words and (lines or cells) else []
    wanted = [
        patch
        for patch in lines + cells
        if patch.width > LONG_LINE * em or not any(figure.holds(patch) for figure in figures)
    ]
    whole = ink.long_lines(words)
    if not wanted and not whole:
        return []
    grown = [patch.grown(patch.height, 0.7 * patch.height) for patch in wanted]
    grown += map(_with_margin, whole)
    found = recogniser.read_patches(ink.legible, grown, words, _zoom(ink, wanted or whole))
    return [
        word
        for line in by_line(found)
        if confidence(line) > 75
        for word in line
        if any(map(str.isalnum, word.text)) or len(line) > 2
    ]


def _completed(ink: Ink, words: Sequence[Word], recogniser: Recogniser) -> list[Word]:
    words = _without_specks(words)
    return words + overlooked(ink, words, recogniser)


def _in_its_languages(
    ink: Ink, words: list[Word], recogniser: Recogniser
) -> tuple[Ink, list[Word], int]:
    """A page that was read as English, read again if it is not, and the further turn it needed."""
    samples, earlier = _unreadable_lines(ink, words), [words]
    found = detection.find_script(samples, recogniser) if samples else None
    if found is None:
        turn, languages = 0, detection.find_languages(ink.grey, words, LATIN, ENGLISH, recogniser)
    else:
        script, language, turn = found
        recogniser.languages, english = (language,), words
        ink, words = _read_turned(ink, turn, recogniser)
        words = _completed(ink, words, recogniser)
        earlier.append(words)
        latin = [] if turn else _read_better(english, words)
        own = [word for word in words if not any(each.box.holds(word.box) for each in latin)]
        languages = detection.find_languages(ink.grey, own, script, language, recogniser)
        if latin:
            more = detection.find_languages(ink.grey, latin, LATIN, ENGLISH, recogniser)
            is_main = letter_count(latin) > letter_count(own)
            languages = more + languages if is_main else languages + more
    if tuple(languages) != recogniser.languages:
        recogniser.languages = tuple(languages)
        words = _completed(*_read_turned(ink, 0, recogniser), recogniser)
        if found and len(languages) > 1 and not turn:
            _unmix_scripts(words, earlier)
    return ink, words, turn


def _unmix_scripts(words: Sequence[Word], readings: Sequence[Sequence[Word]]) -> None:
    """Given two scripts, Tesseract puts a short word in either, if their letters look alike."""
    others = [line for reading in readings for line in by_line(reading)]
    for line in by_line(words):
        for other in others:
            if len(other) != len(line) or script_of(other) != script_of(line):
                continue
            pairs = list(zip(line, other, strict=True))
            if all(word.box.meets(each.box) for word, each in pairs):
                for word, each in pairs:
                    if script_of([word]) != script_of(line) and each.confidence > 85:
                        word.text = each.text


def _unreadable_lines(ink: Ink, words: Sequence[Word]) -> dict[int, Image]:
    """A few lines that may be in another script, under each turn that may make them upright."""
    level = [line for line in by_line(words) if not line[0].is_turned]
    good = [word for line in level if confidence(line) > 85 for word in line]
    is_upright = letter_count(good) >= 20
    poor = [line for line in level if confidence(line) < (70 if is_upright else 85)]
    if detection.is_clearly_latin([word for line in poor for word in line]):
        poor = []  # A bad scan, or accents.
    strips = [strip_of(line) for line in poor if letter_count(line) > 3]
    strips += map(_with_margin, ink.long_lines(words))
    if strips and (charts := find_charts(words, ink)):
        strips = [box for box in strips if not any(chart.place.holds(box) for chart in charts)]
        is_upright |= not strips and confidence(good) > 0
    if is_upright:
        strips = [box for box in strips if box.width > 7 * box.height]  # Not a figure's labels.
        return {0: stacked(ink.grey, _longest(strips))} if strips else {}
    if _reads_well(words) and not strips:
        return {}
    across, down = ink.long_lines(), Ink(tilt.turned(ink.grey, 90)).long_lines()
    length, height = (sum(line.width for line in lines) for lines in (across, down))
    level_strips = [_with_margin(line) for line in across] or strips
    return each_way_up(
        ink.grey,
        _longest(level_strips) if height <= 2 * length else (),
        [_with_margin(line) for line in _longest(down)] if length < 2 * height else (),
    )


def _with_margin(line: Box) -> Box:
    return line.grown(line.height / 2, line.height / 4)


def _read_better(words: Sequence[Word], others: Sequence[Word]) -> list[Word]:
    """The words that one reading is sure of, where another reading is not."""

    def lead(part: Sequence[Word]) -> float:
        box = box_of(part)
        return confidence(part) - confidence(each for each in others if box.meets(each.box))

    found = []
    for line in by_line(words):
        if confidence(line) > 88 and letter_count(line) > 10 and lead(line) > 5:
            found += line
        else:
            found += [
                w for w in line if w.confidence > 85 and letter_count([w]) > 3 and lead([w]) > 25
            ]
    return found


def _read_turned(ink: Ink, turn: int, recogniser: Recogniser) -> tuple[Ink, list[Word]]:
    if turn:
        ink = Ink(tilt.turned(ink.grey, turn))
    if ink.extent is None:
        return ink, []
    words = recogniser.read_area(ink.legible, ink.extent, PAGE, _zoom(ink, ink.all_lines))
    if not words and (lines := ink.long_lines()):
        # On a grainy page that is mostly blank, its one threshold falls within the grain.
        area = around(line.grown(4 * line.height, 2 * line.height) for line in lines)
        words = recogniser.read_area(ink.legible, area, PAGE, _zoom(ink, lines))
    if (em := usual_size(words)) > 4 * _GOOD_EM and len(words) < 20:  # It confuses the cases.
        words = recogniser.read_area(ink.grey, ink.extent, PAGE, 1.5 * _GOOD_EM / em) or words
    if not words and not ink.all_lines:  # A word or two, perhaps very large.
        zoom = min(1, 600 / max(ink.extent.width, ink.extent.height))
        words = recogniser.read_area(ink.grey, ink.extent, BLOCK, zoom)
        words = [word for word in words if word.confidence > 80 and len(word.text) > 1]
    return ink, words


def _zoom(ink: Ink, lines: Sequence[Box]) -> float:
    """Small text is read better when enlarged. Large text is read as well, and faster, reduced."""
    heights = sorted(filter(None, map(ink.text_height, lines[:: len(lines) // 30 + 1])))
    if not heights:
        return 1
    if (usual := median(heights)) < _SMALL_EM:
        most = math.sqrt(_MOST_ZOOMED_PIXELS / ink.grey.width / ink.grey.height)
        return max(1, min(_GOOD_EM / usual, 4, most))
    zoom = max(_GOOD_EM / usual, _SMALL_EM / heights[len(heights) // 10])
    return zoom if zoom < 0.9 and len(lines) > 3 else 1


def _reads_well(words: Sequence[Word]) -> bool:
    level = [word for word in words if not word.is_turned]
    return len(level) > len(words) / 2 and confidence(level) > 75


def _other_turns(ink: Ink, words: Sequence[Word], recogniser: Recogniser) -> list[int]:
    if turn := _best_turn(ink, recogniser, may_be_sideways=True):
        return [turn]
    # A few large words give no lines to sample, and are quick to read in full.
    return [90, 270, 180] if 0 < len(words) < 20 and not ink.all_lines else []


def _best_turn(ink: Ink, recogniser: Recogniser, may_be_sideways: bool) -> int:
    """Degrees clockwise, found by reading a few lines in each orientation.

    Tesseract's own detector (OSD) takes longer, and gives up on a page with little text.
    """
    plumb = Ink(tilt.turned(ink.grey, 90)).all_lines if may_be_sideways else []
    samples = each_way_up(ink.grey, _samples(ink.all_lines), _samples(plumb))
    if not samples:
        return 0
    readings = dict(zip(samples, recogniser.read_samples(list(samples.values())), strict=True))
    best = max(readings, key=lambda turn: legibility(readings[turn]))
    is_clear = legibility(readings[best]) > 1.3 * legibility(readings.get(0, ())) + 1
    return best if is_clear and confidence(readings[best]) > 50 else 0


def _samples(lines: Sequence[Box]) -> list[Box]:
    return [line.grown(line.height, 0.6 * line.height) for line in _longest(lines)]


def _longest(lines: Sequence[Box]) -> list[Box]:
    return sorted(lines, key=lambda line: line.width / line.height)[-_SAMPLE_LINES:]


def _without_specks(words: Sequence[Word]) -> list[Word]:
    """Dust, and a table's borders, come back as a character or two."""
    kept = []
    for line in by_line(words):
        letters = alnum_count(line)
        if letters > 3 or confidence(line) > (60 if letters else 85):
            kept += [w for w in line if w.text not in "|[]" or w.box.height <= 1.25 * w.size]
    return kept


def _take_out_skew(words: Sequence[Word]) -> None:
    """What is left of it, so that a row's words are level and a column's are plumb."""
    slopes = [
        (line[-1].place.y - line[0].place.y) / (line[-1].place.x - line[0].place.x)
        for line in by_line(word for word in words if not word.is_turned)
        if abs(line[-1].place.x - line[0].place.x) > 5 * line[0].size
    ]
    slope = median(slopes) if slopes else 0
    middle = median(word.place.x for word in words) if words else 0
    for word in words:
        word.place = word.place.moved(slope * word.place.y, -slope * (word.place.x - middle))
