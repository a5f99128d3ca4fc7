"""Interlacing and pulldown are found in the pixels, and progressive video is left alone."""

from itertools import pairwise

import pytest

from tests.support.clips import run_ffmpeg
from tests.support.signals import H264, beeps

pytestmark = pytest.mark.oldest_ffmpeg

WIDTH, HEIGHT = 320, 64


def moving_bar(path, rate, seconds, filters, options, step=2):
    """A white bar that moves `step` pixels in each frame, with a beep at 2 s."""
    run_ffmpeg(
        f"-f lavfi -i color=black:s={WIDTH}x{HEIGHT}:r={rate}:d={seconds},format=gray",
        f"-f lavfi -i sine=d={seconds},volume=4,volume=0:enable='not(between(t,2,2.1))'",
        f"-vf geq='16+219*between(X-{step}*N,0,15)',format=yuv420p,{filters}",
        options,
        path,
    )
    return path


def bar_edges(path):
    """For each frame, where the bar starts in two neighbouring rows."""
    pixels = run_ffmpeg("-i", path, "-an -vf format=gray,crop=iw:2:0:32 -f rawvideo -")
    rows = [pixels[at : at + WIDTH] for at in range(0, len(pixels), WIDTH)]
    edges = [next(x for x, level in enumerate(row) if level > 128) for row in rows]
    return list(zip(edges[::2], edges[1::2], strict=True))


@pytest.mark.parametrize("order", ["tff", "bff"])
async def test_combing_that_is_not_flagged_is_removed(whole_or_cut, tmp_path, order):
    weave = f"interlace={order}:lowpass=0,setfield=prog"
    run = await whole_or_cut(moving_bar(tmp_path / "in.mp4", 50, 3, weave, f"{H264} -crf 15"))
    edges = bar_edges(run.file())
    assert len(edges) == 75
    assert all(upper == lower for upper, lower in edges[1:-1])
    assert "Deinterlaced the picture." in run.result["corrections"]


@pytest.mark.parametrize(
    "pattern",
    [
        "mod(Y,2)",
        "mod(Y+N,2)",
        "not(mod(Y+3*N,4))",
        "mod(Y,2)*between(X-4*N,0,60)",
        "max(mod(Y,2)*lt(Y,32),between(X-4*N,0,20))",
    ],
    ids=["still", "flickering", "scrolling", "sliding", "behind motion"],
)
async def test_progressive_video_with_fine_lines_is_left_alone(transcode, tmp_path, pattern):
    run_ffmpeg(
        f"-f lavfi -i color=s={WIDTH}x{HEIGHT}:r=30:d=2,format=gray -vf geq='16+219*{pattern}'",
        H264,
        tmp_path / "in.mkv",
    )
    assert not (await transcode(tmp_path / "in.mkv")).result["source"]["video"]["interlaced"]


@pytest.mark.parametrize(
    ("name", "first", "options"),
    [
        ("in.ts", "top", "-c:v mpeg2video -q:v 2 -bf 2 -flags +ildct+ilme"),
        ("in.mkv", "bottom", f"{H264} -crf 15 -c:a flac"),
    ],
    ids=["flagged", "not flagged"],
)
async def test_pulldown_gives_back_the_films_frames(whole_or_cut, tmp_path, name, first, options):
    pulldown = f"telecine={first},setfield={'tff' if first == 'top' else 'prog'}"
    run = await whole_or_cut(moving_bar(tmp_path / name, "24000/1001", 5.005, pulldown, options))
    assert run.output()["video"]["frameRate"] == 23.976
    assert bar_edges(run.file()) == [(2 * n, 2 * n) for n in range(120)]
    assert beeps(run.file()) == pytest.approx([2], abs=0.05)


@pytest.mark.parametrize(
    ("film", "quantizer"), [("testsrc2", 20), ("mandelbrot", 4)], ids=["compressed", "slow"]
)
async def test_pulldown_that_is_hard_to_see_is_found(transcode, tmp_path, film, quantizer):
    run_ffmpeg(
        f"-f lavfi -i {film}=s=320x240:r=24000/1001,trim=end_frame=72 -vf telecine",
        f"-c:v mpeg2video -q:v {quantizer}",
        tmp_path / "in.mpg",
    )
    video = (await transcode(tmp_path / "in.mpg")).output()["video"]
    assert (video["frames"], video["frameRate"]) == (72, 23.976)


async def test_true_interlaced_video_at_29_97_keeps_its_rate(transcode, tmp_path):
    options = "-c:v mpeg2video -q:v 2 -flags +ildct+ilme"
    run = await transcode(moving_bar(tmp_path / "in.ts", "60000/1001", 2.002, "interlace", options))
    assert run.output()["video"]["frameRate"] == 29.97
    assert {b[0] - a[0] for a, b in pairwise(bar_edges(run.file()))} == {4}
