"""What holds for any plan."""

from fractions import Fraction
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.media.sources import planned, source
from transcoder.jobtypes.transcode import schedule
from transcoder.jobtypes.transcode.recipe import Recipe
from transcoder.media.streams import Size

sides = st.integers(16, 8192)
rates = st.fractions(1, 240, max_denominator=1001)


@given(
    size=st.tuples(sides, sides),
    pixel=st.fractions(Fraction(1, 4), 4, max_denominator=200),
    rotation=st.sampled_from([0, 90, 180, 270]),
    rate=rates,
    resolution=st.sampled_from([360, 480, 720, 1080, 2160]),
)
def test_a_plan_is_even_fits_and_never_enlarges(size, pixel, rotation, rate, resolution):
    described = source(size, pixel, rate, rotation=rotation)
    (rendition,) = planned(described, {"kind": "video", "resolution": resolution}).renditions
    width, height = rendition.size.width, rendition.size.height
    shown = (size[0] * pixel, size[1])[:: -1 if rotation % 180 else 1]
    long = {360: 640, 480: 854, 720: 1280, 1080: 1920, 2160: 3840}[resolution]
    box = (resolution, long) if shown[1] > shown[0] else (long, resolution)
    scale = min(1, box[0] / shown[0], box[1] / shown[1])
    assert width % 2 == height % 2 == 0
    assert 2 <= width <= min(box[0], shown[0])
    assert 2 <= height <= min(box[1], shown[1])
    assert (width, height) == pytest.approx((shown[0] * scale, shown[1] * scale), abs=2)
    assert min(rate, 45) <= rendition.grid.rate.exact <= 60


@given(rate=st.fractions(1, 60, max_denominator=1001), frames=st.integers(1, 10**6))
def test_a_constant_rate_up_to_60_keeps_its_frames(rate, frames):
    grid = planned(source(rate=rate, frames=frames, lead=0.02, tail=0.03)).timeline.grid
    assert (grid.rate.exact, grid.frames) == (rate, frames)


@given(rate=rates, lead=st.floats(0, 5), tail=st.floats(0, 5))
def test_the_output_covers_both_tracks(rate, lead, tail):
    described = source(rate=rate, lead=lead, tail=tail)
    timeline = planned(described).timeline
    assert timeline.origin == pytest.approx(described.span.start, abs=0.051)
    assert timeline.origin + timeline.seconds > described.span.end - 0.001
    assert timeline.seconds - timeline.grid.seconds < 0.6


@given(
    rate=rates,
    frames=st.integers(1, 20_000),
    chunk_seconds=st.floats(1, 60),
    kind=st.sampled_from(["video", "hls"]),
)
def test_chunks_own_each_frame_exactly_once(rate, frames, chunk_seconds, kind):
    recipe = planned(source(rate=rate, frames=frames), {"kind": kind}, {"kind": "sprites"})
    steps = schedule.cut(recipe, chunk_seconds) or schedule.whole(recipe)
    stretches = [step.params for step in steps if step.kind == "chunk"]
    grid = recipe.timeline.grid
    assert (stretches[0].start.exact, stretches[-1].end) == (0, None)
    assert all(a.end == b.start and a.start.exact < b.start.exact for a, b in pairwise(stretches))
    starts = [stretch.start.exact * grid.rate.exact for stretch in stretches]
    assert all(start.denominator == 1 and start < grid.frames for start in starts)
    if recipe.ladder:
        assert all(start % recipe.ladder.segment_frames == 0 for start in starts)
        runs = [step.params for step in steps if step.kind == "segments"]
        assert [n for run in runs for n in range(run.first, run.stop)] == [
            *range(recipe.ladder.segments)
        ]
    assert msgspec.json.decode(msgspec.json.encode(recipe), type=Recipe) == recipe


def test_a_stream_starts_with_short_tasks():
    first, second, *rest = schedule.cut(planned(source(frames=18_000), {"kind": "hls"}), 30)
    assert (first.kind, first.params.stop, second.kind, float(second.params.end)) == (
        "segments", 2, "chunk", 4,
    )  # fmt: skip
    assert len(rest) < 40


@pytest.mark.parametrize(
    ("size", "rungs"),
    [
        ((3840, 2160), [(640, 360), (1280, 720), (1920, 1080)]),
        ((1920, 800), [(640, 266), (1280, 534), (1920, 800)]),
        ((1916, 1076), [(640, 360), (1280, 718), (1916, 1076)]),
        ((720, 1280), [(360, 640), (720, 1280)]),
        ((640, 480), [(480, 360)]),
        ((320, 240), [(320, 240)]),
    ],
)
def test_a_ladder_leaves_out_rungs_above_the_source(size, rungs):
    renditions = planned(source(size), {"kind": "hls"}).renditions
    assert [each.size for each in renditions] == [Size(*rung) for rung in rungs]
    caps = [each.encoding.max_bit_rate for each in renditions]
    assert caps == sorted(set(caps))


def test_a_sheet_stays_small_enough_to_decode():
    wish = {"kind": "sprites", "width": 640, "columns": 20, "rows": 20}
    (board,) = planned(source((1080, 1920)), wish).storyboards
    assert 0 < board.size.area * board.columns * board.rows <= 32_000_000


def test_outputs_that_need_the_same_encode_share_it():
    wishes = ({"kind": "video", "codec": "av1", "container": each} for each in ("mp4", "webm"))
    recipe = planned(source(), *wishes, {"kind": "audio"})
    assert (len(recipe.renditions), [mix.codec for mix in recipe.mixes]) == (1, ["aac", "opus"])
