"""A video that changes its aspect ratio or its orientation is right in every part."""

import pytest

from tests.support import sei
from tests.support.clips import count_frames, run_ffmpeg, stream
from tests.support.signals import H264, colours

pytestmark = pytest.mark.oldest_ffmpeg


def is_lit(path, columns, rows, at):
    return [min(colour) > 128 for colour in colours(path, columns, rows, at)]


@pytest.mark.parametrize("offset", [2, 0], ids=["one clock", "a clock that is reset"])
async def test_only_the_4_3_part_of_a_broadcast_gets_bars(whole_or_cut, tmp_path, offset):
    parts = (
        run_ffmpeg(
            f"-f lavfi -i color=white:s=176x144:d=2 -aspect {aspect} -c:v mpeg2video",
            f"-output_ts_offset {10 + start} -f mpegts -",
        )
        for aspect, start in (("4:3", 0), ("16:9", offset))
    )
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    run = await whole_or_cut(tmp_path / "in.ts")
    assert (run.output()["video"]["width"], run.output()["video"]["height"]) == (256, 144)
    pixels = run_ffmpeg("-i", run.file(), "-vf crop=8:8:4:64,scale=1:1,format=gray -f rawvideo -")
    edge = [level > 128 for level in pixels]
    assert edge == sorted(edge)
    assert (edge.count(False), edge.count(True)) == pytest.approx((50, 50), abs=1)


async def test_a_wide_part_between_parts_with_square_pixels_is_found(transcode, tmp_path):
    parts = (
        run_ffmpeg(
            f"-f lavfi -i color=white:s=192x144:d={seconds} -aspect {aspect} {H264} -bf 0",
            f"-output_ts_offset {10 + start} -f mpegts -",
        )
        for aspect, start, seconds in (("4:3", 0, 1), ("16:9", 1, 1), ("4:3", 2, 6))
    )
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    run = await transcode(tmp_path / "in.ts")
    assert [is_lit(run.file(), 16, 1, at)[0] for at in (0.5, 1.5, 2.5)] == [False, True, False]


def turning(tmp_path, name, message):
    """The stored picture is white in its top left quarter."""
    run_ffmpeg(
        "-f lavfi -i color=white:s=64x36:d=6,pad=128:72",
        f"{H264} -bf 0 -threads 1",
        tmp_path / "raw.h264",
    )
    return sei.with_messages(tmp_path / "raw.h264", tmp_path / name, message)


@pytest.mark.parametrize("name", ["in.ts", "in.mp4"])
async def test_a_turn_in_the_middle_is_followed(whole_or_cut, tmp_path, name):
    clip = turning(tmp_path, name, lambda n: sei.orientation(180) if n in (25, 50) else None)
    run = await whole_or_cut(clip)
    assert count_frames(run.file()) == 150
    for at, is_turned in ((0.96, False), (1, True), (2.96, True), (3, False)):
        assert is_lit(run.file(), 2, 2, at) == [not is_turned, False, False, is_turned]


async def test_a_part_that_stands_upright_gets_bars(transcode, tmp_path):
    run = await transcode(
        turning(tmp_path, "in.ts", lambda n: sei.orientation(90) if n >= 100 else None)
    )
    assert stream(run.file(), "video")["width"] == 128
    assert is_lit(run.file(), 6, 2, 5) == [False] * 8 + [True] + [False] * 3
