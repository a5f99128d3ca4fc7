"""A subtitle file that comes with a job."""

import pytest

from tests.support import hls, sei
from tests.support.clips import make_clip, run_ffmpeg
from transcoder.media.text import webvtt
from transcoder.plugin import JobFailed, Refused

SRT = "1\n00:00:00,500 --> 00:00:01,000\nDéjà\n\n2\n00:00:02,000 --> 00:00:03,000\nÇa va\n"
HLS = {"kind": "hls", "resolutions": [64]}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A transport stream, whose timestamps do not start at 0."""
    path = tmp_path_factory.mktemp("subtitle_files") / "in.ts"
    return make_clip(path, 4, "96x54", audio=False, options="-c:v mpeg2video")


@pytest.fixture
def subtitles(tmp_path):
    def subtitles(text=SRT, **fields):
        (path := tmp_path / f"{len([*tmp_path.iterdir()])}.txt").write_text(text, "cp1252")
        return {"kind": "subtitles", "input": path, **fields}

    return subtitles


def cues(path):
    return [(cue.start, cue.end, cue.text) for cue in webvtt.read(path.read_text("utf-8"))]


async def test_files_join_the_stream_and_follow_a_trim(transcode, clip, subtitles):
    outputs = [
        HLS,
        subtitles(language="FRE"),
        subtitles(language="fr", label=' Pour "tous"\n', timing="output", name="own"),
        subtitles(language="de", forced=True),
        {"kind": "subtitles"},
    ]
    run = await transcode(clip, outputs=outputs, trim={"start": 1.6})

    assert cues(run.file("subtitles")) == [(0.4, 1.4, "Ça va")]
    assert cues(run.file("own")) == [(0.5, 1, "Déjà"), (2, 2.4, "Ça va")]
    assert (run.output("subtitles")["encoding"], run.result["warnings"]) == ("windows-1252", ())
    listed = hls.renditions(master := run.file("hls").read_text("utf-8"), "SUBTITLES")
    assert [(each["LANGUAGE"], each["NAME"], each["FORCED"]) for each in listed] == [
        ("fr", "Français", "NO"),
        ("fr", "Pour tous", "NO"),
        ("de", "Deutsch (forced)", "YES"),
    ]
    assert run.output("hls")["bytes"] == len(master.encode())
    first = next(each for each in run.early_playlists if each)
    assert hls.renditions(first["hls/master.m3u8"], "SUBTITLES") == listed


async def test_a_file_follows_clips(transcode, clip, subtitles):
    run = await transcode(clip, outputs=[subtitles()], clips=[{"start": 2.4}, {"end": 0.8}])
    assert cues(run.file()) == [(0, 0.6, "Ça va"), (2.1, 2.4, "Déjà")]


async def test_closed_captions_with_no_text_leave_the_stream(transcode, tmp_path):
    run_ffmpeg("-f lavfi -i testsrc2=s=96x54:r=30:d=1 -bf 0", raw := tmp_path / "raw.h264")
    clip = sei.with_messages(raw, tmp_path / "in.mp4", sei.captions((3, 20, " ")), 30)
    run = await transcode(clip, outputs=[HLS, {"kind": "subtitles"}])

    first = next(each for each in run.early_playlists if each)
    (listed,) = hls.renditions(first["hls/master.m3u8"], "SUBTITLES")
    ((name, _),) = hls.segments((run.folder / "hls" / listed["URI"]).read_text())
    assert (run.folder / "hls" / name).read_text() == "WEBVTT\n"
    assert "SUBTITLES" not in run.file("hls").read_text()
    assert [entry["kind"] for entry in run.result["outputs"]] == ["hls"]


async def test_cues_past_the_end_are_counted_in_a_warning(transcode, clip, subtitles):
    run = await transcode(
        clip, outputs=[subtitles(SRT.replace(":00:0", ":01:0").replace(":01:0", ":00:0", 2))]
    )
    assert cues(run.file()) == [(0.5, 1, "Déjà")]
    assert run.result["warnings"][0].startswith("1 of the 2 cues of subtitles were left out")


@pytest.mark.parametrize(
    ("text", "settings", "reason"),
    [
        (SRT.replace("03,000", "O3,000"), {}, "line 6 is not a timing"),
        (SRT, {"max_subtitle_bytes": 10}, "it is over 10 bytes"),
    ],
)
async def test_a_bad_file_fails_before_any_encoding(
    driver, clip, subtitles, text, settings, reason
):
    failing = driver(**settings)
    with pytest.raises(JobFailed, match=reason) as failure:
        await failing.run(clip, outputs=[HLS, subtitles(text)])
    assert (failure.value.code, failing.last.tasks) == ("invalid_subtitles", ["start"])


async def test_a_file_timed_for_another_video_is_refused(transcode, clip, subtitles):
    with pytest.raises(JobFailed, match=r"The first is at 10:00:00\.500"):
        await transcode(clip, outputs=[subtitles(SRT.replace("00:00:0", "10:00:0"))])


@pytest.mark.parametrize(
    ("outputs", "fault"),
    [
        ([{"kind": "subtitles", "language": "fr"}], "needs `input`"),
        ([{"kind": "subtitles"}] * 2, "a second subtitles output"),
        ([{"kind": "subtitles", "input": {"part": "a"}, "language": "xx"}], "must be a tag"),
        ([{"kind": "subtitles", "input": {"part": "a"}, "encoding": "zip"}], "a text encoding"),
        ([{"kind": "transcript", "language": "zu"}], "Whisper does not know"),
        ([{"kind": "transcript", "vocabulary": ["name"] * 200}], "over 1000 characters"),
    ],
)
def test_fields_that_cannot_work_are_refused_at_submit(driver, outputs, fault):
    with pytest.raises(Refused, match=fault):
        driver().accept({"outputs": outputs})
