"""The figures of docs/captions.md: `python -m benchmarks.transcript [accuracy] [growth] [early]`.

accuracy: word errors, cue times and the job's time, against faster-whisper on the whole file.
growth: the time and the peak memory of a job, for an input and for one ten times as long.
early: how long a player waits for captions while the job's video is being encoded.

The speech is synthetic: piper's voices read speech.txt, and say when each word starts.
"""

import argparse
import contextlib
import difflib
import json
import resource
import subprocess
import sys
import tempfile
import time
from itertools import accumulate, cycle
from pathlib import Path
from urllib.parse import urljoin

import numpy as np
import psutil
from piper import SynthesisConfig

from tests.support import hls, speech
from tests.support.clips import make_clip, run_ffmpeg
from tests.support.service import FINAL, Cluster
from transcoder.media.text import webvtt

DIRECT = """
import sys
from faster_whisper import WhisperModel
model = WhisperModel(sys.argv[1], device="cpu", compute_type="int8", cpu_threads=int(sys.argv[3]))
segments, _ = model.transcribe(sys.argv[2], vad_filter=True, word_timestamps=True)
print("".join(segment.text for segment in segments))
"""


def lesson(folder):
    """The recording, made once for each folder, and each word with its start."""
    path, script = folder / "lesson.m4a", folder / "lesson.json"
    if not script.exists():
        parts, words = [], []
        paragraphs = Path(__file__).with_name("speech.txt").read_text().split("\n\n")
        for paragraph, name in zip(paragraphs, cycle(speech.VOICES)):
            voice = speech.voice(name, include_alignments=True)
            for sentence in paragraph.replace("? ", "?\n").replace(". ", ".\n").splitlines():
                (chunk,) = voice.synthesize(sentence, SynthesisConfig(), include_alignments=True)
                offset = sum(map(len, parts))
                starts = word_starts(voice, sentence, chunk)
                words += [(w, (offset + at) / speech.RATE) for w, at in starts]
                parts += [chunk.audio_float_array, np.zeros(speech.RATE // 3)]
            parts.append(np.zeros(speech.RATE))
        recording = speech.Speech(np.concatenate(parts), words).save(folder / "lesson.wav")
        run_ffmpeg("-i", recording, "-ar 48000", path)
        script.write_text(json.dumps(words))
    return path, json.loads(script.read_text())


def word_starts(voice, sentence, chunk):
    """In samples. The voice runs some words together, so each is found by its own phonemes."""
    words = sentence.split()
    alone = [[*voice.phonemize(word)[0], " "] for word in words]
    matcher = difflib.SequenceMatcher(None, [p for w in alone for p in w], chunk.phonemes, False)
    spoken_at = {
        at: min(to + at - start, to_end)
        for _, start, end, to, to_end in matcher.get_opcodes()
        for at in range(start, end)
    }
    ends = list(accumulate(int(each.num_samples) for each in chunk.phoneme_alignments))
    audible = np.flatnonzero(np.abs(chunk.audio_float_array) > 0.02)
    for word, first in zip(words, accumulate(map(len, alone), initial=0), strict=False):
        yield word, int(audible[np.searchsorted(audible, ends[spoken_at[first]])])


@contextlib.contextmanager
def running_service(model):
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), quiet=True) as cluster:
        yield cluster.serve(speech_model=model)


def run_job(service, path):
    """The job, its seconds and CPU seconds, and the peak memory of the service and its tasks."""
    process, peak = psutil.Process(service.pid), 0
    servers = service.descendants()  # Postgres and Redis are left out.
    started, cpu = time.monotonic(), sum(process.cpu_times()[:4])
    job = service.submit(path, payload={"outputs": [{"kind": "transcript"}]})
    while (job := service.job(job))["status"] not in FINAL:
        with contextlib.suppress(psutil.Error):
            tasks = [each for each in process.children() if each not in servers]
            peak = max(peak, sum(each.memory_info().rss for each in (process, *tasks)))
        time.sleep(0.25)
    assert job["status"] == "COMPLETED", job
    return job, time.monotonic() - started, sum(process.cpu_times()[:4]) - cpu, peak


def run_directly(model, path):
    started, cpu = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-c", DIRECT, model, path, str(psutil.cpu_count())]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    return text, time.monotonic() - started, cpu


def cue_errors(words, cues):
    """Each cue's start less its first word's. A word that was never said counts as a miss."""
    said = [(part, start) for word, start in words for part in speech.normalized(word)]
    heard = [speech.normalized(cue.text) for cue in cues]
    report = speech.compare(" ".join(word for word, _ in said), " ".join(c.text for c in cues))
    starts = {
        run.hyp_start_idx + at: said[run.ref_start_idx + at][1]
        for run in report.alignments[0]
        if run.type in ("equal", "substitute")
        for at in range(run.hyp_end_idx - run.hyp_start_idx)
    }
    firsts = accumulate(map(len, heard), initial=0)
    return np.array([c.start - starts.get(at, np.inf) for c, at in zip(cues, firsts, strict=False)])


def accuracy(folder, options):
    (path, words), model = lesson(folder), speech.model_folder(options.model)
    said = " ".join(word for word, _ in words)
    print(f"{len(words)} words in {words[-1][1]:.0f} s, with {options.model}")
    with running_service(model) as service:
        job, seconds, cpu, peak = run_job(service, path)
        vtt = service.download(job, folder / "transcript.vtt").read_text()
    cues = list(webvtt.read(vtt))
    rate = speech.compare(said, " ".join(cue.text for cue in cues)).wer
    print(f"job     {rate:.2%} word errors, {seconds:.1f} s, {cpu:.1f} CPU s, {peak >> 20} MiB")
    errors = np.abs(cue_errors(words, cues))
    print(
        f"{np.mean(errors <= 0.3):.1%} of {len(cues)} cues start within 0.3 s of their first word."
        f" The median is {np.median(errors):.2f} s.",
        flush=True,
    )
    text, direct_seconds, direct_cpu = run_directly(model, path)
    rate = speech.compare(said, text).wer
    print(f"direct  {rate:.2%} word errors, {direct_seconds:.1f} s, {direct_cpu:.1f} CPU s")
    print(f"The job took {seconds / direct_seconds:.2f}x the time, {cpu / direct_cpu:.2f}x the CPU")


def growth(folder, options):
    (path, _), found = lesson(folder), []
    with running_service(speech.model_folder(options.model)) as service:
        for length in (options.seconds, 10 * options.seconds):
            run_ffmpeg("-stream_loop -1 -i", path, f"-t {length} -c copy", folder / "looped.m4a")
            _, seconds, cpu, peak = run_job(service, folder / "looped.m4a")
            print(f"{length:5} s of speech: {seconds:.1f} s, {cpu:.1f} CPU s, {peak >> 20} MiB")
            found.append(np.array([seconds, cpu, peak]))
    print("{:.2f}x the time, {:.2f}x the CPU, {:.2f}x the memory".format(*found[1] / found[0]))


def early(folder, options):
    (path, _), clip = lesson(folder), make_clip(folder / "clip.mp4", 4, "1280x720", audio=False)
    run_ffmpeg("-stream_loop -1 -i", clip, "-i", path, "-c copy -shortest", folder / "lesson.mp4")
    payload = {"outputs": [{"kind": "hls"}, {"kind": "transcript"}]}
    with running_service(speech.model_folder(options.model)) as service:
        job = service.submit(folder / "lesson.mp4", payload=payload)
        url = service.wait(job, lambda job: job["playable"])["playbackUrl"]
        for name, number in (("The first captions", 1), ("Captions after a seek", 10)):
            started = time.monotonic()
            text = hls.fetch(service.http, urljoin(url, f"text-transcript/{number:05}.vtt"))
            assert b"-->" in text
            print(f"{name} came after {time.monotonic() - started:.1f} s")


def main():
    parts = {"accuracy": accuracy, "growth": growth, "early": early}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="accuracy, growth, early, or by default all")
    parser.add_argument("--model", default="openai/whisper-small")
    parser.add_argument("--seconds", type=int, default=48, help="of the shorter input, for growth")
    parser.add_argument("--folder", type=Path, help="keeps the recording for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts or parts:
            parts[name](arguments.folder or Path(folder), arguments)


if __name__ == "__main__":
    main()
