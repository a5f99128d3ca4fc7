"""Whatever the source's clock does, every frame keeps its time and the sound stays with it."""

from fractions import Fraction
from itertools import pairwise

import pytest

from tests.support.clips import probe, run_ffmpeg, stream
from tests.support.signals import H264, beeps, frame_numbers, numbered, sync_errors


def rate_of(run):
    return Fraction(stream(run.file(), "video")["avg_frame_rate"])


def seconds_of(run):
    return float(probe(run.file())["format"]["duration"])


def assert_in_sync(run, source_rate, count, start=0):
    errors = sync_errors(run.file(), source_rate, start)
    assert len(errors) == count
    assert max(map(abs, errors)) < 0.05


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("in.mkv", "30000/1001", f"{H264} -pix_fmt yuv444p"),
        ("in.ts", "24000/1001", H264),
        ("in.avi", "25", "-c:v mpeg4 -q:v 2 -bf 2 -c:a pcm_s16le"),
        ("in.avi", "25", f"{H264} -c:a pcm_s16le"),
        ("in.mpg", "25", "-c:v mpeg2video -q:v 2 -bf 2"),
        ("in.flv", "30", "-c:v flv -q:v 2 -c:a aac"),
        ("in.wmv", "15", "-c:v wmv2 -q:v 2"),
        ("in.mxf", "25", "-c:v mpeg2video -q:v 2 -bf 2"),
    ],
)
async def test_a_constant_rate_keeps_every_frame(transcode, tmp_path, name, rate, options):
    clip = numbered(tmp_path / name, 3, rate, options=options)
    run = await transcode(clip)
    numbers = frame_numbers(run.file())
    lead = numbers.index(1) - 1  # These containers may start the picture after the sound.
    assert numbers[lead:] == frame_numbers(clip)
    assert lead <= (2 if name == "in.avi" else 0)
    assert rate_of(run) == Fraction(rate)
    assert run.result["warnings"] == ()


async def test_a_raw_stream_without_timestamps_plays_at_its_own_rate(transcode, tmp_path):
    run = await transcode(numbered(tmp_path / "in.h264", 2, 30, audio=None))
    assert (frame_numbers(run.file()), rate_of(run)) == (list(range(60)), 30)


@pytest.mark.parametrize(("rate", "wanted"), [(120, 60), (100, 50), (240, 60)])
async def test_a_high_rate_is_thinned_evenly(transcode, tmp_path, rate, wanted):
    run = await transcode(numbered(tmp_path / "in.mp4", 3, rate))
    numbers = frame_numbers(run.file())
    assert (rate_of(run), len(numbers)) == (wanted, 3 * wanted)
    assert {b - a for a, b in pairwise(numbers)} == {rate // wanted}
    assert_in_sync(run, rate, 1)


async def test_the_rate_is_the_real_one_whatever_the_header_claims(transcode, tmp_path):
    jitter = "settb=1/90000,setpts='PTS+mod(N*N*37,900)'"
    options = f"{H264} -enc_time_base:v 1/90000 -video_track_timescale 90000"
    clip = numbered(tmp_path / "in.mp4", 3, 15, video=jitter, options=options)
    assert Fraction(stream(clip, "video")["r_frame_rate"]) != 15
    run = await transcode(clip)
    assert abs(rate_of(run) - 15) < 0.1
    assert frame_numbers(run.file()) == list(range(45))


async def test_bursts_of_a_variable_rate_lose_no_frame(transcode, tmp_path):
    bursts = "select='lt(mod(t,2),0.5)+not(mod(n,15))'"
    clip = numbered(tmp_path / "in.mkv", 5, 60, video=bursts)
    run = await transcode(clip)
    numbers = frame_numbers(run.file())
    assert rate_of(run) == 60
    assert sorted(set(numbers)) == frame_numbers(clip)
    assert all(numbers[number] == number for number in set(numbers))
    assert_in_sync(run, 60, 2)


async def test_a_recording_that_states_no_length_is_whole(transcode, tmp_path):
    clip = numbered(tmp_path / "in.webm", 5, options="-c:v libvpx -deadline realtime -live 1")
    clip.write_bytes(clip.read_bytes()[:-700])
    assert "duration" not in probe(clip)["format"]
    run = await transcode(clip)
    assert frame_numbers(run.file())[:110] == list(range(110))
    assert_in_sync(run, 25, 2)
    assert run.result["warnings"] == ()


async def test_an_edit_list_hides_what_it_hides(transcode, tmp_path):
    whole = numbered(tmp_path / "whole.mp4", 7, options=f"{H264} -g 250")
    run_ffmpeg("-ss 2.8 -i", whole, "-c copy", tmp_path / "in.mp4")
    run = await transcode(tmp_path / "in.mp4")
    assert frame_numbers(run.file()) == list(range(70, 175))
    assert_in_sync(run, 25, 2, start=2.8)


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4", "in.ts"])
@pytest.mark.parametrize("late", [{"audio": "atrim=start=1.5"}, {"video": "trim=start=1"}])
@pytest.mark.oldest_ffmpeg
async def test_a_late_track_keeps_its_place(transcode, tmp_path, name, late):
    run = await transcode(numbered(tmp_path / name, **late))
    assert beeps(run.file()) == pytest.approx([2, 4], abs=0.045)
    assert_in_sync(run, 25, 2)
    assert all(float(each["start_time"]) == 0 for each in probe(run.file())["streams"])


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4", "in.ts"])
async def test_gaps_are_filled_rather_than_closed(transcode, tmp_path, name):
    clip = numbered(
        tmp_path / name,
        video="select='not(between(t,0.5,1.2))'",
        audio="aselect='not(between(t,2.5,3.3))'",
    )
    run = await transcode(clip)
    assert len(frame_numbers(run.file())) == 125
    assert_in_sync(run, 25, 2)


async def test_a_clock_that_wraps_is_followed(transcode, tmp_path):
    clip = numbered(
        tmp_path / "in.ts", options=f"{H264} -output_ts_offset {2**33 / 90_000 - 4:.2f}"
    )
    run = await transcode(clip)
    assert frame_numbers(run.file()) == list(range(125))
    assert_in_sync(run, 25, 2)


@pytest.mark.parametrize("offset", [0, 50_000], ids=["reset", "leap"])
async def test_a_broadcast_whose_clock_jumps_is_played_through(transcode, tmp_path, offset):
    first = numbered(tmp_path / "first.ts", 3)
    second = numbered(tmp_path / "second.ts", 3, options=f"{H264} -output_ts_offset {offset}")
    first.write_bytes(first.read_bytes() + second.read_bytes())
    run = await transcode(first)
    numbers = frame_numbers(run.file())
    assert seconds_of(run) == pytest.approx(6, abs=0.25)
    marks = [at / 25 for at, number in enumerate(numbers) if number == 50]
    assert len(marks) == 2
    assert beeps(run.file()) == pytest.approx(marks, abs=0.05)
    assert "Closed jumps in the timestamps." in run.result["corrections"]


async def test_a_capture_that_starts_between_keyframes_stays_in_sync(transcode, tmp_path):
    clip = numbered(tmp_path / "in.ts", 7, options=f"{H264} -g 40")
    data = clip.read_bytes()
    clip.write_bytes(data[len(data) // 188 // 15 * 188 :])
    run = await transcode(clip)
    assert frame_numbers(run.file())[-135:] == list(range(40, 175))
    assert_in_sync(run, 25, 3)


async def test_a_slide_show_keeps_its_sound_and_can_be_sought_in(transcode, tmp_path):
    clip = numbered(tmp_path / "in.mp4", 20, "1/6", video="trim=end_frame=3")
    run = await transcode(clip)
    numbers, rate = frame_numbers(run.file()), rate_of(run)
    assert rate >= 5
    assert [numbers.index(slide) / rate for slide in range(3)] == [0, 6, 12]
    assert (len(numbers) / rate, len(beeps(run.file()))) == (20, 9)


async def test_a_last_frame_that_lasts_keeps_its_time(transcode, tmp_path):
    clip = numbered(tmp_path / "in.gif", 0.3, 10, audio=None, options="-final_delay 200")
    run = await transcode(clip)
    assert seconds_of(run) == pytest.approx(2.2, abs=0.01)
    assert frame_numbers(run.file()) == [0, 1, *[2] * 20]


@pytest.mark.parametrize(("name", "idle"), [("in.mkv", 12), ("in.mp4", 2)])
async def test_a_long_file_that_speeds_up_later_loses_no_frame(transcode, tmp_path, name, idle):
    slow_start = f"select='gte(t,13)+not(mod(n,{idle}))'"
    clip = numbered(tmp_path / name, 32, 60, size="64x36", video=slow_start, audio=None)
    assert frame_numbers((await transcode(clip)).file())[780:] == list(range(780, 1920))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.flv", "-output_ts_offset 100 -flvflags no_duration_filesize"),
        ("in.mp4", "-output_ts_offset 100000 -movflags frag_keyframe+empty_moov+frag_discont"),
        ("in.avi", "-seekable 0"),
    ],
)
async def test_a_saved_live_stream_is_whole(transcode, tmp_path, name, options):
    clip = numbered(tmp_path / name, 2, audio=None, options=f"{H264} -bf 0 {options}")
    assert frame_numbers((await transcode(clip)).file()) == list(range(50))


async def test_a_reset_that_only_one_track_spans_loses_nothing(transcode, tmp_path):
    clip, silent = numbered(tmp_path / "in.ts", 2), numbered(tmp_path / "b.ts", 2, audio=None)
    clip.write_bytes(clip.read_bytes() + silent.read_bytes())
    assert frame_numbers((await transcode(clip)).file()) == [*range(50), *range(50)]
