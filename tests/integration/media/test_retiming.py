"""Timestamps that are missing, bunched or reset cost no frame and no sample."""

import struct

import pytest

from tests.support.clips import probe, run_ffmpeg
from tests.support.signals import H264, beeps, frame_numbers, numbered, sync_errors

pytestmark = pytest.mark.oldest_ffmpeg

X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none"


def said(run):
    return " ".join((*run.result["corrections"], *run.result["warnings"]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.hevc", f"{X265}:vui-timing-info=0"),
        ("in.h264", f"{H264} -bsf:v h264_metadata=tick_rate=2000"),
        ("in.h264", f"{H264} -bf 0 -bsf:v h264_metadata=tick_rate=180000"),
    ],
    ids=["no rate", "a clock of 1000", "a clock of 90000"],
)
async def test_a_raw_stream_with_no_usable_rate_plays_at_25(transcode, tmp_path, name, options):
    run = await transcode(numbered(tmp_path / name, 4, 30, audio=None, options=options))
    assert frame_numbers(run.file()) == list(range(120))
    assert run.output()["video"]["frameRate"] == 25
    # FFmpeg 5.1 reports a missing rate as 25 fps.
    is_hidden = name == "in.hevc" and probe(tmp_path / name)["streams"][0]["r_frame_rate"] == "25/1"
    assert is_hidden or "states no usable rate" in said(run)


def restamped(tmp_path, name, times, seconds=5):
    whole = numbered(tmp_path / "whole.mkv", seconds, options=f"{H264} -bf 0 -c:a pcm_s16le")
    times = times.replace(",", "\\,")
    run_ffmpeg("-i", whole, f"-c copy -bsf:v setts=ts={times}", tmp_path / "restamped.mkv")
    run_ffmpeg("-i", tmp_path / "restamped.mkv", "-c:v copy -c:a aac", tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4"])
@pytest.mark.parametrize("time", [1.6, 2.56], ids=["before a gap", "after a gap"])
async def test_frames_that_share_a_time_are_spread_out(whole_or_cut, tmp_path, name, time):
    run = await whole_or_cut(restamped(tmp_path, name, f"if(between(N,40,64),{time}/TB,TS)"))
    assert frame_numbers(run.file()) == list(range(125))
    assert max(map(abs, sync_errors(run.file(), 25))) < 0.05
    assert "Spread 25 frames with bunched timestamps out at a constant rate." in said(run)


async def test_a_clock_that_ticks_once_for_several_frames_loses_none(transcode, tmp_path):
    run = await transcode(restamped(tmp_path, "in.mkv", "floor(N/2)*0.08/TB", seconds=4))
    assert frame_numbers(run.file()) == list(range(100))
    assert "clock is too coarse" in said(run)


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4"])
async def test_a_bunch_that_sampling_missed_is_spread_out(driver, tmp_path, name):
    clip = restamped(tmp_path, name, "if(between(N,500,524),20/TB+N-500,TS)", seconds=40)
    run = await driver(chunk_seconds=10).run(clip)
    assert frame_numbers(run.file()) == list(range(1000))


async def test_recordings_that_were_joined_end_to_end_are_played_through(transcode, tmp_path):
    data = numbered(tmp_path / "in.flv", 3, options=f"{H264} -c:a aac").read_bytes()
    (tmp_path / "in.flv").write_bytes(data + data[13:])  # The tags again, after the header.
    run = await transcode(tmp_path / "in.flv")
    numbers = frame_numbers(run.file())
    assert [n for at, n in enumerate(numbers) if n != numbers[at - 1]] == 2 * list(range(75))
    marks = [at / 25 for at, number in enumerate(numbers) if number == 50]
    assert beeps(run.file()) == pytest.approx(marks, abs=0.05)
    assert run.result["warnings"] == ()


async def test_a_gif_with_delays_of_10_ms_plays_as_in_a_browser(transcode, tmp_path):
    clip = numbered(tmp_path / "in.gif", 0.2, 100, audio=None, options="")
    data = clip.read_bytes().split(b"\x21\xf9\x04")
    assert len(data) == 21
    data[-1] = data[-1][:1] + struct.pack("<H", 30) + data[-1][3:]
    clip.write_bytes(b"\x21\xf9\x04".join(data))
    run = await transcode(clip)
    assert frame_numbers(run.file()) == [*range(20), 19, 19]
    assert run.output()["durationSeconds"] == 2.2


@pytest.mark.parametrize(
    ("name", "chunk", "size"), [("in.wav", b"data", "<I"), ("in.aiff", b"SSND", ">I")]
)
async def test_audio_past_the_length_in_the_header_is_kept(transcode, tmp_path, name, chunk, size):
    clip = numbered(tmp_path / name, options="-vn")
    data = bytearray(clip.read_bytes())
    at = data.index(chunk) + 4
    struct.pack_into(size, data, at, 3 * 96_000 + 8)
    struct.pack_into(size, data, 4, 3 * 96_000 + at + 4)
    clip.write_bytes(data)
    run = await transcode(clip)
    assert run.output()["durationSeconds"] == 5
    assert beeps(run.file()) == pytest.approx([2, 4], abs=0.03)


async def test_a_tag_after_a_wavs_audio_is_not_played(transcode, tmp_path):
    clip = numbered(tmp_path / "in.wav", 3, options="-vn")
    tag = b"id3 " + struct.pack("<I", 51_200) + bytes(range(256)) * 200
    clip.write_bytes(clip.read_bytes() + tag)
    assert (await transcode(clip)).output()["durationSeconds"] == 3


async def test_an_mp3_with_no_index_keeps_its_end(transcode, tmp_path):
    run_ffmpeg(
        "-f lavfi -i anoisesrc=d=6:r=44100:seed=1 -af volume=0:enable=gt(t\\,5.9)",
        "-q:a 4 -write_xing 0",
        tmp_path / "in.mp3",
    )
    report = probe(tmp_path / "in.mp3", "-show_packets")
    seconds = len(report["packets"]) * 1152 / 44_100
    assert 0.05 < seconds - float(report["format"]["duration"]) < 0.25
    run = await transcode(tmp_path / "in.mp3")
    assert run.output()["durationSeconds"] == pytest.approx(seconds, abs=0.002)


async def test_video_whose_clock_alone_runs_backwards_is_spaced_evenly(transcode, tmp_path):
    whole = numbered(tmp_path / "whole.mkv", 4, options=f"{H264} -bf 0 -c:a flac")
    shuffle = "-bsf:v setts=pts=PTS+mod(N+1\\,2)*0.08/TB:dts=DTS"
    run_ffmpeg("-i", whole, "-c copy", shuffle, tmp_path / "in.mkv")
    run = await transcode(tmp_path / "in.mkv", outputs=[{"kind": "video", "resolution": 64}])
    assert sorted(set(frame_numbers(run.file()))) == list(range(100))
