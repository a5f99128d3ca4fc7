"""Random timelines, from clips at mixed rates: every frame, beep and cue is in its place."""

import math
import random
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import pytest

from tests.support import hls
from tests.support.clips import run_ffmpeg
from tests.support.signals import BEEP_EVERY, H264, beeps, frame_numbers, numbered
from transcoder.media.text import webvtt

pytestmark = pytest.mark.oldest_ffmpeg

SECONDS = 11
BEEPS = range(BEEP_EVERY, SECONDS, BEEP_EVERY)


@dataclass(frozen=True)
class Source:
    path: Path
    rate: Fraction
    has_audio: bool = True


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Two that can be a job's own input and have a cue at each beep, and then others."""
    folder = tmp_path_factory.mktemp("sources")
    cues = (f"{n}\n00:00:{at:02},000 --> 00:00:{at:02},100\n{at}\n" for n, at in enumerate(BEEPS))
    (folder / "cues.srt").write_text("\n".join(cues))
    made = []
    for name, rate, size, audio, options in [
        ("a.mkv", "30000/1001", "128x72", "anull", f"{H264} -c:a flac -ar 44100"),
        ("b.mp4", "25", "128x72", "anull", f"{H264} -ac 2"),
        ("c.ts", "60", "256x144", "anull", f"{H264} -c:a mp2"),
        ("d.webm", "24", "96x54", "anull", "-c:v libvpx -deadline realtime -g 30 -c:a libopus"),
        ("e.wmv", "15", "128x72", None, "-c:v wmv2 -q:v 2"),
    ]:
        path = numbered(folder / name, SECONDS, rate, size=size, audio=audio, options=options)
        if len(made) < 2:
            plain, path = path, folder / f"with-cues-{name}"
            codec = "mov_text" if name.endswith("mp4") else "srt"
            run_ffmpeg("-i", plain, "-i", folder / "cues.srt", f"-c copy -c:s {codec}", path)
        made.append(Source(path, Fraction(rate), audio is not None))
    return made


def random_time(chance):
    """Not so near a beep that it would be cut in two."""
    while not 0.2 < (time := round(chance.uniform(0, SECONDS - 0.2), 3)) % BEEP_EVERY < 1.85:
        pass
    return time


def random_clips(chance, own, others):
    clips = []
    for _ in range(chance.randint(4, 7)):
        start, end = sorted((random_time(chance), random_time(chance)))
        end = start + 0.02 if chance.random() < 0.15 or end == start else end
        clips.append((chance.choice([own, own, *others]), start, end))
    return clips


def assert_right(clips, rate, own, numbers, heard, cues):
    at, wanted_beeps, wanted_cues = 0, [], []
    for source, start, end in clips:
        first, stop = (math.ceil((time - 0.0005) * source.rate) for time in (start, end))
        stop = max(stop, first + 1)
        count = max(1, round((stop - first) / source.rate * rate))
        for n, number in enumerate(numbers[at : at + count]):
            assert first <= number < stop
            # The nearest of the source's frames, or the latest of those that are nearest to this.
            error = abs((number - first) / source.rate - n / rate)
            assert error == 0 if source.rate == rate else error <= 1 / source.rate + 0.5 / rate
        for beep in (each for each in BEEPS if start < each < end):
            time = float(at / rate + beep - first / source.rate)
            wanted_beeps += [time] if source.has_audio else []
            wanted_cues += [(pytest.approx(time, abs=0.002), str(beep))] if source is own else []
        at += count
    assert len(numbers) == at
    assert heard == pytest.approx(wanted_beeps, abs=0.02)
    assert cues == wanted_cues


@pytest.mark.parametrize(
    ("seed", "kind", "chunk_seconds"),
    [(1, "video", 0), (2, "video", 4), (3, "hls", 0), (4, "hls", 4), (5, "video", 3)],
)
async def test_every_frame_beep_and_cue_is_in_its_place(driver, sources, seed, kind, chunk_seconds):
    own = sources[seed % 2]
    clips = random_clips(random.Random(seed), own, sources[2:])
    run = await driver(chunk_seconds=chunk_seconds).run(
        own.path,
        clips=[
            {"start": start, "end": end, "input": None if source is own else source.path}
            for source, start, end in clips
        ],
        outputs=[{"kind": kind}, {"kind": "subtitles"}, {"kind": "sprites", "width": 64}],
    )
    video = audio = run.file(kind)
    if kind == "hls":
        video, audio = (
            hls.joined(run.folder / f"hls/{track}/index.m3u8") for track in ("128x72", "audio-1")
        )
    cues = [(cue.start, cue.text) for cue in webvtt.read(run.file("subtitles.1").read_text())]
    assert_right(clips, own.rate, own, frame_numbers(video), beeps(audio), cues)
    assert (run.plans, run.result["warnings"]) == (1, ())
    assert (run.tasks.count("chunk") > 1) == bool(chunk_seconds)
