"""Whether a text layer says what its page shows."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import cast

from PIL.Image import Image

from transcoder.jobtypes.ocr.languages import ENGLISH
from transcoder.jobtypes.ocr.reader import detection, masks
from transcoder.jobtypes.ocr.reader.documents import Sheet
from transcoder.jobtypes.ocr.reader.ink import Ink
from transcoder.jobtypes.ocr.reader.recognition import Recogniser, stacked
from transcoder.jobtypes.ocr.reader.words import UNKNOWN, Word, by_line, confidence, strip_of

# Control, private-use and unassigned characters: what a font with no map to Unicode gives.
_MEANINGLESS = ("Cc", "Co", "Cn")
_ODD_WORD = re.compile(r"[a-z][A-Z]|[A-Za-z][^\w\s'\u2019./-]+[A-Za-z]|[A-Za-z][0-9]+[A-Za-z]")
_LINES_TO_CHECK = 4
_FAINTEST = 10  # The contrast, out of 255, of text that can be seen.


def is_sound(sheet: Sheet, ink: Ink, recogniser: Recogniser) -> bool:
    """A layer that merely looks odd is kept, unless Tesseract clearly reads something else."""
    text = "".join(word.text for word in sheet.words if len(word.text) > 1)  # Not the bullets.
    if sum(map(_is_meaningless, text)) > 0.03 * len(text) or not cleaned(sheet.words):
        return False
    if ink.extent is None or (not sheet.has_hidden_text and _looks_like_language(sheet.words)):
        return True
    lines = by_line(word for word in sheet.words if not word.is_turned)
    lines = sorted(lines, key=len)[-_LINES_TO_CHECK:]
    boxes = [strip_of(line) for line in lines]
    claimed = [word for line in lines for word in line]
    if recogniser.detects:
        use_language_of_layer(sheet.words, recogniser)
    if not boxes:
        return not sheet.has_hidden_text
    sample = stacked(ink.grey, boxes)
    (seen,) = recogniser.read_samples([sample])
    if recogniser.detects and confidence(seen) < 80 and not _agree(claimed, seen):
        # A wrong map often turns another script into Latin letters.
        recogniser.languages = (ENGLISH,)
        found = detection.find_script({0: sample}, recogniser)
        (seen,) = recogniser.read_samples([sample], found[1:2] if found else ())
    if not seen:  # Then the layer does not lie over the page's text.
        return not sheet.has_hidden_text
    return _agree(claimed, seen) or confidence(seen) < 80


def use_language_of_layer(words: Sequence[Word], recogniser: Recogniser) -> None:
    languages = detection.languages_of_layer(words)
    if languages:
        lacking = set(languages) - recogniser.available(languages)
        recogniser.missing |= lacking
        recogniser.languages = recogniser.languages if lacking else languages


def shown(words: Sequence[Word], picture: Image) -> list[Word]:
    """Without those that the page does not show: under a redaction box, or white on white."""
    paper = masks.quantile(masks.sampled(picture).convert("L"), 0.5)

    def is_shown(word: Word) -> bool:
        # The box of a lone stroke, such as a dash, holds nothing but its ink.
        margin = -0.08 * word.size if sum(map(str.isalnum, word.text)) > 1 else 0.1 * word.size
        patch = picture.crop(word.box.grown(margin, margin).pixels(picture.size))
        if any(_contrast(band) > _FAINTEST for band in patch.split()):
            return True
        # PDFium has only Latin fonts of its own, and draws nothing for a font that it lacks.
        is_paper = abs(masks.quantile(patch.convert("L"), 0.5) - paper) <= _FAINTEST
        return is_paper and max(word.text) >= "\u0250"

    return list(filter(is_shown, words))


def cleaned(words: Sequence[Word]) -> list[Word]:
    """Without the few characters that mean nothing, such as a symbol font's bullets."""
    for word in words:
        word.text = "".join(each for each in word.text if not _is_meaningless(each))
    return [word for word in words if word.text]


def _contrast(band: Image) -> int:
    low, high = cast("tuple[int, int]", band.getextrema())
    return high - low


def _is_meaningless(character: str) -> bool:
    return character == UNKNOWN or unicodedata.category(character) in _MEANINGLESS


def _looks_like_language(words: Sequence[Word]) -> bool:
    """A wrong map gives letters too, but not with the vowels and spaces of any language."""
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
    odd = sum(bool(_ODD_WORD.search(word.text)) for word in words) / len(words)
    return 0.31 < vowels < 0.55 and accented < 0.35 and odd < 0.2 and len(text) < 15 * len(words)


def _agree(claimed: Sequence[Word], seen: Sequence[Word]) -> bool:
    # Right-to-left words may be stored in either order.
    return any(
        SequenceMatcher(None, _letters(order), _letters(seen), autojunk=False).ratio() > 0.8
        for order in (claimed, [word for line in by_line(claimed) for word in line[::-1]])
    )


def _letters(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).casefold()
