import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from transcoder.cli.folders import placing
from transcoder.cli.folders.plan import Options, is_done, make_plan, record_for
from transcoder.cli.folders.scan import Scanner, Source, _result_names
from transcoder.cli.folders.stamps import Stamp, sha256
from transcoder.cli.folders.state import opened_state
from transcoder.cli.folders.watching import Settling

MP4 = b"\0\0\0\x20ftypisom\0\0\x02\0isomiso2avc1mp41"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def scan(root):
    return Scanner(root, root / "out", "transcode", True, lambda path: False, ()).scan()


def test_media_is_told_from_the_rest(tmp_path):
    media = {"A.MKV": b"x", "b.Mp3": b"x", "cam/00001.MTS": b"\0G@", "1. Welcome": MP4}
    others = {"app.ts": b"let a", "a.mp4.part": MP4, "README": b"Read me", "a.jpg": b"x"}
    hidden = {"._A.MKV": b"x", ".git/a.mov": b"x", "@eaDir/a.mov": b"x", "out/a.mp4": b"x"}
    write(tmp_path, media | others | hidden)
    frames = [Image.new("L", (4, 4), shade) for shade in (0, 255)]
    frames[0].save(tmp_path / "still.gif")
    frames[0].save(tmp_path / "moving.gif", save_all=True, append_images=frames[1:])
    os.mkfifo(tmp_path / "pipe.mov")

    tree = scan(tmp_path)

    assert {each.relative for each in tree.sources} == {*media, "moving.gif"}
    rest = {"still.gif", "pipe.mov", "._A.MKV", ".git", "@eaDir", "out"}
    assert (tree.passed_over.keys(), tree.unreadable) == ({*others, *rest}, {})


def test_links_are_followed_once_and_never_round_a_loop(tmp_path):
    root = tmp_path / "in"
    write(tmp_path, {"in/z/a.mov": b"x", "other/b.mov": b"x", "beside.mov": b"x"})
    links = {"alias": "z", "z/up": "..", "above": "..", "self.mov": "self.mov", "no.mov": "nothing"}
    for name, target in (links | {"more": "../other", "c.mov": "z/a.mov"}).items():
        (root / name).symlink_to(target)

    tree = scan(root)

    assert {each.relative for each in tree.sources} == {"z/a.mov", "more/b.mov", "c.mov"}
    assert (tree.passed_over.keys(), tree.unreadable) == (links.keys(), {})


def test_subtitles_go_with_the_video_whose_name_is_nearest(tmp_path):
    paired = {
        "talk.mov": ["TALK.pt-BR.forced.VTT", "talk.en.srt", "talk.srt"],
        "talk.fr.mov": ["talk.fr.srt"],
        "talk 2.mov": [],
    }
    unused = ["talk.vtt", "talk.draft.srt", "other.srt"]
    write(tmp_path, dict.fromkeys([*paired, *sum(paired.values(), unused)], b"x"))

    tree = scan(tmp_path)

    assert {each.relative: [p.name for p in each.subtitles] for each in tree.sources} == paired
    assert tree.passed_over.keys() == {*unused}


@given(st.sets(st.from_regex(r"[aAéÉ]{1,2}\.(mov|MOV|mp4)", fullmatch=True)))
def test_result_names_differ_in_more_than_letter_case(names):
    found = [name.casefold() for _, name in _result_names([Path(each) for each in sorted(names)])]

    assert len({*found}) == len(names)


def test_a_file_is_taken_once_it_has_stopped_growing_and_again_when_it_changes():
    def sized(size):
        return Source(Path("/a.mov"), "a.mov", "a", (), (Stamp(size, 0, 0),))

    settling = Settling(5)

    def taken_at(*looks):
        return [now for now, size in looks if settling.take([sized(size)], now)]

    assert taken_at((0, 1), (4, 1), (6, 2), (10, 2), (11, 2), (20, 2)) == [11]
    assert taken_at((21, 3), (30, 3)) == []  # The last version is still being converted.
    settling.release(sized(2))
    assert taken_at((31, 3), (40, 3)) == [31]
    settling.release(sized(3), again_at=100)
    assert taken_at((99, 3), (100, 3)) == [100]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("endings", [[".mp4", ".vtt"], ["/metadata.json", "/hls/a.m3u8", "/hls/1"]])
def test_a_kill_at_any_step_of_replacing_a_result_is_made_good(endings, tmp_path, monkeypatch):
    options = Options.of({"job_type": None, "payload": {}, "preset": None})

    def convert(root, content, steps=None):
        def dying(real):
            def step(*arguments, **keywords):
                if not next(left, False):
                    raise Killed
                return real(*arguments, **keywords)

            return step

        left = iter([True] * (1000 if steps is None else steps))
        write(root, {"in/a.mov": content})
        with opened_state(root / "out") as state, monkeypatch.context() as patch:
            plan = make_plan(scan(root / "in").sources[0], options, lambda path, _: sha256(path))
            record = record_for(plan, state)
            if not is_done(plan, record, state):
                write(state.staging, {f"result{ending}": content for ending in endings})
                for name in ("unlink", "rename", "replace", "rmdir"):
                    patch.setattr(Path, name, dying(getattr(Path, name)))
                patch.setattr(placing, "flush", dying(lambda path: None))
                staged = {ending: state.staging / f"result{ending}" for ending in endings}
                placing.place(plan, record, staged, state, lambda: None)

    def results(root):
        files = (each for each in root.glob("out/**/*") if ".transcoder" not in each.parts)
        return {str(p.relative_to(root / "out")): p.read_bytes() for p in files if p.is_file()}

    for steps in range(14):
        for last in (b"old", b"new"):
            root = tmp_path / f"{steps}-{last.decode()}"
            convert(root, b"old")
            with suppress(Killed):
                convert(root, b"new", steps)
            if "a/metadata.json" in (found := results(root)):
                assert (len(found), len({*found.values()})) == (len(endings), 1)
            convert(root, last)
            assert results(root) == {f"a{ending}": last for ending in endings}
