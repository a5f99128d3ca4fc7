import json
import os
import pty
import shutil
import subprocess
from contextlib import suppress

import pytest
from PIL import Image, ImageDraw

from tests.support.clips import count_frames
from tests.support.service import COMMAND, free_port

ECHO = ("--type", "echo")
CUE = b"1\n00:00:00,100 --> 00:00:00,800\n%s\n"


def test_a_tree_is_converted_and_a_bad_file_stops_no_other(folders, small_clip):
    clip = small_clip.read_bytes()
    folders.write({
        "week 1/Talk.MOV": clip, "week 1/talk.pt-BR.forced.SRT": CUE % b"Ola",
        "week 1/._Talk.MOV": b"x", "notes.pdf": b"x", "broken.mp4": b"text", "empty.mp4": b"",
    })  # fmt: skip

    done = folders.run(expect=1)

    assert done.stdout.splitlines() == ["out/week 1/Talk.mp4", "out/week 1/Talk.pt-BR.forced.vtt"]
    assert count_frames(folders.out / "week 1/Talk.mp4") == count_frames(small_clip)
    assert b"Ola" in folders.results()["week 1/Talk.pt-BR.forced.vtt"]
    for said in (
        "Passed over (hidden): week 1/._Talk.MOV",
        "Passed over (not video or audio): notes.pdf",
        "unsupported_media",
        "Failed: broken.mp4, empty.mp4",
        "1 converted, 0 unchanged, 2 failed, 2 passed over.",
    ):
        assert said in done.stderr
    assert "\x1b" not in done.stderr

    again = json.loads(folders.run("--json", "--preset", "720p", expect=1).stdout)
    assert [each["status"] for each in again["files"]] == ["failed", "failed", "unchanged"]
    assert again["files"][0]["jobId"] in again["files"][0]["error"]
    assert {"path": "notes.pdf", "reason": "not video or audio"} in again["passedOver"]
    assert len(folders.jobs()) == 2


def test_other_options_upload_nothing_and_new_subtitles_encode_nothing(folders, small_clip):
    folders.write({"a.mov": small_clip.read_bytes(), "a.en.srt": CUE % b"Hello"})
    folders.run("--preset", "audio")
    uploaded = folders.proxy.uploaded

    assert folders.run("--preset", "stream").stdout == "out/a\n"
    assert folders.proxy.uploaded == uploaded
    assert count_frames(folders.out / "a/hls/master.m3u8") == count_frames(small_clip)

    (folders.source / "a.en.srt").unlink()
    folders.write({"a.fr.srt": CUE % b"Bonjour"})
    (folders.out / "a/mine.txt").write_text("mine")
    folders.run("--preset", "stream")

    results = folders.results()
    assert b'LANGUAGE="fr"' in results["a/hls/master.m3u8"]
    assert not any(b"Hello" in text for name, text in results.items() if name.startswith("a/"))
    assert {"a.m4a", "a.en.vtt", "a/mine.txt"} <= results.keys()
    assert sorted(bool(job["parentId"]) for job in folders.jobs()) == [False, False, True]
    assert folders.statuses("--preset", "stream") == {"a.mov": "unchanged"}


def test_a_broken_subtitle_file_fails_alone(folders, small_clip):
    late = b"1\n01:00:00,000 --> 01:00:01,000\nToo late\n"
    folders.write({
        "w/a.mov": small_clip.read_bytes(), "w/a.en.srt": CUE % b"Hello",
        "w/a.es.srt": b"<html>Not found</html>", "w/a.fr.srt": late, "w/a.de.srt": b"",
    })  # fmt: skip
    audio = ("--preset", "audio")

    done = folders.run(*audio, expect=1)

    assert folders.results().keys() == {"w/a.m4a", "w/a.en.vtt"}
    assert "Failed: w/a.es.srt, w/a.fr.srt" in done.stderr
    assert "Passed over (empty): w/a.de.srt" in done.stderr
    assert folders.proxy.uploaded == sum(each.stat().st_size for each in folders.source.glob("w/*"))
    again = folders.statuses(*audio, expect=1, url=f"127.0.0.1:{free_port()}")
    assert again == {"w/a.mov": "unchanged", "w/a.es.srt": "failed", "w/a.fr.srt": "failed"}

    watching = folders.start(*audio, "--watch", "--settle-seconds", "0.2")
    watching.wait_for_log("Error: w/a.fr.srt")
    (folders.source / "w/a.fr.srt").unlink()
    folders.write({".part": CUE % b"Hola"})
    (folders.source / ".part").rename(folders.source / "w/a.es.srt")
    watching.wait_for_log("out/w/a.es.vtt")

    assert watching.stop() == 0
    first_jobs = [job["status"] for job in folders.jobs() if not job["parentId"]]
    assert first_jobs == ["COMPLETED", "FAILED"]


def test_burnt_subtitles_are_part_of_the_video(folders, small_clip):
    clip, burning = small_clip.read_bytes(), ("--payload", '{"burnSubtitles": "subtitles-en"}')
    folders.write({"a.mov": clip, "b.mov": clip, "b.en.srt": CUE % b"Helo"})
    assert folders.statuses(*burning, expect=1) == {"a.mov": "failed", "b.mov": "converted"}
    before = folders.results()["b.mp4"]
    folders.write({"b.en.srt": CUE % b"Hello, all"})

    folders.run(*burning, expect=1)

    assert folders.results()["b.mp4"] != before
    assert [job["parentId"] for job in folders.jobs()] == [None, None]


def test_ocr_takes_documents_and_gives_a_folder_for_each(folders):
    page = Image.new("L", (400, 100), 255)
    ImageDraw.Draw(page).text((20, 20), "Invoice", font_size=48)
    page.save(folders.source / "scan.PNG")
    folders.write({"talk.mov": b"x"})

    assert folders.statuses("--type", "ocr") == {"scan.PNG": "converted"}
    assert b"Invoice" in folders.results()["scan/result.md"]


def test_only_a_file_whose_bytes_changed_is_converted_again(folders):
    folders.write({"a.txt": b"one", "b.txt": b"two"})
    folders.run(*ECHO)
    before = (folders.source / "a.txt").stat()
    folders.write({"a.txt": b"uno"})
    os.utime(folders.source / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(folders.source / "b.txt", (0, 0))
    os.utime(folders.out / "a.bin", (0, 0))

    assert folders.statuses(*ECHO) == {"a.txt": "converted", "b.txt": "unchanged"}
    assert folders.results() == {"a.bin": b"uno", "b.bin": b"two"}


def test_a_missing_result_is_saved_again_and_converted_only_if_its_job_is_gone(folders):
    folders.write({"kept.txt": b"one", "gone.txt": b"two"})
    folders.run(*ECHO)
    jobs = {job["filename"]: job["id"] for job in folders.jobs()}
    folders.service.call("DELETE", f"/api/jobs/{jobs['gone.txt']}")
    assert {*folders.statuses(*ECHO, url=f"127.0.0.1:{free_port()}").values()} == {"unchanged"}
    for result in folders.out.glob("*.bin"):
        result.unlink()

    folders.run(*ECHO)

    assert folders.results() == {"kept.bin": b"one", "gone.bin": b"two"}
    now = {job["filename"]: job["id"] for job in folders.jobs()}
    assert (now["kept.txt"] == jobs["kept.txt"], now["gone.txt"] == jobs["gone.txt"]) == (1, 0)


def test_every_source_gets_a_name_and_no_file_of_another_is_overwritten(folders):
    odd, long = os.fsdecode(b"caf\xe9\n\x1b[31m -"), "é" * 126
    names = [
        "a.mov",
        "a.mp4",
        "B.mov",
        "b.mov",
        "taken.mov",
        "edited.mov",
        f"{odd}.mov",
        f"{long}.m",
    ]
    folders.write({name: os.fsencode(name) for name in names})
    folders.out.mkdir()
    (folders.out / "taken.bin").write_bytes(b"mine")
    assert "\x1b" not in folders.run(*ECHO).stdout
    (folders.out / "edited.bin").write_bytes(b"my edit")
    assert "edited.bin is not as it was written" in folders.run(*ECHO).stderr
    folders.write({"edited.mov": b"new"})

    assert folders.statuses(*ECHO)["caf\\xe9\n\x1b[31m -.mov"] == "unchanged"

    assert folders.results() == {
        "a.mov.bin": b"a.mov", "a.mp4.bin": b"a.mp4", "B.mov.bin": b"B.mov",
        "b.mov-2.bin": b"b.mov",
        "taken.bin": b"mine", "taken.mov.bin": b"taken.mov",
        "edited.bin": b"my edit", "edited.mov.bin": b"new",
        f"{odd}.bin": os.fsencode(f"{odd}.mov"), f"{long[1:]}.bin": f"{long}.m".encode(),
    }  # fmt: skip


def test_a_second_folder_does_not_replace_the_results_of_the_first(folders):
    folders.write({"clip.mov": b"first card"})
    folders.run(*ECHO)
    folders.source.rename(folders.source.with_name("first"))
    folders.source.with_name("second").mkdir()
    folders.source.symlink_to("second")
    folders.write({"clip.mov": b"second card"})

    folders.run(*ECHO)

    assert folders.results() == {"clip.bin": b"first card", "clip.mov.bin": b"second card"}


@pytest.mark.parametrize("out", ["in", "in/sub/out", "."])
def test_results_among_the_sources_are_never_taken_for_sources(folders, out):
    sources = {"a.bin": b"one", "sub/b.mov": b"two", "in/c.mov": b"three"}
    folders.write(sources)

    assert folders.statuses(*ECHO, "--out", out) == dict.fromkeys(sources, "converted")
    assert folders.statuses(*ECHO, "--out", out) == dict.fromkeys(sources, "unchanged")
    assert all((folders.source / name).read_bytes() == sources[name] for name in sources)


def test_a_new_source_under_the_name_of_a_result_is_converted(folders):
    folders.write({"a.mov": b"one"})
    folders.run(*ECHO, "--out", "in")
    (folders.source / "a.mov").unlink()
    folders.write({"a.bin": b"a new source"})

    assert folders.statuses(*ECHO, "--out", "in") == {"a.bin": "converted"}


def test_a_watermark_is_uploaded_once_for_all_jobs(folders, small_clip):
    folders.write({"a.mov": small_clip.read_bytes(), "b.mov": small_clip.read_bytes()})
    Image.new("RGB", (16, 16), "red").save(folders.source / "logo.png")

    done = folders.run("--watermark", "in/logo.png")

    assert folders.results().keys() == {"a.mp4", "b.mp4"}
    assert "Passed over (a part of every job): logo.png" in done.stderr
    assert folders.proxy.uploaded == sum(each.stat().st_size for each in folders.source.iterdir())


def test_a_terminal_gets_one_bar(folders):
    folders.write({"a.txt": b"a", "[bold]b.txt": b"b"})
    ours, theirs = pty.openpty()
    command = [*COMMAND, "submit", folders.source, "--out", folders.out, *ECHO]
    environment = folders.cluster.environment(url=folders.proxy.url, TERM="xterm", COLUMNS=300)
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)

    assert all(text in shown for text in (b"100%", b"2 of 2 files", b"[bold]b.bin", b"2 converted"))


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        (["--out", "in/0.mov"], 2, "must name a directory"),
        (["in/0.mov"], 2, "by itself"),
        (["--preset", "9p"], 1, "9p"),
        (["--url", f"127.0.0.1:{free_port()}"], 1, "transcoder serve"),
    ],
    ids=range(4),
)
def test_a_mistake_that_concerns_every_file_is_said_once(folders, options, status, said):
    folders.write({f"{number}.mov": b"x" for number in range(20)})

    assert folders.run(*options, expect=status).stderr.count(said) == 1
    assert folders.proxy.uploaded < 20


def test_watch_takes_new_files_and_late_subtitles(folders, small_clip):
    watching = folders.start("--watch", "--settle-seconds", "0.2", "--preset", "audio")
    watching.wait_for_log("Watching")
    assert "Another `transcoder submit`" in folders.run(expect=1).stderr

    shutil.copy(small_clip, folders.source / ".a.part")
    (folders.source / ".a.part").rename(folders.source / "a.mov")
    watching.wait_for_log("out/a.m4a")
    folders.write({".a.part": CUE % b"Hallo"})
    (folders.source / ".a.part").rename(folders.source / "a.de.srt")
    watching.wait_for_log("out/a.de.vtt")

    assert watching.stop() == 0
    assert "1 converted, 0 unchanged, 0 failed" in watching.log
    assert b"Hallo" in folders.results()["a.de.vtt"]
    assert sorted(bool(job["parentId"]) for job in folders.jobs()) == [False, True]
