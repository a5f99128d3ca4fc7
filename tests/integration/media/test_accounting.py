"""What the decoder read is in the output or in the result's words, even if the probe was wrong."""

import pytest
from msgspec.structs import replace

from tests.support.clips import make_clip, run_ffmpeg
from tests.support.signals import H264, beeps, frame_numbers, numbered
from transcoder.media.probe import prober as probing
from transcoder.media.streams import Ratio, TimeRange

pytestmark = pytest.mark.oldest_ffmpeg

MPEG4 = "-c:v mpeg4 -q:v 2 -g 25 -c:a flac"


@pytest.fixture
def mislead(monkeypatch):
    """Makes the probe wrong about a file, as a fault of a kind not yet met would."""

    def install(name, change):
        real = getattr(probing, name)
        monkeypatch.setattr(probing, name, lambda *arguments: change(real(*arguments)))

    return install


async def test_video_past_the_planned_end_is_planned_again(whole_or_cut, tmp_path, mislead):
    mislead(
        "measure_video",
        lambda found: replace(
            found, span=TimeRange(0, 2), timing=replace(found.timing, last_frame=1.96)
        ),
    )
    run = await whole_or_cut(numbered(tmp_path / "in.mkv", audio=None, options=MPEG4))
    assert frame_numbers(run.file()) == list(range(125))


async def test_frames_faster_than_the_planned_rate_are_planned_again(transcode, tmp_path, mislead):
    mislead("measure_video", lambda p: replace(p, timing=replace(p.timing, rate=Ratio(10))))
    run = await transcode(numbered(tmp_path / "in.mkv", 3, audio=None, options=MPEG4))
    assert set(frame_numbers(run.file())) == set(range(75))


@pytest.mark.parametrize("kind", ["audio", "hls"])
async def test_audio_past_the_planned_end_is_planned_again(transcode, tmp_path, mislead, kind):
    mislead("measure_audio", lambda found: replace(found, span=TimeRange(0, 3)))
    run = await transcode(numbered(tmp_path / "in.flac", options="-vn"), outputs=[{"kind": kind}])
    assert run.output()["durationSeconds"] == pytest.approx(5, abs=0.002)
    assert beeps(run.file()) == pytest.approx([2, 4], abs=0.03)


async def test_a_right_plan_decodes_the_video_once(transcode, tmp_path, monkeypatch):
    monkeypatch.setattr("transcoder.media.probe.decode.Decoded", None)
    run = await transcode(numbered(tmp_path / "in.mkv", options=MPEG4))
    assert (run.plans, run.result["corrections"]) == (1, ())


async def test_dropped_and_repeated_frames_are_counted_alike_whole_or_cut(whole_or_cut, tmp_path):
    # Frames 30 and 90 come 5 ms after the one before, and three others are missing.
    times = "settb=1/1000,setpts='PTS-35*(eq(N,30)+eq(N,90))',select='not(between(n,49,51))'"
    options = f"{H264} -pix_fmt yuv444p -enc_time_base:v 1/1000"
    run = await whole_or_cut(
        numbered(tmp_path / "in.mkv", audio=None, video=times, options=options)
    )
    assert len(set(frame_numbers(run.file()))) == 120
    assert "Dropped 2 frames that came faster than the frame rate." in run.result["corrections"]
    assert "Filled gaps in the video with 5 repeated frames." in run.result["corrections"]


async def test_gaps_in_the_audio_are_stated(transcode, tmp_path):
    gaps = "aselect='not(between(t,1,1.495))',atrim=end=4"
    run = await transcode(
        numbered(tmp_path / "in.mkv", audio=gaps, options=f"{H264} -c:a pcm_s16le")
    )
    assert "Filled 0.50 s of gaps in the audio with silence." in run.result["corrections"]
    assert "Filled 1.00 s after the audio ends with silence." in run.result["corrections"]


async def test_a_copy_is_not_said_to_be_made_steady(transcode, tmp_path):
    clip = numbered(tmp_path / "in.mp4", audio=None, video="select='not(between(n,40,41))'")
    run = await transcode(clip, outputs=[{"kind": "video"}, {"kind": "poster"}])
    assert run.result["corrections"] == ("Copied the video, which already met every rule.",)


@pytest.mark.parametrize("kind", ["video", "poster"])
@pytest.mark.parametrize(("opacity", "is_flattened"), [(1, False), (0, True)])
async def test_only_real_transparency_is_said_to_be_flattened(
    transcode, tmp_path, kind, opacity, is_flattened
):
    run_ffmpeg(
        f"-f lavfi -i testsrc=s=64x36:d=0.4,format=rgba,pad=80:36:color=red@{opacity}",
        "-filter_complex split[a][b];[a]palettegen[p];[b][p]paletteuse",
        tmp_path / "in.gif",
    )
    run = await transcode(tmp_path / "in.gif", outputs=[{"kind": kind}])
    assert ("Flattened transparency onto black." in run.result["corrections"]) == is_flattened


async def test_frames_hidden_by_an_edit_list_are_not_said_to_be_held(whole_or_cut, tmp_path):
    whole = make_clip(tmp_path / "whole.mp4", 5, options=f"{H264} -g 50")
    run_ffmpeg("-ss 1 -i", whole, "-c copy", tmp_path / "in.mp4")
    run = await whole_or_cut(tmp_path / "in.mp4")
    assert not any("Held" in each for each in run.result["corrections"])
