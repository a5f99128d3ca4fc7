import pytest

from tests.support.clips import make_clip, run_ffmpeg
from transcoder.plugin import JobFailed, Refused

LISTED = [
    {"start": 1.5, "title": "Q & A\n\n<b>00:00.000 --> 00:01.000"},
    {"start": 0, "title": "Café 終"},
    {"start": 2.25},
]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chapters")
    (folder / "chapters.txt").write_text(
        ";FFMETADATA1\n"
        "[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=15\ntitle=One\n"
        "[CHAPTER]\nTIMEBASE=1/10\nSTART=15\nEND=30\ntitle=Two\n"
    )
    plain = make_clip(folder / "plain.mp4", 3, "128x72", audio=False)
    run_ffmpeg(
        "-i", plain, "-i", folder / "chapters.txt", "-map_metadata 1 -c copy", folder / "in.mp4"
    )
    return folder / "in.mp4"


async def test_a_stream_gets_the_sources_chapters_after_a_trim(transcode, clip):
    run = await transcode(clip, preset="stream", trim={"start": 1})
    assert run.file("chapters").read_text() == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:00.500\nOne\n\n00:00:00.500 --> 00:00:02.000\nTwo\n"
    )
    assert (run.output("chapters")["cues"], run.result["warnings"]) == (2, ())


async def test_listed_chapters_are_sorted_and_their_titles_stay_text(transcode, clip):
    run = await transcode(clip, outputs=[{"kind": "chapters", "chapters": LISTED}])
    assert run.file("chapters").read_text(encoding="utf-8").split("\n\n") == [
        "WEBVTT",
        "00:00:00.000 --> 00:00:01.500\nCafé 終",
        "00:00:01.500 --> 00:00:02.250\nQ &amp; A &lt;b&gt;00:00.000 --&gt; 00:01.000",
        "00:00:02.250 --> 00:00:03.000\nChapter 3\n",
    ]


async def test_a_chapter_past_the_end_fails_the_job(transcode, clip):
    with pytest.raises(JobFailed) as failure:
        await transcode(clip, outputs=[{"kind": "chapters", "chapters": [{"start": 3}]}])
    assert failure.value.code == "time_out_of_range"


@pytest.mark.parametrize(("starts", "fault"), [((1, 1.0001), "same start"), ((0, 2), "past the")])
async def test_starts_that_cannot_work_are_refused_at_submit(transcode, clip, starts, fault):
    outputs = [{"kind": "chapters", "chapters": [{"start": start} for start in starts]}]
    with pytest.raises(Refused, match=fault):
        await transcode(clip, outputs=outputs, trim={"end": 2})
