"""`clips` and `audioTracks`."""

from itertools import pairwise

import pytest
from PIL import Image

from tests.support import hls
from tests.support.clips import make_clip, probe, run_ffmpeg, stream
from tests.support.signals import H264, beeps, colours, frame_numbers, loudness, numbered, samples
from transcoder.domain.errors import JobFailed, Refused
from transcoder.media.text import webvtt

ORANGE = (200, 120, 40)
PQ = "-color_primaries bt2020 -color_trc smpte2084 -colorspace bt2020nc"


def flat(path, size="128x72", filters="null", options=H264, seconds=1):
    source = f"color=0xC87828:s={size}:d={seconds},format=rgb24"
    run_ffmpeg(f"-f lavfi -i {source} -vf {filters}", options, path)
    return path


def near(colour, tolerance=6):
    return pytest.approx(colour, abs=tolerance)


@pytest.mark.oldest_ffmpeg
async def test_clips_of_other_shapes_and_colours_are_corrected_and_fitted(transcode, tmp_path):
    bt709 = "scale=out_color_matrix=bt709:out_range=pc,setparams=colorspace=bt709:range=pc"
    square = flat(tmp_path / "square.mkv", "200x200", bt709, "-c:v ffv1 -pix_fmt yuv444p")
    card, exif = Image.new("RGBA", (400, 100), (*ORANGE, 255)), Image.Exif()
    card.paste((255, 255, 255, 0), (0, 0, 200, 100))
    exif[0x0112] = 6  # Turned clockwise, its transparent half is at the top.
    card.save(tmp_path / "card.png", exif=exif)
    clips = [{"input": tmp_path / "card.png", "seconds": 0.6}, {"input": square}, {}]
    run = await transcode(flat(tmp_path / "in.mp4"), clips=clips)
    assert (run.output()["video"]["width"], run.output()["video"]["frames"]) == (128, 65)
    assert colours(run.file(), 7, 2, at=0.5)[3::7] == [near((0, 0, 0)), near(ORANGE)]
    assert colours(run.file(), 7, at=1)[::3] == [near((0, 0, 0)), near(ORANGE), near((0, 0, 0))]
    assert colours(run.file(), 7, at=2)[::3] == [near(ORANGE)] * 3
    converted = "`clips[1].input`: Converted yuv444p to 8-bit 4:2:0."
    assert converted in run.result["corrections"]
    assert [clip["at"] for clip in run.result["clips"]] == [0, 0.6, 1.6]


async def test_hdr_and_sdr_clips_share_a_timeline(transcode, tmp_path):
    tags = "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
    grey = "format=yuv420p10le,lutyuv=y=573:u=512:v=512"  # 203 nits, the white of SDR.
    hdr = flat(tmp_path / "hdr.mkv", filters=f"{grey},{tags}", options=f"-c:v ffv1 {PQ}")
    white = flat(tmp_path / "white.mp4", filters="lutrgb=r=255:g=255:b=255")
    outputs = [{"kind": "video", "codec": "hevc", "keepHdr": True}]
    kept = await transcode(hdr, clips=[{}, {"input": white}], outputs=outputs)
    assert colours(kept.file(), 1, at=1.5) == [near(colours(kept.file(), 1)[0], 2)]
    alone, within = await transcode(hdr), await transcode(white, clips=[{}, {"input": hdr}])
    assert colours(within.file(), 1, at=1.5) == [near(colours(alone.file(), 1)[0], 2)]


@pytest.mark.oldest_ffmpeg
async def test_more_clips_than_can_be_open_at_once_reach_every_output(transcode, tmp_path):
    starts = [(37 * n) % 120 for n in range(20)]
    clips = [{"start": frame / 25, "end": (frame + 3) / 25} for frame in starts]
    outputs = [
        {"kind": "video"},
        {"kind": "video", "name": "slow", "maxFrameRate": 13},
        {"kind": "sprites", "interval": 2.2, "width": 64},
        {"kind": "poster", "at": 1, "format": "png"},
        {"kind": "preview", "format": "mp4", "at": 0.4, "seconds": 1},
    ]
    run = await transcode(numbered(tmp_path / "in.mp4", audio=None), clips=clips, outputs=outputs)
    wanted = [frame + n for frame in starts for n in range(3)]
    assert frame_numbers(run.file("video")) == wanted
    assert frame_numbers(run.file("slow")) == wanted[::2]
    assert frame_numbers(run.file("poster")) == [wanted[25]]
    assert frame_numbers(run.file("preview")) == wanted[10:35]
    assert run.output("sprites")["thumbnails"] == 2


async def test_a_trim_may_remove_only_the_first_frame(transcode, tmp_path):
    run = await transcode(numbered(tmp_path / "in.mp4", 1, audio=None), trim={"start": 0.04})
    assert frame_numbers(run.file()) == list(range(1, 25))


async def test_joins_do_not_click_and_adjacent_clips_do_not_dip(transcode, tmp_path):
    clip = numbered(tmp_path / "in.mkv", tone=True, options=f"{H264} -c:a flac")
    clips = [{"end": 1}, {"start": 1, "end": 1.4}, {"start": 2.6, "end": 3}, {"start": 0.16}]
    run = await transcode(clip, clips=clips, outputs=[{"kind": "audio", "codec": "wav"}])
    wave = samples(run.file(), 48_000)
    assert max(abs(a - b) for a, b in pairwise(wave)) < 0.135 * max(wave)
    assert wave[:60_000] == samples(clip, 48_000)[:60_000]


async def test_loudness_and_chapters_follow_the_timeline(transcode, tmp_path):
    listing = tmp_path / "chapters.txt"
    marks = (f"[CHAPTER]\nTIMEBASE=1/1\nSTART={n}\nEND={n + 3}\ntitle=At {n}" for n in (0, 3, 6))
    listing.write_text("\n".join((";FFMETADATA1", *marks)))
    plain = numbered(tmp_path / "plain.mkv", 9, tone=True, audio="volume=0.1:enable='gt(t,3)'")
    run_ffmpeg("-i", plain, "-f ffmetadata -i", listing, "-c copy", tmp_path / "in.mkv")
    clips = [{"start": 7}, {"start": 3.2, "end": 4.2}, {"start": 5, "end": 6.6}]
    outputs = [{"kind": "video"}, {"kind": "chapters"}]
    run = await transcode(tmp_path / "in.mkv", clips=clips, outputs=outputs, loudness=-18)
    found = [(cue.start, cue.text) for cue in webvtt.read(run.file("chapters").read_text())]
    assert found == [(near(0, 0.05), "At 6"), (near(2, 0.05), "At 3"), (near(4, 0.05), "At 6")]
    assert len(probe(run.file("video"), "-show_chapters")["chapters"]) == 3
    assert loudness(run.file("video")) == pytest.approx(-18, abs=1)


async def test_each_inputs_subtitles_follow_its_clips(transcode, tmp_path):
    def with_cues(name, *languages):
        plain, path, inputs = make_clip(tmp_path / f"{name}.mp4", 3), tmp_path / f"{name}.mkv", []
        options = "-c copy -map 0"
        for at, language in enumerate(languages):
            inputs += ["-i", tmp_path / f"{name}-{language}.srt"]
            inputs[-1].write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{name} {language}\n")
            options += f" -map {at + 1} -metadata:s:s:{at} language={language}"
        run_ffmpeg("-i", plain, *inputs, options, path)
        return path

    clips = [{"input": with_cues("intro", "fre", "eng"), "end": 1.6}, {"start": 1.4, "end": 2.4}]
    run = await transcode(with_cues("talk", "eng"), clips=clips, outputs=[{"kind": "subtitles"}])
    found = [
        [(cue.start, cue.end, cue.text) for cue in webvtt.read(run.file(name).read_text())]
        for name in ("subtitles.1", "subtitles.2")
    ]
    intro, talk = (near(1, 0.03), near(1.6, 0.001)), (near(1.6, 0.001), near(2.2, 0.03))
    assert found == [[(*intro, "intro eng"), (*talk, "talk eng")], [(*intro, "intro fre")]]


async def test_a_silent_video_takes_the_sound_of_a_presets_intro(driver, tmp_path):
    numbered(tmp_path / "intro.mp4", 3)
    presets = tmp_path / "presets.toml"
    clips = 'clips = [{input = {path = "intro.mp4"}}, {}]'
    presets.write_text(f'[branded]\n{clips}\noutputs = [{{kind = "video"}}]')
    clip = numbered(tmp_path / "in.mp4", audio=None)
    run = await driver(presets_file=str(presets)).run(clip, preset="branded", trim={"start": 4})
    assert frame_numbers(run.file()) == [*range(75), *range(100, 125)]
    assert beeps(run.file()) == pytest.approx([2], abs=0.01)


def test_an_outputs_time_counts_a_presets_intro(driver, tmp_path):
    Image.new("RGB", (16, 16)).save(tmp_path / "card.png")
    presets = tmp_path / "presets.toml"
    clips = 'clips = [{input = {path = "card.png"}, seconds = 3}, {}]'
    presets.write_text(f'[branded]\n{clips}\noutputs = [{{kind = "video"}}]')
    accept = driver(presets_file=str(presets)).accept
    payload = {"preset": "branded", "trim": {"end": 1}}
    assert accept(payload | {"extraOutputs": [{"kind": "poster", "at": 3.5}]}).outputs[1].at == 3.5
    with pytest.raises(Refused, match=r"extraOutputs\[0\].at` is past the end"):
        accept(payload | {"extraOutputs": [{"kind": "poster", "at": 4.5}]})


@pytest.fixture(scope="module")
def two_tracks(tmp_path_factory):
    """The first beeps at 2 and 4 s, and the second, in stereo, at 2.5 and 4.5 s."""
    folder = tmp_path_factory.mktemp("tracks")
    second = (
        "-map 0 -map 0:a -c:v copy -c:a flac -filter:a:1 asetpts=PTS+0.5/TB -ac:a:1 2 -ar:a:1 44100"
    )
    run_ffmpeg(
        "-i", numbered(folder / "one.mkv", options=f"{H264} -c:a flac"), second, folder / "in.mkv"
    )
    return folder / "in.mkv"


@pytest.mark.oldest_ffmpeg
@pytest.mark.parametrize(("tracks", "wanted"), [([2], [2.5, 4.5]), ([1, 2], [2, 2.5, 4, 4.5])])
async def test_audio_tracks_are_chosen_or_mixed(driver, two_tracks, tracks, wanted):
    outputs = [{"kind": "video"}, {"kind": "hls", "segmentSeconds": 2}]
    run = await driver(chunk_seconds=2).run(two_tracks, audioTracks=tracks, outputs=outputs)
    assert beeps(run.file()) == pytest.approx(wanted, abs=0.01)
    assert beeps(hls.joined(run.folder / "hls/audio-1/index.m3u8")) == near(wanted, 0.01)
    assert (stream(run.file(), "audio")["channels"], run.result["warnings"]) == (2, ())


@pytest.mark.parametrize(
    ("payload", "field"),
    [
        ({"clips": [{}], "trim": {"end": 1}}, "payload.trim"),
        ({"clips": [{}, {"start": 2, "end": 2}]}, "payload.clips[1].end"),
        ({"clips": [{"seconds": 2}]}, "payload.clips[0].seconds"),
        ({"clips": [{"input": {"part": "a"}, "seconds": 2, "end": 1}]}, "payload.clips[0].seconds"),
        ({"clips": [{}] * 201}, "payload.clips"),
        ({"audioTracks": [1, 2, 1]}, "payload.audioTracks[2]"),
        (
            {"clips": [{"end": 1}, {"end": 1}], "outputs": [{"kind": "poster", "at": 3}]},
            "payload.outputs[0].at",
        ),
    ],
)
def test_a_request_that_cannot_work_is_refused_by_field(driver, payload, field):
    with pytest.raises(Refused) as refusal:
        driver().accept(payload)
    assert refusal.value.reason.startswith(f"`{field}`")


async def test_what_only_the_inputs_show_fails_the_job_by_field(transcode, tmp_path):
    clip, image = make_clip(tmp_path / "in.mp4", 1), tmp_path / "card.png"
    Image.new("RGB", (16, 16)).save(image)
    for payload, code, words in [
        ({"clips": [{}, {"start": 5}]}, "trim_out_of_range", "`clips[1]` starts at 5 s"),
        ({"clips": [{}, {"input": image}]}, "unsupported_media", "needs `seconds`"),
        (
            {"clips": [{"input": clip, "seconds": 1}]},
            "unsupported_media",
            "`clips[0].input` is not",
        ),
        ({"clips": [{"input": image, "seconds": 1e6}]}, "input_too_large", "`clips` last"),
        ({"audioTracks": [2]}, "no_audio", "`audioTracks` names track 2"),
    ]:
        with pytest.raises(JobFailed) as failure:
            await transcode(clip, **payload)
        assert (failure.value.code, words in failure.value.reason) == (code, True)
