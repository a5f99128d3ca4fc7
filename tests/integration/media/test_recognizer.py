"""Where audio is cut, and how Whisper's words are put right."""

from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import speech
from tests.support.clips import run_ffmpeg
from transcoder.speech import recognizer
from transcoder.speech.messages import SAMPLE_RATE, Model, Transcribe


@settings(max_examples=20)
@given(st.floats(0.4, 5), st.integers(0, 24))
def test_both_neighbours_cut_in_the_longest_pause(pause, before):
    audio = np.random.default_rng(0).normal(0, 0.1, 6 * SAMPLE_RATE).astype(np.float32)
    for start, seconds in (((pause + 2.5) % 5 + 0.4, 0.12), (pause, 0.5)):
        audio[round(start * SAMPLE_RATE) :][: round(seconds * SAMPLE_RATE)] /= 30
    cut = recognizer.quietest(audio, 0, 6)

    assert pause < cut < pause + 0.5
    shifted = np.concatenate([np.ones(before * SAMPLE_RATE, np.float32), audio, audio])
    assert round(recognizer.quietest(shifted, before, before + 6) - before, 3) == round(cut, 3)


def test_speech_past_what_one_pass_hears_gets_another(tmp_path):
    sentence = "Then we move it slowly until the mixture is ready for the table."
    said = speech.speak(*(sentence, 1.5, "First we pour the water into a large bowl.", 1.5) * 4)
    run_ffmpeg("-i", said.save(tmp_path / "in.wav"), "-ar 16000 -f s16le", tmp_path / "in.pcm")
    end = said.seconds - 0.1
    request = Transcribe(Model("", ""), 1, str(tmp_path / "in.pcm"), (0, 0), (end, end))

    heard = recognizer.transcribe(Path(speech.model_folder()), request)

    assert said.seconds > 35
    assert speech.compare(said.text, "".join(word[0] for word in heard.words)).wer < 0.15
    assert heard.language == "en"
