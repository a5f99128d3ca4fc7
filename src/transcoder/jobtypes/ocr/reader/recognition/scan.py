"""Recognises the words of a scanned page, and those that a text layer lacks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from PIL.Image import Image

from transcoder.jobtypes.ocr.languages import ENGLISH, LATIN
from transcoder.jobtypes.ocr.reader.boxes import Box, union
from transcoder.jobtypes.ocr.reader.imaging import illumination
from transcoder.jobtypes.ocr.reader.imaging.raster import Raster
from transcoder.jobtypes.ocr.reader.imaging.skew import (
    deskew,
    find_skew,
    looks_upside_down,
    rotated,
)
from transcoder.jobtypes.ocr.reader.layout.charts import find_charts
from transcoder.jobtypes.ocr.reader.recognition import detection
from transcoder.jobtypes.ocr.reader.recognition.langid import script_of
from transcoder.jobtypes.ocr.reader.recognition.recogniser import (
    BLOCK,
    PAGE,
    Recogniser,
    legibility,
    orientation_samples,
    stack_lines,
)
from transcoder.jobtypes.ocr.reader.words import (
    Word,
    alnum_count,
    box_of,
    by_line,
    confidence,
    letter_count,
    median_size,
    strip_of,
)

LOW_CONFIDENCE = 65  # Tesseract's mean is over 90 on a clean page, and about 40 on an inverted one.
LONG_LINE = 4  # Ems. A photograph has shorter patches that look like text.

_MIN_SKEW = 1.0  # Degrees. Tesseract copes with less, and resampling blurs.
_SMALL_EM = 22  # Pixels.
_TARGET_EM = 30
_MAX_ZOOMED_PIXELS = 50e6
_SAMPLE_LINES = 3


@dataclass
class PageText:
    image: Image  # Upright.
    raster: Raster
    words: list[Word]
    rotation: int = 0
    skew: float = 0


def read_scan(image: Image, recogniser: Recogniser) -> PageText:
    is_vertical = recogniser.is_vertical
    grey = image if image.mode == "L" else image.convert("L")
    grey = illumination.dark_on_light(grey)
    if illumination.uneven_background(grey) is not None:
        # A banner that reaches the edge would be removed as a shadow, along with its text.
        grey = illumination.normalise_background(Raster(grey).with_banners_inverted())
    grey = illumination.despeckle(grey)
    raster = Raster(grey)
    skew, is_sideways = find_skew(raster.strokes)
    if abs(skew) >= _MIN_SKEW:
        is_unprocessed, grey = grey is image, deskew(grey, skew)
        image, raster = grey if is_unprocessed else deskew(image, skew), Raster(grey)
    else:
        skew = 0
    # Orientation detection costs a Tesseract run, so it is done only if the page looks rotated.
    may_be_rotated = not is_vertical and (
        is_sideways or looks_upside_down(grey, raster.text_lines[:20])
    )
    rotation = _detect_orientation(raster, recogniser, is_sideways) if may_be_rotated else 0
    raster, words = _read_rotated(raster, rotation, recogniser)
    if not is_vertical and raster.bounds and not _is_confident(words):
        for angle in _other_rotations(raster, words, recogniser):
            other_ink, other = _read_rotated(raster, angle, recogniser)
            is_more_legible = legibility(other) > 1.3 * legibility(words) + 1
            if is_more_legible and confidence(other) > LOW_CONFIDENCE:
                raster, words, rotation = other_ink, other, (rotation + angle) % 360
                break
    words = _refine(raster, words, recogniser)
    if recogniser.detects and raster.bounds:
        raster, words, angle = _reread_in_detected_languages(raster, words, recogniser)
        rotation = (rotation + angle) % 360
    _deskew_zones(words)
    return PageText(rotated(image, rotation), raster, words, rotation, skew)


def find_missed_words(raster: Raster, words: Sequence[Word], recogniser: Recogniser) -> list[Word]:
    """Reads what Tesseract's segmentation skips: lone words, table cells, light-on-dark text."""
    patches, em = raster.text_patches(words), median_size(words)
    lines, rows = raster.filter_text_lines(patches), [word.box for word in words]
    cells = [
        patch
        for patch in (*patches, *_lone_digits(raster, words, patches, em))
        if patch not in lines
        and 0.45 * em < patch.height < 1.2 * em
        and any(row.top < patch.y < row.bottom for row in rows)
        and not raster.bullet_in(patch.padded(2, 0.2 * em), em)
    ]
    figures = raster.figures(words, em) if words and (lines or cells) else []
    wanted = [
        patch
        for patch in lines + cells
        if patch.width > LONG_LINE * em or not any(figure.contains(patch) for figure in figures)
    ]
    whole = raster.long_lines(words)
    if not wanted and not whole:
        return []
    padded = [patch.padded(patch.height, 0.7 * patch.height) for patch in wanted]
    padded += map(_with_margin, whole)
    found = recogniser.read_patches(raster.ocr_input, padded, words, _zoom(raster, wanted or whole))
    return [
        word
        for line in by_line(found)
        if confidence(line) > 75
        for word in line
        if any(map(str.isalnum, word.text)) or len(line) > 2
    ]


def _lone_digits(
    raster: Raster, words: Sequence[Word], patches: Sequence[Box], em: float
) -> list[Box]:
    """Unread marks in a column of numbers. One digit has too little ink to be a patch."""
    numbers = [word.box for word in words if any(map(str.isdigit, word.text))]
    return [
        mark
        for mark in (raster.patches(words) if numbers else ())
        if mark.width < em
        and any(box.left < mark.x < box.right for box in numbers)
        and not any(map(mark.intersects, patches))
    ]


def _refine(raster: Raster, words: Sequence[Word], recogniser: Recogniser) -> list[Word]:
    words = _remove_noise(words)
    return words + find_missed_words(raster, words, recogniser)


def _reread_in_detected_languages(
    raster: Raster, words: list[Word], recogniser: Recogniser
) -> tuple[Raster, list[Word], int]:
    """Reads the page again if it is not English. Also returns any extra rotation it needed."""
    samples, earlier = _unreadable_lines(raster, words), [words]
    found = detection.find_script(samples, recogniser) if samples else None
    if found is None:
        angle = 0
        languages = detection.find_languages(raster.grey, words, LATIN, ENGLISH, recogniser)
    else:
        script, language, angle = found
        recogniser.languages, english = (language,), words
        raster, words = _read_rotated(raster, angle, recogniser)
        words = _refine(raster, words, recogniser)
        earlier.append(words)
        latin = [] if angle else _more_confident_words(english, words)
        own = [word for word in words if not any(each.box.contains(word.box) for each in latin)]
        languages = detection.find_languages(raster.grey, own, script, language, recogniser)
        if latin:
            more = detection.find_languages(raster.grey, latin, LATIN, ENGLISH, recogniser)
            is_main = letter_count(latin) > letter_count(own)
            languages = more + languages if is_main else languages + more
    if tuple(languages) != recogniser.languages:
        recogniser.languages = tuple(languages)
        words = _refine(*_read_rotated(raster, 0, recogniser), recogniser)
        if found and len(languages) > 1 and not angle:
            _fix_homoglyphs(words, earlier)
    return raster, words, angle


def _fix_homoglyphs(words: Sequence[Word], readings: Sequence[Sequence[Word]]) -> None:
    """Given two scripts, Tesseract puts a short word in either, if their letters look alike."""
    others = [line for reading in readings for line in by_line(reading)]
    for line in by_line(words):
        for other in others:
            if len(other) != len(line) or script_of(other) != script_of(line):
                continue
            pairs = list(zip(line, other, strict=True))
            if all(word.box.intersects(each.box) for word, each in pairs):
                for word, each in pairs:
                    if script_of([word]) != script_of(line) and each.confidence > 85:
                        word.text = each.text


def _unreadable_lines(raster: Raster, words: Sequence[Word]) -> dict[int, Image]:
    """A few lines that may be in another script, at each candidate rotation."""
    horizontal = [line for line in by_line(words) if not line[0].is_rotated]
    good = [word for line in horizontal if confidence(line) > 85 for word in line]
    is_upright = letter_count(good) >= 20
    poor = [line for line in horizontal if confidence(line) < (70 if is_upright else 85)]
    if detection.is_clearly_latin([word for line in poor for word in line]):
        poor = []  # A bad scan, or accents.
    strips = [strip_of(line) for line in poor if letter_count(line) > 3]
    strips += map(_with_margin, raster.long_lines(words))
    if strips and (charts := find_charts(words, raster)):
        strips = [box for box in strips if not any(chart.zone.contains(box) for chart in charts)]
        is_upright |= not strips and confidence(good) > 0
    if is_upright:
        strips = [box for box in strips if box.width > 7 * box.height]  # Not a figure's labels.
        return {0: stack_lines(raster.grey, _longest(strips))} if strips else {}
    if _is_confident(words) and not strips:
        return {}
    across, down = raster.long_lines(), Raster(rotated(raster.grey, 90)).long_lines()
    length, height = (sum(line.width for line in lines) for lines in (across, down))
    across_strips = [_with_margin(line) for line in across] or strips
    return orientation_samples(
        raster.grey,
        _longest(across_strips) if height <= 2 * length else (),
        [_with_margin(line) for line in _longest(down)] if length < 2 * height else (),
    )


def _with_margin(line: Box) -> Box:
    return line.padded(line.height / 2, line.height / 4)


def _more_confident_words(words: Sequence[Word], others: Sequence[Word]) -> list[Word]:
    """The `words` whose confidence is clearly above that of `others` at the same position."""

    def advantage(part: Sequence[Word]) -> float:
        box = box_of(part)
        return confidence(part) - confidence(each for each in others if box.intersects(each.box))

    found = []
    for line in by_line(words):
        if confidence(line) > 88 and letter_count(line) > 10 and advantage(line) > 5:
            found += line
        else:
            good = [word for word in line if word.confidence > 85 and letter_count([word]) > 3]
            found += [word for word in good if advantage([word]) > 25]
    return found


def _read_rotated(raster: Raster, angle: int, recogniser: Recogniser) -> tuple[Raster, list[Word]]:
    if angle:
        raster = Raster(rotated(raster.grey, angle))
    if raster.bounds is None:
        return raster, []
    zoom = _zoom(raster, raster.text_lines)
    words = recogniser.read_area(raster.ocr_input, raster.bounds, PAGE, zoom)
    if not words and (lines := raster.long_lines()):
        # On a grainy page that is mostly blank, Tesseract's global threshold picks up noise.
        area = union(line.padded(4 * line.height, 2 * line.height) for line in lines)
        words = recogniser.read_area(raster.ocr_input, area, PAGE, _zoom(raster, lines))
    if (em := median_size(words)) > 4 * _TARGET_EM and len(words) < 20:
        zoom = 1.5 * _TARGET_EM / em  # In very large type, Tesseract confuses upper and lower case.
        words = recogniser.read_area(raster.grey, raster.bounds, PAGE, zoom) or words
    if not words and not raster.text_lines:  # A word or two, perhaps very large.
        zoom = min(1, 600 / max(raster.bounds.width, raster.bounds.height))
        words = recogniser.read_area(raster.grey, raster.bounds, BLOCK, zoom)
        words = [word for word in words if word.confidence > 80 and len(word.text) > 1]
    return raster, words


def _zoom(raster: Raster, lines: Sequence[Box]) -> float:
    """Small text is read better when enlarged. Large text is read as well, and faster, reduced."""
    heights = sorted(filter(None, map(raster.text_height, lines[:: len(lines) // 30 + 1])))
    if not heights:
        return 1
    if (typical := median(heights)) < _SMALL_EM:
        limit = math.sqrt(_MAX_ZOOMED_PIXELS / raster.grey.width / raster.grey.height)
        return max(1, min(_TARGET_EM / typical, 4, limit))
    zoom = max(_TARGET_EM / typical, _SMALL_EM / heights[len(heights) // 10])
    return zoom if zoom < 0.9 and len(lines) > 3 else 1


def _is_confident(words: Sequence[Word]) -> bool:
    horizontal = [word for word in words if not word.is_rotated]
    return len(horizontal) > len(words) / 2 and confidence(horizontal) > 75


def _other_rotations(raster: Raster, words: Sequence[Word], recogniser: Recogniser) -> list[int]:
    if angle := _detect_orientation(raster, recogniser, may_be_sideways=True):
        return [angle]
    # A few large words give no lines to sample, and are quick to read in full.
    return [90, 270, 180] if 0 < len(words) < 20 and not raster.text_lines else []


def _detect_orientation(raster: Raster, recogniser: Recogniser, may_be_sideways: bool) -> int:
    """Degrees clockwise, found by reading a few lines in each orientation.

    Tesseract's own detector (OSD) takes longer, and gives up on a page with little text.
    """
    vertical = Raster(rotated(raster.grey, 90)).text_lines if may_be_sideways else []
    samples = orientation_samples(raster.grey, _samples(raster.text_lines), _samples(vertical))
    if not samples:
        return 0
    readings = dict(zip(samples, recogniser.read_samples(list(samples.values())), strict=True))
    best = max(readings, key=lambda angle: legibility(readings[angle]))
    is_clear = legibility(readings[best]) > 1.3 * legibility(readings.get(0, ())) + 1
    return best if is_clear and confidence(readings[best]) > 50 else 0


def _samples(lines: Sequence[Box]) -> list[Box]:
    return [line.padded(line.height, 0.6 * line.height) for line in _longest(lines)]


def _longest(lines: Sequence[Box]) -> list[Box]:
    return sorted(lines, key=lambda line: line.width / line.height)[-_SAMPLE_LINES:]


def _remove_noise(words: Sequence[Word]) -> list[Word]:
    """Drops dust and table borders, which Tesseract returns as one or two characters."""
    kept = []
    for line in by_line(words):
        letters = alnum_count(line)
        if letters > 3 or confidence(line) > (60 if letters else 85):
            kept += [w for w in line if w.text not in "|[]" or w.box.height <= 1.25 * w.size]
    return kept


def _deskew_zones(words: Sequence[Word]) -> None:
    """Removes the residual skew from the words' zones, so that rows and columns align."""
    slopes = [
        (line[-1].zone.y - line[0].zone.y) / (line[-1].zone.x - line[0].zone.x)
        for line in by_line(word for word in words if not word.is_rotated)
        if abs(line[-1].zone.x - line[0].zone.x) > 5 * line[0].size
    ]
    slope = median(slopes) if slopes else 0
    middle = median(word.zone.x for word in words) if words else 0
    for word in words:
        word.zone = word.zone.shifted(slope * word.zone.y, -slope * (word.zone.x - middle))
