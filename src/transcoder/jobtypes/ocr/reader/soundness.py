"""Whether a text layer says what its page shows."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher

from transcoder.jobtypes.ocr.reader.ink import Ink
from transcoder.jobtypes.ocr.reader.recognition import Recogniser
from transcoder.jobtypes.ocr.reader.words import UNKNOWN, Sheet, Word, around, by_line, confidence

# Control, private-use and unassigned characters: what a font with no map to Unicode gives.
_MEANINGLESS = ("Cc", "Co", "Cn")
_ODD_WORD = re.compile(r"[a-z][A-Z]|[A-Za-z][^\w\s'\u2019./-]+[A-Za-z]|[A-Za-z][0-9]+[A-Za-z]")
_LINES_TO_CHECK = 4


def is_sound(sheet: Sheet, ink: Ink, recogniser: Recogniser) -> bool:
    """A layer that merely looks odd is kept, unless Tesseract clearly reads something else."""
    text = "".join(word.text for word in sheet.words if len(word.text) > 1)  # Not the bullets.
    if sum(map(_is_meaningless, text)) > 0.03 * len(text) or not cleaned(sheet.words):
        return False
    if ink.extent is None or (not sheet.has_hidden_text and _looks_like_language(sheet.words)):
        return True
    lines = by_line(word for word in sheet.words if not word.is_turned)
    lines = sorted(lines, key=len)[-_LINES_TO_CHECK:]
    boxes = [
        around(word.box for word in line).grown(line[0].size, line[0].size / 5) for line in lines
    ]
    seen = recogniser.read_strips(ink.grey, boxes)
    if not seen:  # Then the layer does not lie over the page's text.
        return not sheet.has_hidden_text
    claimed = _letters([word for line in lines for word in line])
    agreement = SequenceMatcher(None, claimed, _letters(seen), autojunk=False).ratio()
    return agreement > 0.8 or confidence(seen) < 80


def cleaned(words: Sequence[Word]) -> list[Word]:
    """Without the few characters that mean nothing, such as a symbol font's bullets."""
    for word in words:
        word.text = "".join(each for each in word.text if not _is_meaningless(each))
    return [word for word in words if word.text]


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


def _letters(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).casefold()
