"""Damage to a clock is told from a pause in a recording."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcoder.media.probe.outliers import valid_range
from transcoder.media.probe.packets import Scan


def steady(start, seconds):
    return [start + n / 25 for n in range(round(seconds * 25))]


def window_of(*tracks):
    scan = Scan()
    for number, times in enumerate(tracks):
        for time in times:
            scan.add(f"packet|stream_index={number}|pts_time={time}|duration_time=0.04")
    window = valid_range([tally.runs for tally in scan.tracks.values()])
    return round(window.start, 2), round(window.end, 2)


@given(st.integers(0, 99), st.integers(1, 20), st.floats(1000, 1e6), st.sampled_from([-1, 1]))
def test_a_few_packets_thrown_far_off_are_not_believed(first, count, distance, direction):
    times = steady(50, 4)
    thrown = [t + direction * distance * (0 <= n - first < count) for n, t in enumerate(times)]
    assert window_of(steady(50, 4), thrown) == (50, 54)


def test_a_clock_that_comes_back_never_left():
    assert window_of([*steady(0, 20), *steady(60, 15), *steady(35, 10)]) == (0, 45)


@pytest.mark.parametrize(
    "times",
    [
        [*steady(0, 20), *steady(800, 1)],
        [*steady(0, 20), *steady(20_000, 15)],
        [*steady(0, 1), *steady(800, 20)],
        [*steady(0, 2), *range(600, 6000, 600)],
        [*steady(0, 20), *range(1000, 4600, 30)],
    ],
    ids=["short", "long, then more", "at the start", "gone quiet", "long, then sparse"],
)
def test_a_pause_is_believed(times):
    assert window_of(times) == (0, round(times[-1] + 0.04, 2))


def test_slides_may_be_any_time_apart():
    start, end = window_of([0, 3600, 7200])
    assert start <= 0 < 7200 < end
