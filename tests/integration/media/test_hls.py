"""The ladder and its playlists."""

import pytest

from tests.support import hls
from tests.support.clips import count_frames, make_clip, run_ffmpeg
from tests.support.signals import frame_numbers, numbered, sync_errors, worst_click
from transcoder.media.text import webvtt

CUES = "1\n00:00:00,500 --> 00:00:01,500\nHello <i>there</i>\n\n"
CUES += "2\n00:00:02,000 --> 00:00:03,000\nÇa va\n"


def ladder(**options):
    return [{"kind": "hls", **options}]


@pytest.mark.parametrize("chunk_seconds", [0, 2], ids=["whole", "in chunks"])
@pytest.mark.oldest_ffmpeg
async def test_the_playlists_keep_to_the_rfc(driver, tmp_path, chunk_seconds):
    clip = make_clip(tmp_path / "in.mkv", 5.2, "480x270", "30000/1001")
    run = await driver(chunk_seconds=chunk_seconds).run(
        clip, outputs=ladder(resolutions=[72, 144, 270, 720], segmentSeconds=1)
    )
    rungs = hls.assert_conforms(run.file())
    assert [rung.track["height"] for rung in rungs] == [72, 144, 270]
    assert rungs[0].average < rungs[1].average < rungs[2].average
    assert run.tasks.count("chunk") == (4 if chunk_seconds else 1)
    assert run.output()["path"] == "hls/master.m3u8"
    assert run.types["hls/master.m3u8"] == "application/vnd.apple.mpegurl"
    assert run.types["hls/480x270/00001.m4s"] == "video/mp4"


async def test_a_small_silent_source_gets_one_rung_and_claims_no_sound(transcode, tmp_path):
    run = await transcode(
        make_clip(tmp_path / "in.mp4", 1, "200x120", audio=False), preset="stream"
    )
    (rung,) = hls.assert_conforms(run.file())
    assert (rung.track["width"], rung.track["height"]) == (200, 120)
    assert "AUDIO" not in run.file().read_text()
    assert [output["kind"] for output in run.result["outputs"]] == ["hls", "poster", "sprites"]


async def test_a_preset_leaves_out_what_sound_alone_cannot_give(transcode, tmp_path):
    run = await transcode(make_clip(tmp_path / "in.flac", 13, options="-vn"), preset="stream")
    (only,) = hls.assert_conforms(run.file())
    assert only.track["codec_name"] == "aac"
    assert [output["kind"] for output in run.result["outputs"]] == ["hls"]
    assert len(run.result["warnings"]) == 2


@pytest.mark.parametrize(("codec", "name"), [("hevc", "hvc1.1.6.L"), ("av1", "av01.0.00M.08")])
async def test_a_ladder_can_use_a_modern_codec(driver, tmp_path, codec, name):
    clip = numbered(tmp_path / "in.mp4", 3)
    run = await driver(chunk_seconds=1).run(clip, outputs=ladder(codec=codec, segmentSeconds=1))
    hls.assert_conforms(run.file())
    assert hls.variants(run.file().read_text())[0]["CODECS"].startswith(name)
    assert (frame_numbers(run.file()), run.plans) == (list(range(75)), 1)


async def test_languages_and_subtitles_become_renditions(transcode, tmp_path):
    (tmp_path / "cues.srt").write_text(CUES, encoding="utf-8")
    run_ffmpeg(
        "-i", make_clip(tmp_path / "plain.mkv", 4), "-i", tmp_path / "cues.srt",
        "-map 0:v -map 0:a -map 0:a -map 0:a -map 1 -map 1 -c copy -c:s:1 ass",
        "-metadata:s:a:0 language=eng -metadata:s:a:1 language=fre -metadata:s:a:2 language=eng",
        '-metadata:s:s:0 language=ger -metadata:s:s:1 language=jpn -metadata:s:s:1 title=A",B',
        tmp_path / "in.mkv",
    )  # fmt: skip
    run = await transcode(tmp_path / "in.mkv", preset="stream", trim={"start": 1})
    hls.assert_conforms(run.file())
    master = run.file().read_text()
    sounds = [(each["LANGUAGE"], each["DEFAULT"]) for each in hls.renditions(master, "AUDIO")]
    assert sounds == [("en", "YES"), ("fr", "NO")]
    listed = hls.renditions(master, "SUBTITLES")
    assert [each["NAME"] for each in hls.renditions(master, "AUDIO")] == ["English", "Français"]
    names = [(each["LANGUAGE"], each["NAME"]) for each in listed]
    assert names == [("de", "Deutsch"), ("ja", "A ,B")]
    for each, name in zip(listed, ("subtitles.1", "subtitles.2"), strict=True):
        ((path, _),) = hls.segments((run.file().parent / each["URI"]).read_text())
        assert (run.file().parent / path).resolve() == run.file(name)
        cues = list(webvtt.read(run.file(name).read_text(encoding="utf-8")))
        assert [cue.text for cue in cues] == ["Hello <i>there</i>", "Ça va"]
        # Some muxers start the picture a few milliseconds in, and cues are timed from it.
        times = [time for cue in cues for time in (cue.start, cue.end)]
        assert times == pytest.approx([0, 0.5, 1, 2], abs=0.01)


async def test_the_playlists_are_whole_before_any_video_is_encoded(driver, tmp_path):
    clip = numbered(tmp_path / "in.mp4", 12)
    run = await driver(chunk_seconds=3).run(clip, outputs=ladder(segmentSeconds=1))
    assert run.tasks[:3] == ["start", "audio", "init"]
    assert [bool(files) for files in run.early_playlists[:2]] == [False, True]
    first = run.early_playlists[1]
    for path in ("hls/128x72/index.m3u8", "hls/audio-1/index.m3u8"):
        assert first[path] == (run.folder / path).read_text()
    (variant,) = hls.variants(first["hls/master.m3u8"])
    assert int(variant["BANDWIDTH"]) == 100_000 + 70_400  # The two caps.
    assert variant["CODECS"] == hls.variants(run.file().read_text())[0]["CODECS"]
    assert count_frames(run.file()) == 300
    assert sync_errors(run.file(), 25) == pytest.approx([0] * 5, abs=0.005)


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
@pytest.mark.oldest_ffmpeg
async def test_chunks_encode_only_what_viewers_have_not_had(driver, tmp_path, codec):
    clip = numbered(tmp_path / "in.mp4", 9.6, size="256x144", tone=True)
    encoder = driver(chunk_seconds=4)
    # Of the chunks 0, 1, 2-3, 4-6, 7-8 and 9: one whole, one's start, one's middle, and the last.
    encoder.requests = [("256x144", n) for n in (5, 1, 9, 2)] + [("128x72", 1), ("128x72", 6)]
    encoder.requests += [("audio-1", n) for n in (9, 4, 6)]
    rungs = ladder(codec=codec, resolutions=[72, 144], segmentSeconds=1)
    run = await encoder.run(clip, outputs=rungs)  # It fails if a segment is made twice.
    assert (run.tasks.count("segment"), run.plans) == (9, 1)
    hls.assert_conforms(run.file())
    for rung in run.output()["renditions"]:
        assert frame_numbers(hls.joined(run.folder / rung["path"])) == list(range(240))
    assert worst_click(hls.joined(run.folder / "hls/audio-1/index.m3u8")) < 0.05


async def test_a_starved_source_is_not_starved_further(transcode, tmp_path):
    clip = make_clip(tmp_path / "in.mp4", 3, audio=False, options="-c:v libx264 -b:v 40k")
    run = await transcode(clip, outputs=ladder())
    assert run.output()["totalBytes"] > 1.3 * clip.stat().st_size
