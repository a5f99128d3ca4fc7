"""Where audio is placed does not depend on where its decoding began."""

import random

import pytest

from transcoder.media import placement
from transcoder.media.probe.packets import ANY_TIME
from transcoder.media.streams import TimeRange
from transcoder.media.verify.accounting import AudioDecodeStats, AudioFrame

RATE, SECONDS = 44_100, 40


def random_frames(chance):
    """Timestamps in whole milliseconds, which may jitter, drift and jump."""
    size, jitter = chance.choice([960, 1024, 4096]), chance.choice([0, 0, 0.002, 0.012])
    step, time, frames = size / RATE * chance.choice([1, 1, 1.0005, 0.999]), 0, []
    while time < SECONDS:
        stored = round(time + chance.uniform(-jitter, jitter), 3)
        frames.append(AudioFrame(round(stored * RATE), size, RATE, 2))
        time += step + (chance.choice([0.02, 0.1, 3, -0.2]) if chance.random() < 0.002 else 0)
    return frames


def decode(frames, start, end):
    """The placements from a decode of what that range needs, and the samples that it skipped."""
    needed = placement.needed_range(start, end)
    inside = [
        n for n, frame in enumerate(frames) if needed.start <= frame.time / RATE <= needed.end
    ]
    window = frames[inside[0] : inside[-1] + 1] if inside else []
    return placement.place(window, RATE, 0), inside[0] * frames[0].samples if inside else 0


def sample_at(placements, time):
    for each in placement.without_overlaps(placements, ANY_TIME):
        if time in each.output:
            share = (time - each.output.start) / len(each.output)
            return each.decoded.start + share * len(each.decoded)
    return None


@pytest.mark.parametrize("seed", range(40))
def test_every_range_agrees_with_the_whole_and_the_accounts_add_up(seed):
    frames = random_frames(random.Random(seed))
    whole, total = placement.place(frames, RATE, 0), AudioDecodeStats()
    track = TimeRange(whole[0].output.start, whole[-1].output.stop)
    for start in range(0, SECONDS, 5):
        placements, skipped = decode(frames, start, start + 5)
        for time in (start * RATE, (start + 5) * RATE):
            found = sample_at(placements, time)
            assert (None if found is None else found + skipped) == pytest.approx(
                sample_at(whole, time), abs=1e-3
            )
        counted = TimeRange(start * RATE, (start + 5) * RATE)
        total += placement.stats(placements, RATE, ANY_TIME, track, counted)
    wanted = placement.stats(whole, RATE, ANY_TIME, track, TimeRange(0, SECONDS * RATE))
    for field in ("read", "gaps", "overlapping"):
        assert getattr(total, field) == pytest.approx(getattr(wanted, field), abs=0.001)


def test_rounded_timestamps_cause_no_resampling():
    times = (round(round(n * 1024 / RATE, 3) * RATE) for n in range(1000))
    placements = placement.place([AudioFrame(time, 1024, RATE, 2) for time in times], RATE, 0)
    everything = range(1000 * 1024)
    assert placement.without_overlaps(placements, ANY_TIME) == [
        placement.Placement(everything, everything)
    ]
