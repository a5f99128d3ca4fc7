"""Adding tracks to a finished video on its page, also to one that the previous release stored."""

import pytest
from playwright.sync_api import expect

from tests.acceptance.console.viewer import Viewer
from tests.faults.test_upgrading import released_source
from tests.support import speech
from tests.support.clips import run_ffmpeg
from tests.support.service import Cluster

STREAM = {"outputs": [{"kind": "hls"}]}
FRENCH = "1\r\n00:00:00,000 --> 00:00:30,000\r\nBonjour à l'été\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """`made` has a job and a page to watch it, from before the upgrade and from after."""
    folder = tmp_path_factory.mktemp("tracks")
    words = speech.speak(0.5, "Welcome to the first lesson of this course.", 2.0)
    picture = f"-f lavfi -i testsrc2=s=256x144:r=5:d={words.seconds:.1f}"
    audio = words.save(folder / "talk.wav")
    run_ffmpeg(picture, "-i", audio, "-c:v mpeg4 -c:a aac", talk := folder / "talk.mp4")

    def publish(service, **limits):
        job = service.complete(service.submit(talk, payload=STREAM))
        return job, service.call("POST", f"/api/jobs/{job['id']}/links", 201, json=limits)

    with Cluster(folder) as cluster:
        released = cluster.serve(1, PYTHONPATH=released_source(folder / "release"))
        old_job, old_link = publish(released)
        released.stop()
        server = cluster.serve(1, speech_model=speech.model_folder())
        new_job, new_link = publish(server, outputs=["hls", "kind:chapters"])
        token = old_link["baseUrl"].split("/")[-2]
        server.made = {
            "released": (old_job, f"/embed#link={token}&path=hls%2Fmaster.m3u8"),
            "current": (new_job, new_link["embedUrl"]),
        }
        yield server


def add_subtitles(user, file):
    user.button("Add subtitles").click()
    user.page.get_by_label("SRT, WebVTT or ASS file").set_input_files(file)
    expect(user.page.get_by_label("Language", exact=True).last).to_have_value("fr")
    assert user.accessibility_faults() == []
    user.button("Add").click()


@pytest.mark.parametrize("version", ["released", "current"])
def test_an_earlier_link_shows_added_tracks_after_a_reload(server, visit, tmp_path, version):
    job, address = server.made[version]
    student = Viewer(visit(server.url).open(address))
    student.wait_until_loaded()
    assert student.subtitle_menu() == []

    (french := tmp_path / "talk.fr.srt").write_text(FRENCH, encoding="utf-16")
    user = visit(server.url)
    page = user.open(f"/jobs/{job['id']}")
    add_subtitles(user, french)
    expect(user.button("Remove Français")).to_be_visible()
    user.button("Transcribe").click()
    page.get_by_role("dialog").get_by_label("Language").fill("en")
    user.button("Add").click()
    expect(page.get_by_role("region", name="Transcript")).to_contain_text("lesson")
    user.button("Set chapters").click()
    page.get_by_label("A start and a title").fill("0:00 Welcome\n\n0:02 - The lesson\n")
    user.button("Add").click()
    expect(user.button("Remove Chapters")).to_be_visible()
    menu = ["Français", "English (auto-generated)"]
    Viewer(page).wait_for("player.getTextTracks().length === 2")

    student.page.reload()
    student.wait_until_loaded()
    assert student.subtitle_menu() == menu
    student.wait_for("video.buffered.end(0) > video.duration - 0.3")
    student.choose("Chapters", "The lesson")
    student.wait_for("video.currentTime === 2")
    for track, words in zip(menu, ["Bonjour à l'été", "lesson"], strict=True):
        student.choose("Subtitles", track)
        student.can_see(words)

    user.button("Remove Français").click()
    user.button("Remove for good").click()
    expect(user.button("Remove Français")).to_be_hidden()
    student.page.reload()
    student.wait_until_loaded()
    assert student.subtitle_menu() == menu[1:]


def test_a_file_that_cannot_be_read_is_listed_with_its_line_until_it_is_discarded(
    server, visit, tmp_path
):
    (broken := tmp_path / "talk.fr.srt").write_text("1\n00:00:00,000 --> soon\nBonjour\n")
    user = visit(server.url)
    page = user.open(f"/jobs/{server.made['current'][0]['id']}")
    add_subtitles(user, broken)
    tracks = page.get_by_role("region", name="Tracks")
    expect(tracks).to_contain_text("line 2")
    page.reload()
    expect(tracks).to_contain_text("line 2")
    user.check_page()
    user.button("Discard subtitles").click()
    expect(tracks).not_to_contain_text("line 2")
