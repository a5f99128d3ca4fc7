"""Synthetic speech whose text and word times are known, and the model that tests use."""

import os
import wave
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jiwer
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from tests.support.clips import run_ffmpeg
from transcoder.embedded.directories import default_cache_dir
from transcoder.speech import models
from transcoder.speech.messages import Model

RATE = 22_050
VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")

_STEADY = SynthesisConfig(noise_scale=0, noise_w_scale=0)  # The same samples on every run.
_WORDS = jiwer.Compose(
    [
        jiwer.ToLowerCase(),
        jiwer.SubstituteRegexes({r"[-\s]+": " "}),
        jiwer.RemovePunctuation(),
        jiwer.Strip(),
        jiwer.ReduceToListOfListOfWords(),
    ]
)


@dataclass
class Speech:
    samples: np.ndarray
    words: list  # Of text and start. The start is known for a sentence's first word, or else None.

    @property
    def text(self):
        return " ".join(text for text, _ in self.words)

    @property
    def seconds(self):
        return len(self.samples) / RATE

    def save(self, path):
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((self.samples * 20_000).astype("<i2").tobytes())
        return path


def cache_dir():
    return Path(os.environ.get("TRANSCODER_CACHE_DIR") or default_cache_dir())


def model_folder(name="openai/whisper-tiny"):
    """Downloaded once, as the service does it."""
    return str(models.ensure(Model(name, str(cache_dir())), lambda done, total: None))


@cache
def voice(name, **options):
    locale, speaker, quality = name.split("-")
    path = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}.onnx"
    model, _ = (
        hf_hub_download("rhasspy/piper-voices", each, cache_dir=cache_dir() / "voices")
        for each in (path, f"{path}.json")
    )
    return PiperVoice.load(model, **options)


@cache
def _sentence(text):
    (chunk,) = voice(VOICES[0]).synthesize(text, _STEADY)
    return chunk


def speak(*script):
    """Each item is a sentence, or a pause in seconds."""
    parts, words = [], []
    for item in script:
        if not isinstance(item, str):
            parts.append(np.zeros(round(item * RATE), np.float32))
            continue
        chunk = _sentence(item)
        onset = sum(map(len, parts)) + np.argmax(np.abs(chunk.audio_float_array) > 0.02)
        first, *rest = item.split()
        words += [(first, onset / RATE), *((word, None) for word in rest)]
        parts.append(chunk.audio_float_array)
    return Speech(np.concatenate(parts), words)


def compare(said, heard):
    """jiwer's report, whose `wer` is the word error rate. Case and punctuation do not count."""
    return jiwer.process_words(said, heard, _WORDS, _WORDS)


def normalized(text):
    return _WORDS(text)[0]


@cache
def talk():
    """Three segments long. A sentence crosses the first boundary, and nobody speaks in the last."""
    return speak(
        *(1, "Good morning, and welcome to the kitchen.", 15),
        *("First we pour the water into a large bowl.", 0.6),
        *("Then we move it slowly until the mixture is ready for the table.", 0.6),
        *("Thank you for listening.", 26),
    )


def talk_video(path):
    """With a tiny picture, so that the speech is all that takes time."""
    audio = talk().save(path.with_suffix(".wav"))
    video = f"-f lavfi -i testsrc2=s=128x72:r=5:d={talk().seconds:.1f}"
    run_ffmpeg(video, "-i", audio, "-c:v mpeg4 -g 20 -c:a aac", path)
    return path
