"""Audio segments that are encoded one by one, in any order, join as if encoded in one run."""

import array
import random
from itertools import pairwise

import pytest

from tests.support import hls
from tests.support.clips import run_ffmpeg
from tests.support.signals import H264, beeps, numbered, worst_click
from transcoder.jobtypes.transcode.plan import graph
from transcoder.jobtypes.transcode.steps import audio as audio_step

STREAM = [{"kind": "hls", "segmentSeconds": 3}]
JITTER = "asetpts='PTS+(0.016*random(0)+0.002*T)/TB'"


@pytest.fixture(autouse=True)
def one_by_one(monkeypatch):
    def steps(job, params):
        made = list(real(job, params))
        ranks = random.Random(1).sample(range(len(made)), len(made))
        return [graph.replace(step, rank=rank) for step, rank in zip(made, ranks, strict=True)]

    real = graph.audio_steps
    monkeypatch.setattr(graph, "audio_steps", steps)
    monkeypatch.setattr(graph, "audio_runs", lambda _, s: [range(n, n + 1) for n in range(s.count)])


@pytest.fixture
def encoder_inputs(monkeypatch, tmp_path):
    """What each run gave its encoder, as a WAV file by its range of samples."""

    async def run(task, outputs, *arguments, **options):
        ((encoding, wanted, _),) = outputs
        samples = task.path(".wav")  # FFmpeg can write only in the task's scratch folder.
        both = [*outputs, (encoding, wanted, [str(samples)])]
        result = await real(task, both, *arguments, **options)
        found[wanted] = samples.rename(tmp_path / f"{wanted.start}.wav")
        return result

    found, real = {}, audio_step.run_audio_graph
    monkeypatch.setattr(audio_step, "run_audio_graph", run)
    return found


def left_channel(path):
    return array.array("h", run_ffmpeg("-i", path, "-af pan=mono|c0=c0 -f s16le -"))


def audio_of(run):
    return hls.joined(run.folder / "hls/audio-1/index.m3u8")


@pytest.mark.oldest_ffmpeg
@pytest.mark.parametrize(
    ("name", "audio", "codec"),
    [
        ("in.mp4", "anull", "aac"),
        ("in.mkv", "anull", "aac -ar 44100"),
        ("in.mkv", "asetpts=PTS+gt(T\\,0.05)*0.0073/TB", "flac"),
        ("in.mkv", JITTER, "pcm_s16le"),
        ("in.ts", "anull", "mp2 -ar 32000"),
        ("in.ts", "pan=5.1|c0=c0|c2=c0|c4=c0", "ac3"),
        ("in.flv", "anull", "libmp3lame -ar 22050"),
        ("in.webm", "anull", "libopus"),
        ("in.mp3", "anull", "libmp3lame -q:a 2"),
        ("in.ogg", "anull", "libvorbis -ar 44100 -q:a 8"),
        ("in.wav", "anull", "pcm_s16le -ar 96000"),
        ("in.avi", "anull", "libmp3lame"),
        ("in.flac", "anull", "flac"),
    ],
)
async def test_a_steady_tone_has_no_click(transcode, tmp_path, encoder_inputs, name, audio, codec):
    clip = numbered(tmp_path / name, 12, tone=True, audio=audio, options=f"-vn -c:a {codec}")
    run = await transcode(clip, outputs=STREAM)
    assert (run.plans, run.tasks.count("audio"), run.result["warnings"]) == (1, 4, ())
    runs = sorted((r.start, left_channel(path)) for r, path in encoder_inputs.items())
    for (start, before), (join, after) in pairwise(runs):
        # Decoders add a little random noise. An offset of one sample would differ by 2,000.
        assert max(abs(a - b) for a, b in zip(before[join - start :], after, strict=False)) < 50
    assert worst_click(audio_of(run)) < 0.09  # AAC alone gives 0.05; a lost sample, 0.13.


@pytest.mark.oldest_ffmpeg
@pytest.mark.parametrize("name", ["in.mkv", "in.ts"])
async def test_beeps_keep_their_place_around_a_gap_that_is_counted_once(transcode, tmp_path, name):
    gap = "asetnsamples=1152,aselect='not(between(t,4.5,9.49))'"
    clip = numbered(tmp_path / name, 15, audio=gap, options=f"{H264} -c:a mp2")
    run = await transcode(clip, outputs=STREAM, trim={"start": 1})
    assert beeps(audio_of(run)) == pytest.approx([1, 3, 9, 11, 13], abs=0.015)
    assert "Filled 4.99 s of gaps in the audio with silence." in run.result["corrections"]


@pytest.mark.oldest_ffmpeg
async def test_a_change_of_layout_and_rate_redoes_no_segment(transcode, tmp_path):
    whole = numbered(tmp_path / "in.wav", 14, options="-vn")
    first = run_ffmpeg("-i", whole, "-t 7 -ac 2 -c:a ac3 -output_ts_offset 1 -f mpegts -")
    options = "-ac 6 -ar 44100 -c:a ac3 -output_ts_offset 8 -f mpegts -"
    (tmp_path / "in.ts").write_bytes(first + run_ffmpeg("-ss 7 -i", whole, options))
    run = await transcode(tmp_path / "in.ts", outputs=STREAM)
    assert run.tasks.count("audio") == 5
    assert beeps(audio_of(run)) == pytest.approx([2, 4, 6, 8, 10, 12], abs=0.03)
