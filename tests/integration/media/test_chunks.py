"""Cutting a job up costs no frame and no click, and what needs no work gets none."""

import re

import pytest

from tests.support import hls
from tests.support.clips import make_clip, probe, run_ffmpeg, stream
from tests.support.signals import H264, frame_numbers, numbered, sync_errors, worst_click
from tests.support.wrappers import wrapper
from transcoder.media.probe import prober as probing

OPEN_GOP = f"{H264} -bf 3 -g 48 -x264-params open-gop=1:b-pyramid=normal"
SMALL = [{"kind": "video", "resolution": 64}]  # Smaller than the clips, so that none is copied.


@pytest.fixture
def sample_broadcasts(monkeypatch):
    """Treat a small transport stream as a large one is treated: sampled, not scanned."""
    monkeypatch.setattr(probing, "_SCAN_BYTES", 0)


def assert_cut_once_and_in_sync(run, rate, beeps, start=0):
    assert run.plans == 1
    assert run.tasks.count("chunk") >= 4
    errors = sync_errors(run.file(), rate, start)
    assert len(errors) == beeps
    assert max(map(abs, errors)) < 0.05
    assert run.result["warnings"] == ()


@pytest.mark.usefixtures("sample_broadcasts")
async def test_ten_minutes_of_open_gop_broadcast_keep_every_frame(driver, tmp_path):
    options = f"{OPEN_GOP} -c:a mp2"
    clip = numbered(tmp_path / "in.ts", 600, "30000/1001", size="64x36", options=options)
    run = await driver(chunk_seconds=60).run(clip)
    assert frame_numbers(run.file()) == list(range(17_983))
    assert_cut_once_and_in_sync(run, "30000/1001", 299)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mp4", OPEN_GOP),
        ("in.mkv", OPEN_GOP),
        ("in.flv", f"{H264} -c:a aac"),
        ("in.mxf", "-c:v mpeg2video -q:v 2 -bf 2 -g 15"),
        ("in.avi", "-c:v mpeg4 -q:v 2 -g 25 -c:a pcm_s16le"),
        ("in.mp4", "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=40"),
        ("in.ts", "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=40"),
        ("in.webm", "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g 60"),
    ],
)
async def test_no_frame_is_repeated_or_missing_at_a_join(driver, tmp_path, name, options):
    clip = numbered(tmp_path / name, 11, "30000/1001", options=options)
    run = await driver(chunk_seconds=2).run(clip, outputs=SMALL)
    assert frame_numbers(run.file()) == list(range(330))
    assert_cut_once_and_in_sync(run, "30000/1001", 5)


async def test_a_long_interlaced_input_keeps_every_frame(driver, tmp_path):
    options = "-c:v mpeg2video -q:v 2 -bf 2 -flags +ildct+ilme"
    clip = numbered(tmp_path / "in.ts", 60, video="setfield=tff", options=options)
    run = await driver(chunk_seconds=10).run(clip)
    assert "Deinterlaced the picture." in run.result["corrections"]
    assert frame_numbers(run.file()) == list(range(1500))
    assert_cut_once_and_in_sync(run, 25, 29)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])
async def test_a_long_variable_rate_is_the_same_cut_or_whole(driver, tmp_path, name):
    bursts = "select='lt(mod(t,2),0.3)+not(mod(n,40))'"
    clip = numbered(tmp_path / name, 61, 30, video=bursts)
    run = await driver(chunk_seconds=10).run(clip)
    assert frame_numbers(run.file()) == frame_numbers(
        (await driver(chunk_seconds=0).run(clip)).file()
    )
    assert_cut_once_and_in_sync(run, 30, 30)


async def test_a_long_edit_list_input_keeps_every_frame(driver, tmp_path):
    whole = numbered(tmp_path / "whole.mp4", 61, options=f"{H264} -g 200")
    run_ffmpeg("-ss 5.2 -i", whole, "-c copy", tmp_path / "in.mp4")
    run = await driver(chunk_seconds=10).run(tmp_path / "in.mp4")
    assert frame_numbers(run.file()) == list(range(130, 1525))
    assert_cut_once_and_in_sync(run, 25, 28, start=5.2)


async def test_the_last_chunks_are_short_so_that_workers_end_together(driver, tmp_path):
    clip = numbered(tmp_path / "in.mp4", 120, 10, audio=None)
    run = await driver().run(clip, outputs=SMALL)
    ends = {
        int(end) for command, _ in run.commands for end in re.findall(r"end_pts=(\d+)", command)
    }
    assert ends == {300, 600, 800, 1000, 1100, 1200}
    assert frame_numbers(run.file()) == list(range(1200))


async def test_chunks_before_and_after_the_picture_hold_its_ends(driver, tmp_path):
    run = await driver(chunk_seconds=1.5).run(numbered(tmp_path / "in.mkv", 9, video="trim=3:5"))
    assert frame_numbers(run.file()) == [75] * 75 + list(range(75, 125)) + [124] * 100
    assert run.tasks.count("chunk") == 6


@pytest.mark.usefixtures("sample_broadcasts")
@pytest.mark.parametrize("chunk_seconds", [0, 10])
async def test_a_clock_reset_that_sampling_missed_loses_nothing(driver, tmp_path, chunk_seconds):
    parts = [numbered(tmp_path / f"{n}.ts", n, audio=None).read_bytes() for n in (25, 40)]
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    run = await driver(chunk_seconds=chunk_seconds).run(tmp_path / "in.ts")
    assert frame_numbers(run.file()) == [*range(625), *range(1000)]


@pytest.mark.parametrize("name", ["in.h264", "in.mp4"], ids=["no timestamps", "one keyframe"])
async def test_an_input_that_cannot_be_entered_midway_takes_one_chunk(driver, tmp_path, name):
    clip = numbered(tmp_path / name, 45, audio=None, options=f"{H264} -g 9999")
    run = await driver(chunk_seconds=10).run(clip, outputs=SMALL)
    assert (run.plans, run.tasks.count("chunk"), run.result["warnings"]) == (1, 1, ())


@pytest.mark.parametrize(
    ("name", "codec"), [("in.mkv", "flac -ar 44100"), ("in.mp4", "aac"), ("in.ts", "mp2 -ar 32000")]
)
@pytest.mark.oldest_ffmpeg
async def test_a_steady_tone_has_no_click_at_a_join(driver, tmp_path, name, codec):
    clip = numbered(tmp_path / name, 10, tone=True, options=f"{H264} -c:a {codec}")
    wishes = [{"kind": "hls", "segmentSeconds": 1}]
    cut = await driver(chunk_seconds=5).run(clip, outputs=wishes)
    whole = await driver(chunk_seconds=0).run(clip, outputs=wishes)
    assert cut.tasks.count("audio") == 3
    clicks = [
        worst_click(hls.joined(run.folder / "hls/audio-1/index.m3u8")) for run in (cut, whole)
    ]
    assert clicks[0] < max(0.02, 1.2 * clicks[1])


def packets(path, kind):
    report = probe(path, "-show_packets", "-select_streams", kind)
    return [packet["size"] for packet in report["packets"]][1:]


async def test_tracks_that_already_fit_are_copied_without_their_tags(transcode, tmp_path):
    options = f"{H264} -b:v 100k -metadata location=+48.85+002.35/"
    clip = make_clip(tmp_path / "in.mp4", 35, "160x90", options=options)
    run = await transcode(clip)
    assert run.output()["video"]["encoder"] == run.output()["audio"]["encoder"] == "copy"
    assert all(packets(run.file(), kind)[:20] == packets(clip, kind)[:20] for kind in "va")
    assert b"48.85" not in run.file().read_bytes()
    assert stream(run.file(), "video")["color_space"] == "smpte170m"
    assert run.tasks == ["start", "package", "result"]


@pytest.mark.parametrize(
    ("options", "payload"),
    [
        ("-vf noise=alls=60:allf=t -crf 10", {}),
        ("-b:v 200k -pix_fmt yuv422p", {}),
        ("-b:v 200k -pix_fmt yuvj420p", {}),
        ("-b:v 200k -vf setsar=2", {}),
        ("-b:v 200k", {"trim": {"end": 0.5}}),
        ("-b:v 200k", {"speed": "small"}),
    ],
)
async def test_a_picture_that_breaks_a_rule_is_encoded(transcode, tmp_path, options, payload):
    run = await transcode(make_clip(tmp_path / "in.mp4", 1, options=f"{H264} {options}"), **payload)
    assert run.output()["video"]["encoder"] == "libx264"


async def test_a_few_skipped_frames_do_not_stop_a_copy(transcode, tmp_path):
    clip = numbered(tmp_path / "in.mp4", video="select='not(eq(n,40))'")
    run = await transcode(clip)
    assert (run.output()["video"]["encoder"], run.output()["video"]["frames"]) == ("copy", 124)


async def test_a_chunk_that_decodes_badly_after_its_seek_gives_way_to_one_chunk(driver, tmp_path):
    complain = (
        "if '-ss' in args: print('[h264] [error] error while decoding MB 1 1', file=sys.stderr)"
    )
    quirky = driver(chunk_seconds=2, program=wrapper(tmp_path / "ffmpeg", complain))
    run = await quirky.run(numbered(tmp_path / "in.mp4"), outputs=SMALL)
    assert (run.tasks[run.tasks.index("plan") :].count("chunk"), run.result["warnings"]) == (1, ())
