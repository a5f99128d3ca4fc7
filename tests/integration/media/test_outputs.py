"""Each kind of output and each codec, decoded and looked at."""

import pytest

from tests.support.clips import count_frames, make_clip, probe, run_ffmpeg, stream
from tests.support.signals import (
    H264,
    beeps,
    colours,
    frame_numbers,
    loudness,
    numbered,
    sync_errors,
)
from transcoder.domain.errors import JobFailed
from transcoder.media.text import webvtt

NOISE = "-vf noise=alls=60:allf=t -q:v 2"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return numbered(tmp_path_factory.mktemp("clip") / "in.mkv", 5, size="256x144")


@pytest.mark.parametrize("chunk_seconds", [0, 2.5], ids=["whole", "in chunks"])
@pytest.mark.parametrize(
    ("codec", "container", "tag", "sound"),
    [
        ("hevc", None, "hvc1", "aac"),
        ("vp9", None, None, "opus"),
        ("vp9", "mp4", "vp09", "aac"),
        ("av1", None, "av01", "aac"),
        ("av1", "webm", None, "opus"),
    ],
)
async def test_each_video_codec_keeps_every_frame(
    driver, clip, codec, container, tag, sound, chunk_seconds
):
    wish = {"kind": "video", "codec": codec, "container": container, "resolution": 72}
    run = await driver(chunk_seconds=chunk_seconds).run(clip, outputs=[wish], speed="fast")
    video, audio = probe(run.file())["streams"]
    assert (video["codec_name"], video["height"], audio["codec_name"]) == (codec, 72, sound)
    assert video["codec_tag_string"] == (tag or "[0][0][0][0]")
    assert run.output()["contentType"] == ("video/mp4" if tag else "video/webm")
    assert (frame_numbers(run.file()), run.plans) == (list(range(125)), 1)
    assert sync_errors(run.file(), 25) == pytest.approx([0, 0], abs=0.01)


async def test_several_videos_come_from_one_decode(driver, clip):
    wishes = [
        {"kind": "video", "resolution": 108},
        {"kind": "video", "resolution": 72, "maxFrameRate": 15},
        {"kind": "video", "resolution": 72, "maxFrameRate": 20},
    ]
    run = await driver(chunk_seconds=1.3).run(clip, outputs=wishes)
    assert frame_numbers(run.file("video")) == list(range(125))
    assert frame_numbers(run.file("video-2")) == list(range(0, 125, 2))
    assert stream(run.file("video-3"), "video")["avg_frame_rate"] == "20/1"
    encodes = {command for command, _ in run.commands if "libx264" in command}
    assert [(each.count(" -i "), each.count("libx264")) for each in encodes] == [(1, 3)] * 4


async def test_quality_and_a_bit_rate_cap_set_the_size(transcode, tmp_path):
    clip = make_clip(tmp_path / "in.mp4", 3, audio=False, options=NOISE)
    wishes = [{"kind": "video", "quality": level} for level in ("low", "standard", "high")]
    run = await transcode(clip, outputs=[*wishes, {"kind": "video", "maxBitrate": 200_000}])
    low, standard, high, capped = (output["bytes"] for output in run.result["outputs"])
    assert capped < low < standard < high
    assert 8 * capped <= 200_000 * (3 + 1)  # The decoder's buffer holds one second.


@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9", "av1"])
async def test_max_bytes_is_never_exceeded(transcode, tmp_path, codec):
    clip = make_clip(tmp_path / "in.mp4", 2, "192x108", options=NOISE)
    wish = {"kind": "video", "codec": codec, "maxBytes": 60_000}
    run = await transcode(clip, outputs=[wish], speed="fast")
    assert 20_000 < run.file().stat().st_size <= 60_000
    assert count_frames(run.file()) == 50


async def test_each_audio_codec_keeps_the_time(transcode, clip):
    codecs = {"aac": "aac", "mp3": "mp3", "opus": "opus", "flac": "flac", "wav": "pcm_s16le"}
    run = await transcode(clip, outputs=[{"kind": "audio", "codec": c, "name": c} for c in codecs])
    for name, codec in codecs.items():
        assert [each["codec_name"] for each in probe(run.file(name))["streams"]] == [codec]
        assert beeps(run.file(name)) == pytest.approx([2, 4], abs=0.005)


@pytest.mark.parametrize(("format", "codec"), [("jpeg", "mjpeg"), ("png", "png"), ("webp", "webp")])
async def test_a_poster_shows_the_frame_at_its_time(transcode, clip, format, codec):
    run = await transcode(clip, outputs=[{"kind": "poster", "format": format, "at": 3.5}])
    assert stream(run.file(), "video")["codec_name"] == codec
    assert (frame_numbers(run.file()), run.output()["contentType"]) == ([87], f"image/{format}")


async def test_a_poster_has_the_videos_colours(transcode, tmp_path):
    tagged = f"-vf scale=out_color_matrix=bt709,setparams=colorspace=bt709 {H264} -colorspace bt709"
    run_ffmpeg("-f lavfi -i color=0x20C040:d=0.1,format=rgb24", tagged, tmp_path / "in.mp4")
    formats = ("jpeg", "png", "webp")
    wishes = [{"kind": "poster", "name": name, "format": name, "at": 0} for name in formats]
    run = await transcode(tmp_path / "in.mp4", outputs=wishes)
    for name in formats:
        assert colours(run.file(name), 1)[0] == pytest.approx((0x20, 0xC0, 0x40), abs=5)


@pytest.mark.parametrize("lit", [(1.8, 2.4), (3.6, 3.8)])
async def test_a_poster_without_a_time_is_not_black(transcode, tmp_path, lit):
    dark = f"-vf drawbox=c=black:t=fill:enable='not(between(t,{lit[0]},{lit[1]}))'"
    run = await transcode(
        make_clip(tmp_path / "in.mp4", 4, options=dark), outputs=[{"kind": "poster"}]
    )
    assert lit[0] <= run.output()["at"] <= lit[1]
    assert sum(colours(run.file(), 1)[0]) > 150


@pytest.mark.parametrize("chunk_seconds", [0, 1], ids=["whole", "in chunks"])
async def test_each_storyboard_cue_points_at_its_frame(driver, tmp_path, clip, chunk_seconds):
    wish = {"kind": "sprites", "interval": 1.2, "columns": 2, "rows": 2, "width": 128}
    run = await driver(chunk_seconds=chunk_seconds).run(clip, outputs=[wish])
    cues = list(webvtt.read(run.file().read_text()))
    assert [cue.start for cue in cues] == [0, 1.2, 2.4, 3.6, 4.8]
    assert run.output()["sheets"] == ["sprites/sheet-1.jpg", "sprites/sheet-2.jpg"]
    for cue in cues:
        name, _, place = cue.text.partition("#xywh=")
        crop = "-vf crop={2}:{3}:{0}:{1}".format(*place.split(","))
        run_ffmpeg("-i", run.file().with_name(name), crop, tmp_path / "one.png")
        assert frame_numbers(tmp_path / "one.png") == [round(25 * cue.start)]


@pytest.mark.oldest_ffmpeg
async def test_a_preview_is_a_short_silent_loop(transcode, clip):
    formats = ("mp4", "gif", "webp")
    wishes = [{"kind": "preview", "name": f, "format": f, "at": 2, "seconds": 0.8} for f in formats]
    run = await transcode(clip, outputs=wishes)
    assert frame_numbers(run.file("mp4")) == list(range(50, 70))
    assert stream(run.file("mp4"), "audio") is None
    assert frame_numbers(run.file("gif")) == list(range(50, 70, 2))
    assert b"NETSCAPE2.0" in run.file("gif").read_bytes()
    assert run.file("webp").read_bytes().count(b"ANMF") == 10


async def test_no_subtitles_is_no_error_and_pictures_are_a_warning(transcode, tmp_path, clip):
    assert (await transcode(clip, outputs=[{"kind": "subtitles"}])).result["outputs"] == []
    (tmp_path / "cues.srt").write_text("1\n00:00:00,500 --> 00:00:01,500\nHello\n")
    run_ffmpeg("-i", clip, "-i", tmp_path / "cues.srt", "-c copy", tmp_path / "in.mkv")
    data = (tmp_path / "in.mkv").read_bytes().replace(b"S_TEXT/UTF8", b"S_HDMV/PGS\0")
    (tmp_path / "in.mkv").write_bytes(data)
    run = await transcode(tmp_path / "in.mkv", outputs=[{"kind": "subtitles"}])
    assert run.result["outputs"] == []
    assert "hdmv_pgs_subtitle is not a text format" in run.result["warnings"][0]


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts", "in.avi"])
async def test_a_trim_is_exact_to_the_frame_and_in_sync(transcode, tmp_path, name):
    options = "-c:v mpeg4 -q:v 2 -c:a pcm_s16le" if name == "in.avi" else f"{H264} -g 40"
    clip = numbered(tmp_path / name, 20, options=options)
    run = await transcode(clip, trim={"start": 13.24, "end": 17})
    assert frame_numbers(run.file()) == list(range(331, 425))
    assert beeps(run.file()) == pytest.approx([0.76, 2.76], abs=0.005)


@pytest.mark.parametrize(
    ("sound", "target"),
    [
        ("volume=0.05", -16),
        ("volume=4", -23),
        ("volume='if(lt(mod(t,1),0.03),4,0.3)':eval=frame", -12),
    ],
    ids=["quiet", "loud", "peaky"],
)
async def test_loudness_is_within_one_unit_in_every_output(transcode, tmp_path, sound, target):
    clip = make_clip(tmp_path / "in.mkv", 5, "64x64", options=f"-af {sound} -c:a pcm_s16le")
    run = await transcode(clip, loudness=target, outputs=[{"kind": "video"}, {"kind": "hls"}])
    assert [loudness(run.file(name)) for name in ("video", "hls")] == pytest.approx(
        [target] * 2, abs=1
    )


async def test_silence_is_not_turned_up(transcode, tmp_path):
    run = await transcode(make_clip(tmp_path / "in.mkv", options="-af volume=0"), loudness=-16)
    assert run.result["warnings"] == ("The sound is silent, so its loudness was left as it is.",)


@pytest.mark.parametrize(
    ("options", "payload", "code"),
    [
        ("", {"trim": {"start": 3}}, "trim_out_of_range"),
        ("", {"trim": {"end": 9}}, "trim_out_of_range"),
        ("", {"outputs": [{"kind": "poster", "at": 3}]}, "time_out_of_range"),
        ("", {"outputs": [{"kind": "video", "maxBytes": 3000}]}, "max_bytes_too_small"),
        ("-vn", {"outputs": [{"kind": "poster"}]}, "no_video"),
        ("-an", {"preset": "audio"}, "no_audio"),
        ("-s 32x32", {"outputs": [{"kind": "video", "codec": "av1"}]}, "picture_too_small"),
    ],
)
async def test_what_only_the_probe_reveals_has_its_own_code(
    transcode, tmp_path, options, payload, code
):
    with pytest.raises(JobFailed) as caught:
        await transcode(make_clip(tmp_path / "in.mp4", options=options), **payload)
    assert caught.value.code == code


@pytest.mark.parametrize("codec", ["h264", "av1"])
async def test_a_generous_ceiling_does_no_harm(transcode, clip, codec):
    wish = {"kind": "video", "codec": codec, "maxBytes": 2 * 10**12, "maxBitrate": 500_000_000}
    run = await transcode(clip, outputs=[wish], trim={"end": 0.4})
    assert frame_numbers(run.file()) == list(range(10))
