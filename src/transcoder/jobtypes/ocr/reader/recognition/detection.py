"""Which of Tesseract's languages a page needs, when the request names none.

Language identification proposes candidates, and Tesseract reads a few lines in each to decide.
"""

from collections.abc import Mapping, Sequence

from PIL.Image import Image

from transcoder.jobtypes.ocr.languages import LATIN, SCRIPTS, VERTICAL
from transcoder.jobtypes.ocr.reader.imaging.skew import rotated
from transcoder.jobtypes.ocr.reader.recognition.langid import probabilities, script_of
from transcoder.jobtypes.ocr.reader.recognition.recogniser import Recogniser, stack_lines
from transcoder.jobtypes.ocr.reader.words import Word, by_line, confidence, letter_count, strip_of

# Tesseract's confidence. The English model scores 30 to 60 on other scripts, most on those sharing
# letters with Latin.
_FOREIGN_BELOW = 62
_READABLE = 70
_CERTAIN = 84
_LIKE_LATIN = ("Cyrillic", "Greek")

_SAMPLE_LINES = 4
_MAX_LANGUAGES = 3  # Of one script on one page.
# Tried on a text that is too short or too badly misread to identify. They cover most accents.
_COMMON = {
    LATIN: ("deu", "fra", "spa", "pol", "por", "ces", "tur", "vie", "swe", "hun", "ron", "lit"),
    "Cyrillic": ("ukr", "srp"),
}


def find_script(
    samples: Mapping[int, Image], recogniser: Recogniser
) -> tuple[str, str, int] | None:
    """The script that reads these lines better than Latin, its language, and the rotation.

    `samples` has the same lines at each candidate rotation.
    """

    english = recogniser.read_samples(list(samples.values()))
    latin, letters = max(map(confidence, english)), max(map(letter_count, english))

    def score(words: Sequence[Word], script: str) -> float:
        """Penalises a model that is confident of a few characters and skips the rest."""
        own = letter_count(word for word in words if script_of([word]) == script)
        expected = max(4, 0.3 * letters, 0.5 * sum(len(word.text) for word in words))
        return confidence(words) * min(1, own / expected)

    def trial(script: str, language: str) -> tuple[float, str, str, int]:
        # A vertical line is upright as it stands on the page.
        rotations = {0: rotated(samples[90], 270)} if language in VERTICAL else samples
        readings = recogniser.read_samples(list(rotations.values()), (language,))
        return max(
            (score(words, script), script, language, angle)
            for angle, words in zip(rotations, readings, strict=True)
        )

    if latin > _CERTAIN or letters < 3:
        return None
    # A few words with many accents can score as low as a whole line of another script.
    is_foreign = latin < (_FOREIGN_BELOW if letters >= 25 else _FOREIGN_BELOW - 10)
    scripts = [script for script in SCRIPTS if script != LATIN] if is_foreign else _LIKE_LATIN
    wanted = [SCRIPTS[script][0][0] for script in scripts]
    available = recogniser.available(wanted if is_foreign else ())
    trials = []
    for script, first in zip(scripts, wanted, strict=True):
        languages = [first]
        if script == "Han":  # Its languages share too few characters, so each one is tried.
            languages = [name for name, _ in SCRIPTS[script]] + [*VERTICAL] * (90 in samples)
        trials += [trial(script, language) for language in languages if language in available]
        # Greek gets lower confidence than other scripts, and resembles none tried after it.
        if trials and max(trials)[0] > (_READABLE if script == "Greek" else _CERTAIN):
            break
    if trials and max(trials)[0] > max(_READABLE, latin + 10):
        return max(trials)[1:]
    if is_foreign and not available.issuperset(wanted):
        recogniser.lacks_scripts = True
    return None


def find_languages(
    grey: Image, words: Sequence[Word], script: str, read_as: str, recogniser: Recogniser
) -> list[str]:
    """The languages of words that were read as `read_as`, the main one first."""
    if script == "Han":  # `find_script` has tried them all.
        return [read_as]
    lines = [line for line in by_line(words) if letter_count(line) and not line[0].is_rotated]
    likeliest = next(iter(probabilities(words, script)), None)
    groups: dict[str | None, list[list[Word]]] = {}
    for line in lines:
        language, score = next(iter(probabilities(line, script).items()), (None, 0.0))
        is_clear = score > 0.7 and letter_count(line) >= 20
        groups.setdefault(language if is_clear else likeliest, []).append(line)
    found: list[str] = []
    for group in sorted(groups.values(), key=lambda g: -sum(map(letter_count, g))):
        language = _best_language(grey, group, script, found[0] if found else read_as, recogniser)
        if language not in found:
            found.append(language)
        if len(found) == _MAX_LANGUAGES:
            break
    return found or [read_as]


def languages_of_layer(words: Sequence[Word]) -> tuple[str, ...]:
    """The language of a text layer, if it is clear."""
    found = probabilities(words, script_of(words) or LATIN)
    return tuple(language for language, score in found.items() if score > 0.6)[:1]


def is_clearly_latin(words: Sequence[Word]) -> bool:
    """Another script read with the English model is not identified as any language."""
    return letter_count(words) >= 25 and max(probabilities(words, LATIN).values(), default=0) > 0.8


def _best_language(
    grey: Image, lines: Sequence[Sequence[Word]], script: str, default: str, recogniser: Recogniser
) -> str:
    words = [word for line in lines for word in line]
    candidates = probabilities(words, script)
    likeliest, score = next(iter(candidates.items()), (default, 0.0))
    has_weak_words = any(word.confidence < 80 and letter_count([word]) > 2 for word in words)
    is_identified = score > 0.5 and letter_count(words) >= 20
    if (likeliest == default and score > 0.6) or len(SCRIPTS[script]) == 1:
        return default
    if not has_weak_words and (likeliest == default or letter_count(words) < 8):
        return default
    is_needed = likeliest != default and (is_identified or letter_count(words) >= 60)
    available = recogniser.available([likeliest] if is_needed else ())
    if is_needed and likeliest not in available:
        recogniser.missing.add(likeliest)
        return default
    proposed = [language for language in candidates if candidates[language] > 0.03][:3]
    is_unclear = has_weak_words and score < (0.3 if likeliest == default else 0.6)
    common = _COMMON.get(script, ()) if is_unclear else ()
    queue = [each for each in (*proposed, *common) if each in available and each != default]
    if not queue:
        return default
    worst = sorted(lines, key=lambda line: -sum((100 - w.confidence) * len(w.text) for w in line))
    sample = stack_lines(grey, [strip_of(line) for line in worst[:_SAMPLE_LINES]])

    scores: dict[str, float] = {}
    texts: dict[str, str] = {}
    queue.insert(0, default)
    while queue:
        if (language := queue.pop(0)) in texts:
            continue
        (read,) = recogniser.read_samples([sample], (language,))
        texts[language] = " ".join(word.text for word in read)
        if language != default and texts[language] == texts[default] and not is_identified:
            continue  # The same text as the default gave, so no evidence for this language.
        # Identify again: this reading has more of the accents, so the result is more accurate.
        again = probabilities(read, script)
        support = again.get(language, 0) + candidates.get(language, 0)
        scores[language] = confidence(read) + 6 * support + 3 * (language == default)
        if language != default and confidence(read) > 90 and again.get(language, 0) > 0.8:
            break
        queue[:0] = [each for each in again if again[each] > 0.5 and each in available]
    return max(scores, key=scores.__getitem__)
