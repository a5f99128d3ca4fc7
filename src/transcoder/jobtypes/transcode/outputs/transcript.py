"""The `transcript` output: captions from speech. Its steps are in `steps/speech.py`."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

import msgspec
from anyio.to_thread import run_sync
from msgspec import Meta
from msgspec.structs import replace

from transcoder.jobtypes.transcode.outputs.base import OutputRequest, Packaged, invalid
from transcoder.jobtypes.transcode.outputs.text import (
    Label,
    Language,
    TextEntry,
    one_line,
    publish_cues,
    stream_track,
    valid_language,
    withdraw,
)
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan
from transcoder.jobtypes.transcode.plan.speech import (
    SpeechParams,
    Transcribed,
    segment_durations,
    segment_step,
    speech_key,
    speech_steps,
)
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.text import transcript, webvtt
from transcoder.media.text.languages import language_name, language_tag, parse_language
from transcoder.media.text.transcript import Caption, Word
from transcoder.plugin import Context, Step, Track
from transcoder.speech.languages import whisper_code

_MAX_VOCABULARY = 1000  # Characters. Whisper's prompt is full well before that.


class TranscriptEntry(TextEntry, frozen=True, kw_only=True):
    words: int
    model: str
    srt_path: str
    text_path: str
    words_path: str


class Transcript(OutputRequest, frozen=True, kw_only=True, tag="transcript"):
    """Captions from speech, as WebVTT, SRT, plain text, and JSON with each word's times."""

    language: Language | None = None
    label: Label | None = None
    vocabulary: Annotated[
        tuple[str, ...] | str, Meta(description="Names and terms, spelled as they should appear.")
    ] = ()

    def validate(self, field: str, seconds: float | None) -> Self:
        language = valid_language(field, self.language)
        if language and not whisper_code(language):
            raise invalid(f"{field}.language", f"is {language}, which Whisper does not know")
        if len(self._prompt) > _MAX_VOCABULARY:
            raise invalid(f"{field}.vocabulary", f"is over {_MAX_VOCABULARY} characters in all")
        return replace(self, language=language, label=one_line(self.label))

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        return OutputPlan(is_text=True, steps_key=speech_key(self.stem))

    def steps(self, job: JobPlan) -> Iterable[Step]:
        if not job.source.audios:
            return ()
        code = self.language and whisper_code(self.language)
        spoken = [whisper_code(language_tag(a.track.language) or "") for a in job.source.audios]
        params = SpeechParams(
            output=self.stem,
            audio=spoken.index(code) if code and code in spoken else 0,
            language=code,
            vocabulary=self._prompt,
            track=self._track(job, self.language),
        )
        return speech_steps(job, params)

    def add_tracks(self, context: Context[Any], job: JobPlan) -> None:
        if job.source.audios and (track := self._track(job, self.language)).stream:
            seconds = segment_durations(job.timeline.seconds)
            context.add_track(track, seconds, segment_step(job, self.stem))

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        context, job = task.context, task.job
        if not job.source.audios:
            return Packaged([], warnings=[f"The file has no audio, so {self.stem} was left out."])
        parts = await run_sync(context.results, "speech", Transcribed)
        words = [word for part in parts for word in part.words]
        captions = [caption for part in parts for caption in part.captions]
        track = self._track(job, self.language or _detected_language(parts))
        seconds = segment_durations(job.timeline.seconds)
        if failure := next((part.failure for part in parts if part.failure), None):
            await withdraw(context, track, seconds)
            warning = f"The output {self.stem} failed and was left out. {failure}"
            return Packaged([], warnings=[warning])
        if not words:
            await withdraw(context, track, seconds)
            return Packaged([], warnings=[f"No speech was found, so {self.stem} was left out."])
        if track.stream:
            context.add_track(track, seconds)  # Now with the language that was detected.
        size = total = await publish_cues(context, track, [caption.cue for caption in captions])
        files = await run_sync(_other_formats, track.language, words, captions)
        for extension, (content_type, content) in files.items():
            path = f"{self.stem}.{extension}"
            total += (await context.publish(path, content, content_type, early=True)).bytes
        entry = TranscriptEntry(
            name=self.stem,
            kind=self.kind,
            path=track.path,
            bytes=size,
            total_bytes=total,
            content_type=webvtt.CONTENT_TYPE,
            checks=("cues",),
            cues=len(captions),
            language=track.language,
            label=track.label,
            words=len(words),
            model=", ".join(dict.fromkeys(part.model for part in parts)),
            srt_path=f"{self.stem}.srt",
            text_path=f"{self.stem}.txt",
            words_path=f"{self.stem}.json",
        )
        is_cut = not all(part.vocabulary_fits for part in parts)
        warning = f"The vocabulary of {self.stem} is too long for the model. Its end was ignored."
        return Packaged([entry], warnings=[warning] if is_cut else [])

    @property
    def _prompt(self) -> str:
        terms = (
            self.vocabulary.splitlines() if isinstance(self.vocabulary, str) else self.vocabulary
        )
        # Whisper's tokenizer would read `<|fr|>` as a command.
        return ", ".join(filter(None, map(one_line, terms))).replace("<|", "")

    def _track(self, job: JobPlan, language: str | None) -> Track:
        label = self.label or f"{language_name(language) or 'Captions'} (auto-generated)"
        longest = max(segment_durations(job.timeline.seconds))
        track = stream_track(job, self.stem, None, language, label)
        return replace(track, target_duration=math.ceil(longest))


def _detected_language(parts: Sequence[Transcribed]) -> str | None:
    """The parts differ only if each had to detect it alone."""
    counts = Counter(part.language for part in parts if part.language for _ in part.words)
    return parse_language(counts.most_common(1)[0][0]) if counts else None


def _other_formats(
    language: str | None, words: Sequence[Word], captions: Sequence[Caption]
) -> dict[str, tuple[str, str | bytes]]:
    document = {
        "language": language,
        "cues": [{"start": each.start, "end": each.end, "text": each.text} for each in captions],
        "words": [
            {"word": w.text.strip(), "start": w.start, "end": w.end, "probability": w.probability}
            for w in words
        ],
    }
    return {
        "srt": ("application/x-subrip; charset=utf-8", transcript.srt(captions)),
        "txt": ("text/plain; charset=utf-8", transcript.plain_text(words)),
        "json": ("application/json", msgspec.json.encode(document)),
    }
