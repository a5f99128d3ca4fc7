from pathlib import Path

from transcoder.cli.local_inputs import subtitle_outputs, subtitles_beside, with_local_paths


def test_subtitle_files_beside_a_video_are_found_by_its_name(tmp_path):
    own = ["My.Talk.EN.sdh.SRT", "my.talk.fr.srt", "my.talk.pt_BR.forced.ass", "my.talk.vtt"]
    others = ["my.talk.fr.vtt", "my.talk.part2.srt", "my.talk.part2.fr.srt", "my.talks.srt"]
    for name in (*own, *others):
        (tmp_path / name).write_text("cues")
    (tmp_path / "my.talk.de.srt").touch()

    found = subtitles_beside(video := tmp_path / "my.talk.mov")
    outputs = subtitle_outputs(found, video=video)

    assert [path.name for path in found] == own
    assert [(o["name"], o["language"], o.get("forced")) for o in outputs] == [
        ("subtitles-en-sdh", "en", False),
        ("subtitles-fr", "fr", None),
        ("subtitles-pt-BR-forced", "pt-BR", True),
        ("subtitles-und", None, None),
    ]


def test_a_word_of_the_videos_own_name_is_no_language():
    (output,) = subtitle_outputs([Path("my.cat.srt")], video=Path("my.cat.mov"))

    assert output["language"] is None


def test_only_an_inputs_path_is_a_local_file():
    payload = {"clips": [{"input": {"path": "a.mov"}}, {"input": {"url": "u"}}], "path": "b"}

    assert with_local_paths(payload) == payload | {
        "clips": [{"input": Path("a.mov")}, {"input": {"url": "u"}}]
    }
