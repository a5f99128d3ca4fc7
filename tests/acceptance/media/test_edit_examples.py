"""The examples of docs/edits.md, run against the real service."""

import json
import re
import shlex
from contextlib import ExitStack

import pytest
from PIL import Image

from tests.support.clips import make_clip, run_ffmpeg, stream
from tests.support.service import ROOT, Cluster
from tests.support.signals import colours

PAGE = (ROOT / "docs/edits.md").read_text(encoding="utf-8")
MAGENTA = (200, 0, 200)


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """By the names that the page's forms give them."""
    folder = tmp_path_factory.mktemp("edits")
    (folder / "cues.srt").write_text("1\n00:00:00,500 --> 00:00:01,500\nHello\n")
    plain = make_clip(folder / "intro.mp4", 4, "320x180", 5)
    run_ffmpeg(
        *("-i", plain, "-i", folder / "cues.srt"),
        *("-map 0 -map 0:a -map 1 -c copy -c:s mov_text", folder / "talk.mov"),
    )
    Image.new("RGB", (64, 64), MAGENTA).save(logo := folder / "logo.png")
    return {"file": folder / "talk.mov", "logo": logo, "card": logo, "intro": plain}


def payloads():
    """Each block of JSON, and the payload in the `curl` command."""
    (in_form,) = re.findall(r"-F 'payload=(.*?)'", PAGE)
    return [*examples("json"), in_form]


@pytest.mark.parametrize("example", payloads(), ids=lambda text: re.sub(r"\W+", "-", text)[:30])
def test_each_example_runs(service, files, example):
    with ExitStack() as stack:
        names = {"file", *re.findall(r'"part": "(\w+)"', example)}
        form = {name: stack.enter_context(files[name].open("rb")) for name in names}
        reply = service.http.post("/api/jobs", data={"payload": example}, files=form)
    assert reply.status_code == 201, reply.text
    outputs = service.complete(reply.json()["data"])["result"]["outputs"]
    assert len(outputs) >= len(json.loads(example).get("outputs", [None]))


def test_the_example_presets_draw_a_watermark_and_play_an_intro(cluster, files, tmp_path):
    presets = files["logo"].with_name("presets.toml")
    presets.write_text("\n".join(examples("toml")))
    service = cluster.serve(presets_file=presets)
    job = service.complete(service.submit(files["file"], preset="branded"))
    service.download(job, poster := tmp_path / "poster.jpg", "poster.jpg")
    assert colours(poster, 16, 9)[17] == pytest.approx(MAGENTA, abs=12)
    job = service.complete(service.submit(files["file"], preset="with-intro"))
    assert [clip["at"] for clip in job["result"]["clips"]] == pytest.approx([0, 4], abs=0.25)


def test_the_example_command_cuts_reshapes_and_draws(service, files, tmp_path):
    for path in (files["file"], files["logo"]):
        (tmp_path / path.name).symlink_to(path)
    with Cluster(tmp_path, url=service.url) as commands:
        done = commands.run(*shlex.split(examples("sh")[0])[1:], url=service.url)
    assert done.returncode == 0, done.stderr
    video = stream(short := tmp_path / "short.mp4", "video")
    assert (video["width"], video["height"]) == (102, 180)
    assert float(video["duration"]) == pytest.approx(2.5, abs=0.2)
    assert colours(short, 10, 18)[-12] == pytest.approx(MAGENTA, abs=40)


def test_the_command_burns_a_file_of_subtitles_after_a_title_card(service, files, tmp_path):
    flags = ["--intro", files["card"], "--still-seconds", "1", "--clip=-2", "--out", "out.mp4"]
    flags += ["--burn-subtitles", files["file"].with_name("cues.srt"), "--fit", "cover"]
    with Cluster(tmp_path, url=service.url) as commands:
        done = commands.run("submit", files["file"], *flags, url=service.url)
    assert done.returncode == 0, done.stderr
    assert float(stream(tmp_path / "out.mp4", "video")["duration"]) == pytest.approx(3)
    assert colours(tmp_path / "out.mp4", 3) == 3 * [pytest.approx(MAGENTA, abs=12)]
