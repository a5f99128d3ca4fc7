"""What holds for any plan."""

from fractions import Fraction
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.media.sources import planned, source
from transcoder.jobtypes.transcode.outputs.sprites import Sprites
from transcoder.jobtypes.transcode.plan.graph import job_steps
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.media.filters.conversion import FilterOutput
from transcoder.media.filters.video import deblock_options
from transcoder.media.streams import Region, Size
from transcoder.media.timeline import FrameGrid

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
    (rendition,) = planned(described, {"kind": "video", "resolution": resolution})[1]["video"].video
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
    grid = planned(source(rate=rate, frames=frames, lead=0.02, tail=0.03))[0].timeline.grid
    assert (grid.rate.exact, grid.frames) == (rate, frames)


@given(rate=rates, lead=st.floats(0, 5), tail=st.floats(0, 5))
def test_the_output_covers_both_tracks(rate, lead, tail):
    described = source(rate=rate, lead=lead, tail=tail)
    timeline = planned(described)[0].timeline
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
    described = source(rate=rate, frames=frames)
    job, outputs = planned(
        described, {"kind": kind}, {"kind": "sprites"}, chunk_seconds=chunk_seconds
    )
    steps = job_steps(job, outputs)
    chunks, grid = [step.params for step in steps if step.kind == "chunk"], job.timeline.grid
    assert (chunks[0].start.exact, chunks[-1].end) == (0, None)
    assert all(a.end == b.start and a.start.exact < b.start.exact for a, b in pairwise(chunks))
    starts = [chunk.start.exact * grid.rate.exact for chunk in chunks]
    assert all(start.denominator == 1 and start < grid.frames for start in starts)
    if segmenting := outputs[kind].video[0].segmenting:
        assert all(start % segmenting.segment_frames == 0 for start in starts)
        runs = [range(*step.params.segments) for step in steps if step.kind == "audio"]
        assert [n for run in runs for n in run] == [*range(segmenting.count)]
    assert len({step.key for step in steps}) == len(steps)
    assert msgspec.json.decode(msgspec.json.encode(job), type=JobPlan) == job


def test_a_stream_starts_with_short_tasks():
    steps = job_steps(*planned(source(frames=18_000), {"kind": "hls"}, {"kind": "subtitles"}))
    audio, init, chunk, text, *rest = sorted(steps[:-1], key=lambda step: step.rank)
    assert (audio.kind, audio.params.segments, init.kind) == ("audio", (0, 2), "init")
    assert (chunk.kind, float(chunk.params.end), text.key) == ("chunk", 4, "output/subtitles")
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
    renditions = planned(source(size), {"kind": "hls"})[1]["hls"].video
    assert [each.size for each in renditions] == [Size(*rung) for rung in rungs]
    caps = [each.encoding.max_bit_rate for each in renditions]
    assert caps == sorted(set(caps))


def test_a_sheet_stays_small_enough_to_decode():
    request = {"width": 640, "columns": 20, "rows": 20}
    _, outputs = planned(source((1080, 1920)), {"kind": "sprites", **request})
    size = outputs["sprites"].thumbnails[0].size
    columns, rows = Sprites(**request).layout(size, 10_000)
    assert 0 < size.area * columns * rows <= 32_000_000


def test_outputs_that_need_the_same_encode_share_it():
    requests = ({"kind": "video", "codec": "av1", "container": each} for each in ("mp4", "webm"))
    audio, chunk, *packages, _ = job_steps(*planned(source(), *requests, {"kind": "audio"}))
    assert len(chunk.params.video) == 1
    assert [each.encoding.codec for each in audio.params.renditions] == ["aac", "opus"]
    assert [step.after for step in packages] == [
        *[("audio/shared/file", "video/shared")] * 2,
        ("audio/shared/file",),
    ]


@pytest.mark.parametrize(
    ("region", "size", "fit", "skips"),
    [
        (None, Size(1280, 720), "contain", True),
        (None, Size(720, 1280), "contain", True),
        (None, Size(608, 1080), "cover", False),
        (Region(0, 0, 1280, 720), Size(1280, 720), "contain", False),
        (Region(0, 0, 1280, 720), Size(640, 360), "contain", True),
    ],
)
def test_deblocking_is_skipped_for_scaling_and_not_for_cropping(region, size, fit, skips):
    video = source(bit_rate=20_000_000, region=region).video
    video = msgspec.structs.replace(video, track=msgspec.structs.replace(video.track, codec="h264"))
    output = FilterOutput(label="v", grid=FrameGrid(video.timing.rate, 300), size=size, fit=fit)
    assert bool(deblock_options(video, [output], "balanced")) == skips
