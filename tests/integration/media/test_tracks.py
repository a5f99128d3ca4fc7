"""The tracks are those that a person would choose, and any sound comes out as mono or stereo."""

from itertools import pairwise

import pytest

from tests.support.clips import make_clip, probe, run_ffmpeg, stream
from tests.support.signals import H264, beeps, numbered, samples


def levels(run):
    both = samples(run.file(), channels=2)[4000:12000]
    return [max(both[side::2]) / 32768 for side in (0, 1)]


def pitch(path):
    wave = samples(path)[800:4800]
    return sum(a < 0 <= b for a, b in pairwise(wave)) * 2


@pytest.mark.parametrize(
    ("layout", "channel", "wanted"),
    [
        ("5.1", 2, [0.35, 0.35]),
        ("5.1(side)", 4, [0.35, 0]),
        ("7.1", 1, [0, 0.5]),
        ("FL+FR+FC+LFE+SL+SR+TFL+TFR", 7, [0, 0.35]),
        ("FC+LFE", 0, [0.35, 0.35]),
        ("FL", 0, [0.35, 0.35]),
        ("hexadecagonal", 2, [0.35, 0.35]),
    ],
)
async def test_any_layout_mixes_down_with_its_speech(transcode, tmp_path, layout, channel, wanted):
    clip = tmp_path / "in.wav"
    # With a gain of exactly 1, FFmpeg 5.1 makes some of these clips 3 dB quieter.
    run_ffmpeg(f"-f lavfi -i sine=d=1:r=48000,volume=4,pan={layout}|c{channel}=0.999*c0", clip)
    run = await transcode(clip)
    assert stream(run.file(), "audio")["channels"] <= 2
    assert levels(run) == pytest.approx(wanted, abs=0.06)


async def test_channels_without_names_are_all_heard(transcode, tmp_path):
    clip = tmp_path / "in.mkv"
    run_ffmpeg("-f lavfi -i sine=d=1:r=48000,volume=4,pan=6c|c3=c0 -c:a pcm_s16le", clip)
    assert levels(await transcode(clip)) == pytest.approx([0.35, 0.35], abs=0.06)


@pytest.mark.parametrize(("rate", "wanted"), [(8000, 48000), (22050, 44100), (96000, 48000)])
async def test_sound_alone_gets_a_usual_rate_and_no_video(transcode, tmp_path, rate, wanted):
    run_ffmpeg(f"-f lavfi -i sine=f=500:d=1:r={rate}", tmp_path / "in.flac")
    run = await transcode(tmp_path / "in.flac")
    (audio,) = probe(run.file())["streams"]
    assert (int(audio["sample_rate"]), float(audio["duration"])) == (wanted, 1)
    assert pitch(run.file()) == pytest.approx(500, abs=4)


@pytest.mark.parametrize("later", ["-ac 6", "-ar 44100"])
async def test_sound_that_changes_its_form_keeps_its_time(transcode, tmp_path, later):
    def part(name, start, end, options):
        cut = f"trim={start}:{end}"
        options = f"{H264} -bf 0 -c:a ac3 {options} -avoid_negative_ts disabled"
        return numbered(
            tmp_path / name, 7, video=cut, audio=f"a{cut}", options=options
        ).read_bytes()

    clip = tmp_path / "in.ts"
    clip.write_bytes(part("a.ts", 0, 3, "-ac 2") + part("b.ts", 3, 7, later))
    run = await transcode(clip)
    assert beeps(run.file()) == pytest.approx([2, 4, 6], abs=0.05)
    wave = samples(run.file())
    assert max(wave[40_000:]) == pytest.approx(max(wave[:24_000]), rel=0.2)


@pytest.mark.parametrize("name", ["in.mp3", "in.m4a"])
async def test_cover_art_is_not_a_video(transcode, tmp_path, name):
    run_ffmpeg(
        "-f lavfi -i sine=d=1 -f lavfi -i testsrc=d=0.04 -map 0 -map 1",
        "-c:v png -disposition:v attached_pic",
        tmp_path / name,
    )
    run = await transcode(tmp_path / name)
    assert [each["codec_type"] for each in probe(run.file())["streams"]] == ["audio"]
    assert run.output()["contentType"] == "audio/mp4"


async def test_a_large_still_loses_to_the_moving_picture(transcode, tmp_path):
    run_ffmpeg(
        "-f lavfi -i testsrc=s=640x360:d=0.04 -f lavfi -i testsrc=s=160x90:d=1 -map 0 -map 1",
        "-c:v mpeg4 -disposition:v:0 default",
        tmp_path / "in.mkv",
    )
    run = await transcode(tmp_path / "in.mkv")
    assert stream(run.file(), "video")["width"] == 160


async def test_the_default_sound_is_chosen_over_a_commentary(transcode, tmp_path):
    run_ffmpeg(
        "-f lavfi -i sine=f=300:d=1 -f lavfi -i sine=f=500:d=1 -f lavfi -i sine=f=700:d=1",
        "-map 0 -map 1 -map 2 -c:a flac -disposition:a:0 comment -disposition:a:1 0",
        "-disposition:a:2 default",
        tmp_path / "in.mka",
    )
    run = await transcode(tmp_path / "in.mka")
    assert pitch(run.file()) == pytest.approx(700, abs=4)
    assert len(run.result["warnings"]) == 2


async def test_sound_with_no_decoder_gives_way_to_a_track_that_has_one(transcode, tmp_path):
    options = "-map 0 -map 1 -map 1 -c:a:0 pcm_s16le -c:a:1 aac -timecode 01:00:00:00"
    clip = make_clip(tmp_path / "in.mov", 1, options=options)
    clip.write_bytes(clip.read_bytes().replace(b"sowt", b"zzzz"))
    run = await transcode(clip)
    assert [each["codec_type"] for each in probe(run.file())["streams"]] == ["video", "audio"]
    assert pitch(run.file()) == pytest.approx(440, abs=4)
    assert "zzzz cannot be decoded" in run.result["warnings"][0]


async def test_a_broadcasts_sound_comes_from_the_pictures_own_program(transcode, tmp_path):
    run_ffmpeg(
        "-f lavfi -i sine=f=300:d=1 -f lavfi -i sine=f=700:d=1 -f lavfi -i testsrc=s=64x64:d=1",
        "-map 0 -map 1 -map 2 -program st=0 -program st=1:st=2",
        tmp_path / "in.ts",
    )
    assert pitch((await transcode(tmp_path / "in.ts")).file()) == pytest.approx(700, abs=4)


@pytest.mark.oldest_ffmpeg
async def test_sound_that_starts_long_into_a_broadcast_is_found(transcode, tmp_path):
    clip = numbered(tmp_path / "in.ts", 25, 5, audio="atrim=start=21", options=f"{H264} -c:a aac")
    assert beeps((await transcode(clip)).file()) == pytest.approx([22, 24], abs=0.05)


async def test_two_mono_tracks_of_a_camera_are_left_and_right(transcode, tmp_path):
    run_ffmpeg(
        "-f lavfi -i testsrc=d=1 -f lavfi -i sine=d=1:r=48000,volume=2",
        "-f lavfi -i sine=d=1:r=48000,volume=4 -map 0 -map 1 -map 2",
        tmp_path / "in.mxf",
    )
    run = await transcode(tmp_path / "in.mxf")
    assert levels(run) == pytest.approx([0.25, 0.5], abs=0.06)
    assert run.result["warnings"] == ()


@pytest.mark.parametrize("name", ["in.mkv", "in.mxf"])
@pytest.mark.oldest_ffmpeg
async def test_a_silent_first_track_gives_way_to_the_one_with_sound(transcode, tmp_path, name):
    run_ffmpeg(
        "-f lavfi -i testsrc=s=64x64:d=1 -f lavfi -i anoisesrc=r=48000:d=1:a=0.0003",
        "-f lavfi -i sine=d=1:r=48000,volume=4 -map 0 -map 1 -map 2 -c:v mpeg2video",
        tmp_path / name,
    )
    run = await transcode(tmp_path / name)
    assert levels(run) == pytest.approx([0.35, 0.35], abs=0.06)
    assert run.result["warnings"] == ("Audio track 1 was left out: it is silent.",)


async def test_a_first_track_that_only_opens_with_silence_is_kept(transcode, tmp_path):
    run_ffmpeg(
        "-f lavfi -i sine=d=14:r=8000,volume=4,volume=0:enable=lt(t\\,12)",
        "-f lavfi -i sine=d=14:r=8000 -map 0 -map 1 -c:a flac",
        tmp_path / "in.mka",
    )
    assert (await transcode(tmp_path / "in.mka")).result["source"]["audio"]["track"] == 0
