"""Chapters, captions and 3D tags are kept. A location inside the video is not."""

import struct

import pytest

from tests.support import sei
from tests.support.clips import make_clip, probe, run_ffmpeg, stream
from tests.support.signals import H264, beeps, colours, frame_numbers, numbered
from transcoder.media.mp4.boxes import box, boxes

pytestmark = pytest.mark.oldest_ffmpeg

TITLES = ("Q & A; 1=1 #2", "Café \\ 終")
SMALL = {"kind": "video", "name": "small", "resolution": 64}


@pytest.fixture(scope="module")
def chaptered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chapters")
    (folder / "chapters.txt").write_text(
        ";FFMETADATA1\nlocation=+48.85+002.35/\n"
        "[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=15\ntitle=Q & A\\; 1\\=1 \\#2\n"
        "[CHAPTER]\nTIMEBASE=1/10\nSTART=15\nEND=50\ntitle=Café \\\\ 終\n"
    )
    clip = numbered(folder / "plain.mp4")
    run_ffmpeg(
        "-i", clip, "-i", folder / "chapters.txt", "-map_metadata 1 -c copy", folder / "in.mp4"
    )
    return folder / "in.mp4"


def chapters_of(path):
    found = probe(path, "-show_chapters")["chapters"]
    return [(round(float(each["start_time"]), 1), each["tags"]["title"]) for each in found]


async def test_chapters_keep_their_titles_and_times(whole_or_cut, chaptered):
    outputs = [{"kind": "video"}, SMALL, {"kind": "video", "codec": "vp9", "resolution": 64}]
    outputs += [{"kind": "audio", "codec": codec} for codec in ("aac", "mp3", "opus", "flac")]
    run = await whole_or_cut(chaptered, outputs=outputs, speed="fast")
    assert run.output()["video"]["encoder"] == "copy"
    for output in run.result["outputs"]:
        path = run.file(output["name"])
        assert chapters_of(path) == list(zip((0, 1.5), TITLES, strict=True)), path
        assert beeps(path) == pytest.approx([2, 4], abs=0.01), path
        assert b"48.85" not in path.read_bytes()
    assert run.result["warnings"] == ()


async def test_chapters_follow_a_trim_and_their_loss_is_stated(transcode, chaptered):
    outputs = [{"kind": "video"}, {"kind": "audio", "codec": "wav"}]
    run = await transcode(chaptered, outputs=outputs, trim={"start": 1})
    assert chapters_of(run.file()) == list(zip((0, 0.5), TITLES, strict=True))
    assert run.result["warnings"] == (
        "The chapters were left out of audio, which cannot hold them.",
    )


def with_messages(tmp_path, name, message, rate=30):
    options = f"{H264} -bf 0 -threads 1"
    raw = numbered(tmp_path / "raw.h264", 150 / rate, rate, audio=None, options=options)
    return sei.with_messages(raw, tmp_path / name, message, rate)


CAPTIONS = sei.captions((33, 60, "HELLO THERE."), (93, 120, "1 < 2 & SO ON"))


@pytest.mark.parametrize("name", ["in.ts", "in.mp4"])
async def test_closed_captions_stay_in_the_video(whole_or_cut, tmp_path, name):
    clip = with_messages(tmp_path, name, CAPTIONS)
    run = await whole_or_cut(clip)
    assert "HELLO THERE." in sei.read_captions(run.file())
    assert "SO ON" in sei.read_captions(run.file())
    assert run.result["warnings"] == ()


@pytest.mark.parametrize("name", ["in.ts", "in.mp4"])
async def test_captions_that_start_after_the_probes_frames_are_kept(transcode, tmp_path, name):
    clip = with_messages(tmp_path, name, lambda n: CAPTIONS(n) if 20 < n < 65 and n % 25 else None)
    assert "THERE." in sei.read_captions((await transcode(clip)).file())


async def test_closed_captions_become_a_track_of_the_stream(transcode, tmp_path):
    run = await transcode(with_messages(tmp_path, "in.ts", CAPTIONS), preset="stream")
    assert run.file("subtitles.1").read_text() == (
        "WEBVTT\n\n00:00:01.100 --> 00:00:02.000\nHELLO THERE.\n\n"
        "00:00:03.100 --> 00:00:04.000\n1 &lt; 2 &amp; SO ON\n"
    )
    assert "TYPE=SUBTITLES" in run.file("hls").read_text()


async def test_captions_that_an_output_cannot_hold_are_stated(transcode, tmp_path):
    clip = with_messages(tmp_path, "in.ts", CAPTIONS)
    run = await transcode(clip, outputs=[{"kind": "video", "maxFrameRate": 15}])
    assert "closed captions were left out of video" in run.result["warnings"][0]


async def test_a_location_in_user_data_is_in_no_output(transcode, tmp_path):
    clip = with_messages(
        tmp_path, "in.mp4", lambda n: sei.user_data("12.3456N") if n == 70 else None
    )
    assert b"12.3456N" in clip.read_bytes()
    run = await transcode(clip, outputs=[{"kind": "video"}, SMALL, {"kind": "hls"}])
    assert run.output()["video"]["encoder"] == "copy"
    assert frame_numbers(run.file()) == list(range(150))
    assert not any(b"12.3456N" in path.read_bytes() for path in run.folder.rglob("*.*"))
    assert "Removed user data from the video stream." in run.result["corrections"]


def spatial_tags(path):
    wanted = ("type", "inverted", "projection", "yaw")
    found = stream(path, "video").get("side_data_list", ())
    return {key: data[key] for data in found for key in wanted if key in data}


def with_sample_entry_boxes(path, added):
    def rewrite(kind, body):
        if kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl"):
            return box(kind, *(rewrite(*inner) for inner in boxes(body)))
        return (
            box(kind, body[:8], box(b"avc1", body[16:], added))
            if kind == b"stsd"
            else box(kind, body)
        )

    path.write_bytes(b"".join(rewrite(*each) for each in boxes(path.read_bytes())))


async def test_360_degree_and_stereo_tags_are_kept(whole_or_cut, tmp_path):
    clip = make_clip(tmp_path / "in.mp4", 3, "256x128", audio=False, options=H264)
    pose = box(b"prhd", struct.pack(">4i", 0, 90 << 16, 0, 0))
    sphere = box(b"sv3d", box(b"svhd", bytes(5)), box(b"proj", pose, box(b"equi", bytes(20))))
    with_sample_entry_boxes(clip, box(b"st3d", bytes(4), b"\1") + sphere)
    wanted = {"type": "top and bottom", "inverted": 0, "projection": "equirectangular", "yaw": 90}
    assert spatial_tags(clip) == wanted
    webm = {"kind": "video", "name": "webm", "codec": "vp9", "resolution": 64}
    run = await whole_or_cut(
        clip, outputs=[{"kind": "video"}, SMALL, webm, {"kind": "hls"}], speed="fast"
    )
    assert run.output()["video"]["encoder"] == "copy"
    for path in (*map(run.file, ("video", "small", "webm")), run.folder / "hls/256x128/init.mp4"):
        assert spatial_tags(path) == wanted, path


@pytest.mark.parametrize(("mode", "is_swapped"), [("left_right", False), ("right_left", True)])
async def test_side_by_side_video_has_its_left_eye_first(transcode, tmp_path, mode, is_swapped):
    run_ffmpeg(
        f"-f lavfi -i color=white:s=128x72:d=0.4,pad=256:72 {H264}",
        f"-metadata:s:v stereo_mode={mode}",
        tmp_path / "in.mkv",
    )
    run = await transcode(tmp_path / "in.mkv")
    assert spatial_tags(run.file()) == {"type": "side by side", "inverted": 0}
    assert [min(half) > 128 for half in colours(run.file(), 2)] == [not is_swapped, is_swapped]


async def test_a_3d_layout_that_only_the_video_stream_states_is_kept(whole_or_cut, tmp_path):
    options = f"{H264} -x264-params frame-packing=4"
    clip = make_clip(tmp_path / "in.mp4", 3, "128x128", audio=False, options=options)
    run = await whole_or_cut(clip)
    assert spatial_tags(run.file()) == {"type": "top and bottom", "inverted": 0}


async def test_an_mp4s_cue_that_is_not_utf_8_is_kept(transcode, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,250 --> 00:00:01,000\nUn caf_ au lait\n")
    clip = tmp_path / "in.mp4"
    run_ffmpeg(
        *("-i", make_clip(tmp_path / "plain.mp4", 1, audio=False), "-i", tmp_path / "a.srt"),
        "-c:v copy -c:s mov_text -metadata:s:s:0 language=fra",
        clip,
    )
    clip.write_bytes(clip.read_bytes().replace(b"Un caf_", "Un café".encode("cp1252")))
    run = await transcode(clip, outputs=[{"kind": "subtitles"}])
    assert run.file("subtitles.1").read_text().endswith("\nUn café au lait\n")


async def test_subtitle_tracks_come_out_as_they_were_typed(transcode, tmp_path):
    typed = "I <3 “crème brûlée” & tea"
    (tmp_path / "a.srt").write_bytes(
        f"1\n00:00:00,250 --> 00:00:01,000\n{typed}\n".encode("cp1252")
    )
    (tmp_path / "b.srt").write_text("1\n00:00:00,250 --> 00:00:01,000\nONE\n")
    run_ffmpeg("-i", tmp_path / "b.srt", tmp_path / "b.ass")
    script = (tmp_path / "b.ass").read_text().replace("ONE", r"One\N\NTwo{\p1}m 0 0 l 9 9")
    (tmp_path / "b.ass").write_text(script)
    run_ffmpeg(
        *("-i", make_clip(tmp_path / "in.mp4", 1, audio=False)),
        *("-i", tmp_path / "a.srt", "-i", tmp_path / "b.ass"),
        "-map 0 -map 1 -map 2 -c copy -metadata:s:s:0 language=fra",
        tmp_path / "in.mkv",
    )
    run = await transcode(tmp_path / "in.mkv", outputs=[{"kind": "subtitles"}])
    timing = "WEBVTT\n\n00:00:00.250 --> 00:00:01.000\n"
    assert run.file("subtitles.1").read_text() == f"{timing}I &lt;3 “crème brûlée” &amp; tea\n"
    assert run.file("subtitles.2").read_text() == f"{timing}One\nTwo\n"
