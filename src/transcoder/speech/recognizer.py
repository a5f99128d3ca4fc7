"""Finds the speech in a short piece of audio, and its words with their times."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.vad import VadOptions, get_speech_timestamps
from numpy.typing import NDArray

from transcoder.domain.errors import AttemptFailed, JobFailed
from transcoder.speech.messages import SAMPLE_RATE, DetectLanguage, Recognized, Transcribe

Audio: TypeAlias = NDArray[np.float32]
Span: TypeAlias = tuple[float, float]
Word: TypeAlias = tuple[str, float, float, float]

_WINDOW = 30 * SAMPLE_RATE  # What Whisper hears at once.
_BLOCK = SAMPLE_RATE // 100
# Voice activity, with every pause that could stand between two words.
_VOICE = VadOptions(min_silence_duration_ms=100, min_speech_duration_ms=100, speech_pad_ms=0)
_MIN_VOICE_SECONDS = 0.25
_UNHEARD_SECONDS = 1  # This much voice with no word gets a pass of its own.
_MAX_PASSES = 4
_WITHOUT_SPACES = ("ja", "lo", "my", "th", "yue", "zh")
_MAX_VOCABULARY_TOKENS = 222
_MAX_GAIN = 30
_BEAM = 2  # A wider one is slower, and a viewer may be waiting.


class _Whisper(WhisperModel):  # type: ignore[misc]
    """Tells which language `multilingual` chose. Its other detection encodes the audio twice."""

    def encode(self, features: Audio) -> Any:
        self._encoded = super().encode(features)
        return self._encoded

    def last_language(self) -> str:
        token, _ = self.model.detect_language(self._encoded)[0][0]
        return str(token).strip("<|>")


def detect_language(folder: Path, request: DetectLanguage) -> Recognized:
    """From equal shares of the samples' speech, so that an intro alone does not decide."""
    voiced = []
    for audio in map(_amplified, map(_load, request.samples)):
        if spans := _voice(audio):
            voiced.append(np.concatenate([_slice(audio, a - 0.05, b + 0.05) for a, b in spans]))
    if not voiced:
        return Recognized()
    model = _open(folder, request.threads)
    if not model.model.is_multilingual:
        return Recognized("en")
    speech = np.concatenate([each[: _WINDOW // len(voiced)] for each in voiced])
    return Recognized(model.detect_language(speech)[0])


def transcribe(folder: Path, request: Transcribe) -> Recognized:
    whole = _load(request.audio)
    start, end = (quietest(whole, *cut) for cut in (request.first_cut, request.last_cut))
    audio = _amplified(_slice(whole, start, end))
    # Given music or silence, Whisper invents text. So it hears only what holds a voice.
    if not (spans := _voice(audio)):
        return Recognized(None, start, end)
    model = _open(folder, request.threads)
    if request.language and request.language not in model.supported_languages:
        reason = f"The speech model does not know the language {request.language!r}."
        raise JobFailed("unsupported_language", reason)
    language, found = request.language if model.model.is_multilingual else "en", list[Word]()
    unheard = [(0.0, end - start)]
    for _ in range(_MAX_PASSES):
        if not unheard:
            break
        first, last = unheard.pop()
        language, heard = _one_pass(model, audio, (first, last), language, request.vocabulary)
        found += heard
        unheard += _skipped(heard, (first, last), spans)
    found.sort(key=lambda word: word[1])
    words = [
        (text, min(start + first, end), min(start + last, end), round(probability, 3))
        for text, first, last, probability in _on_voice(found, spans)
    ]
    fits = len(model.hf_tokenizer.encode(request.vocabulary).ids) <= _MAX_VOCABULARY_TOKENS
    return Recognized(language if words else None, start, end, words, fits)


def quietest(audio: Audio, start: float, end: float) -> float:
    """The middle of the best pause in a range. It depends on that range's samples alone."""
    part = _slice(audio, start, end)
    if len(part) < SAMPLE_RATE:
        return end
    blocks = part[: len(part) // _BLOCK * _BLOCK].reshape(-1, _BLOCK).astype(np.float64)
    energy = np.square(blocks).mean(axis=1) + 1e-9
    # The short window finds a gap between words, and the long one prefers a gap between sentences.
    short, long = (np.convolve(energy, np.hanning(size), "same") for size in (15, 61))
    margin = 30
    return start + (margin + int((short * long)[margin:-margin].argmin())) * _BLOCK / SAMPLE_RATE


def _one_pass(
    model: Any, audio: Audio, part: Span, language: str | None, vocabulary: str
) -> tuple[str | None, list[Word]]:
    """Left to go on, Whisper would run again on the pause at the end, and invent a phrase."""
    segments, _ = model.transcribe(
        _slice(audio, *part),
        language=language or "en",
        multilingual=language is None,
        hotwords=vocabulary or None,
        beam_size=_BEAM,
        best_of=_BEAM,
        temperature=(0, 0.3, 0.6),
        vad_filter=True,
        word_timestamps=True,
        without_timestamps=True,  # So there is one segment for each pass.
    )
    segment, words = next(segments, None), list[Word]()
    if segment is None or (segment.no_speech_prob > 0.5 and segment.avg_logprob < -0.6):
        return language, words
    language = language or model.last_language()
    for each in segment.words:
        text, start, end = each.word, part[0] + float(each.start), part[0] + float(each.end)
        # Whisper splits `well-known` and `3.5`, and in French gives `?` as a word.
        is_joined = not text.startswith(" ") and language not in _WITHOUT_SPACES
        if words and (is_joined or not text.strip(" ?!:;\u00bb")):
            words[-1] = (words[-1][0] + text, words[-1][1], end, words[-1][3])
        elif text.strip():
            words.append((text, start, end, float(each.probability)))
    # Words that Whisper repeats in a loop have no audio to match, and so no duration.
    runs = ((key, [*run]) for key, run in groupby(words, lambda word: word[2] <= word[1]))
    return language, [
        word for is_instant, run in runs if not (is_instant and len(run) > 3) for word in run
    ]


def _skipped(words: Sequence[Word], part: Span, spans: Sequence[Span]) -> Iterator[Span]:
    """The gaps between words that hold a voice. Whisper sometimes leaves a sentence out."""
    ends, starts = [part[0], *(word[2] for word in words)], [*(word[1] for word in words), part[1]]
    for first, last in zip(ends, starts, strict=True) if words else ():
        if sum(max(0, min(b, last) - max(a, first)) for a, b in spans) >= _UNHEARD_SECONDS:
            yield first, last


def _on_voice(words: Sequence[Word], spans: Sequence[Span]) -> Iterator[Word]:
    """Whisper counts a pause as part of the word after it. That word starts when the voice does."""
    pauses = list(zip((-1.0, *(b for _, b in spans)), (a for a, _ in spans), strict=False))
    previous = 0.0
    for text, start, end, probability in words:
        for silent, resumes in pauses:
            if (
                silent - 0.15 <= start < resumes
                and (start + end) / 2 > silent
                and end > resumes - 0.15
            ):
                start = resumes
        start = max(start, previous)
        previous = max(end, start)
        yield text, start, previous, probability


def _voice(audio: Audio) -> list[Span]:
    found = get_speech_timestamps(audio, _VOICE) if len(audio) else []
    spans = [(each["start"] / SAMPLE_RATE, each["end"] / SAMPLE_RATE) for each in found]
    return spans if sum(end - start for start, end in spans) >= _MIN_VOICE_SECONDS else []


def _open(folder: Path, threads: int) -> Any:
    if not (folder / "tokenizer.json").exists():  # faster-whisper would try to download one.
        reason = f"The speech model {folder.name} has no tokenizer.json. Copy the original model's."
        raise AttemptFailed("model_unavailable", reason)
    try:
        return _Whisper(str(folder), device="cpu", compute_type="int8", cpu_threads=threads)
    except (RuntimeError, ValueError) as error:
        reason = f"The speech model {folder.name} could not be loaded. Remove it, or mend it."
        raise AttemptFailed("model_unavailable", reason) from error


def _load(path: str) -> Audio:
    return np.fromfile(path, "<i2").astype(np.float32) / np.float32(1 << 15)


def _amplified(audio: Audio) -> Audio:
    """The voice detector misses speech that was recorded too low."""
    peak = float(np.abs(audio).max(initial=1e-6))
    return audio * np.float32(min(max(0.5 / peak, 1), _MAX_GAIN))


def _slice(audio: Audio, start: float, end: float) -> Audio:
    return audio[max(0, round(start * SAMPLE_RATE)) : round(end * SAMPLE_RATE)]
