"""Checks a PDF's text layer against the rendered page."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import cast

from PIL.Image import Image

from transcoder.jobtypes.ocr.languages import ENGLISH
from transcoder.jobtypes.ocr.reader.formats.document import RenderedPage
from transcoder.jobtypes.ocr.reader.imaging import masks
from transcoder.jobtypes.ocr.reader.imaging.raster import Raster
from transcoder.jobtypes.ocr.reader.recognition import detection
from transcoder.jobtypes.ocr.reader.recognition.recogniser import Recogniser, stack_lines
from transcoder.jobtypes.ocr.reader.words import UNKNOWN, Word, by_line, confidence, strip_of

# Control, private-use and unassigned characters: what a font with no map to Unicode gives.
_UNMAPPED = ("Cc", "Co", "Cn")
_GARBLED_WORD = re.compile(r"[a-z][A-Z]|[A-Za-z][^\w\s'\u2019./-]+[A-Za-z]|[A-Za-z][0-9]+[A-Za-z]")
_LINES_TO_CHECK = 4
_MIN_CONTRAST = 10  # The contrast, out of 255, of text that can be seen.


def is_reliable(rendered: RenderedPage, raster: Raster, recogniser: Recogniser) -> bool:
    """A layer that merely looks odd is kept, unless Tesseract clearly reads something else."""
    text = "".join(word.text for word in rendered.words if len(word.text) > 1)  # Not the bullets.
    if sum(map(_is_unmapped, text)) > 0.03 * len(text) or not remove_unmapped(rendered.words):
        return False
    is_plausible = not rendered.has_hidden_text and _looks_like_language(rendered.words)
    if is_plausible or raster.bounds is None:
        return True
    lines = by_line(word for word in rendered.words if not word.is_rotated)
    lines = sorted(lines, key=len)[-_LINES_TO_CHECK:]
    boxes = [strip_of(line) for line in lines]
    stored = [word for line in lines for word in line]
    if recogniser.detects:
        use_language_of_layer(rendered.words, recogniser)
    if not boxes:
        return not rendered.has_hidden_text
    sample = stack_lines(raster.grey, boxes)
    (recognised,) = recogniser.read_samples([sample])
    if recogniser.detects and confidence(recognised) < 80 and not _agree(stored, recognised):
        # A wrong ToUnicode map often turns another script into Latin letters.
        recogniser.languages = (ENGLISH,)
        found = detection.find_script({0: sample}, recogniser)
        (recognised,) = recogniser.read_samples([sample], found[1:2] if found else ())
    if not recognised:  # A hidden layer is then misaligned with the scan.
        return not rendered.has_hidden_text
    return _agree(stored, recognised) or confidence(recognised) < 80


def use_language_of_layer(words: Sequence[Word], recogniser: Recogniser) -> None:
    languages = detection.languages_of_layer(words)
    if languages:
        lacking = set(languages) - recogniser.available(languages)
        recogniser.missing |= lacking
        recogniser.languages = recogniser.languages if lacking else languages


def visible_words(words: Sequence[Word], image: Image) -> list[Word]:
    """Drops the words that cannot be seen, such as under a redaction box or white on white."""
    background = masks.quantile(masks.subsample(image).convert("L"), 0.5)

    def is_visible(word: Word) -> bool:
        # The box of a lone stroke, such as a dash, has no background to contrast with.
        margin = -0.08 * word.size if sum(map(str.isalnum, word.text)) > 1 else 0.1 * word.size
        patch = image.crop(word.box.padded(margin, margin).pixels(image.size))
        extrema = (cast("tuple[int, int]", band.getextrema()) for band in patch.split())
        if any(high - low > _MIN_CONTRAST for low, high in extrema):
            return True
        # PDFium has only Latin fonts of its own, and draws nothing for a font that it lacks.
        is_background = abs(masks.quantile(patch.convert("L"), 0.5) - background) <= _MIN_CONTRAST
        return is_background and max(word.text) >= "\u0250"

    return list(filter(is_visible, words))


def remove_unmapped(words: Sequence[Word]) -> list[Word]:
    """Drops characters with no Unicode mapping, such as a symbol font's bullets."""
    for word in words:
        word.text = "".join(each for each in word.text if not _is_unmapped(each))
    return [word for word in words if word.text]


def _is_unmapped(character: str) -> bool:
    return character == UNKNOWN or unicodedata.category(character) in _UNMAPPED


def _looks_like_language(words: Sequence[Word]) -> bool:
    """A wrong ToUnicode map gives letters too, but with unnatural vowel and space frequencies."""
    text = "".join(word.text for word in words)
    letters = [each for each in text if each.isalpha()]
    latin = [each for each in letters if each < "\u0250"]
    if sum(each.isalnum() or each in ".,-" for each in text) < 0.7 * len(text):
        return any(unicodedata.category(each).startswith("M") for each in text)  # Indic, Thai.
    if len(latin) < max(20, len(letters) / 2):
        return True
    bare = unicodedata.normalize("NFD", "".join(latin).lower())
    vowels = sum(each in "aeiou" for each in bare) / len(latin)
    accented = sum(not each.isascii() for each in latin) / len(latin)
    garbled = sum(bool(_GARBLED_WORD.search(word.text)) for word in words) / len(words)
    return (
        0.31 < vowels < 0.55 and accented < 0.35 and garbled < 0.2 and len(text) < 15 * len(words)
    )


def _agree(stored: Sequence[Word], recognised: Sequence[Word]) -> bool:
    # Right-to-left words may be stored in either order.
    return any(
        SequenceMatcher(None, _letters(order), _letters(recognised), autojunk=False).ratio() > 0.8
        for order in (stored, [word for line in by_line(stored) for word in line[::-1]])
    )


def _letters(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).casefold()
