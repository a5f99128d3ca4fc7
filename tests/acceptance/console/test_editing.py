"""Making a new job from a finished one, and reading a video's text beside it."""

import io
from base64 import b64decode

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.acceptance.console.viewer import Viewer
from tests.support.clips import count_frames, make_clip, run_ffmpeg

LOGO = (255, 0, 255)
CUES = """1
00:00:01,000 --> 00:00:02,000
Welcome to the <i>café</i>, where 1 < 2 and the

2
00:00:03,000 --> 00:00:04,000
coffee is good.

3
00:00:05,000 --> 00:00:06,000
Goodbye.
"""


def logo_box(picture):
    """Where the logo's colour is, in shares of the picture's width and height."""
    width, height = picture.size
    pixels = picture.convert("RGB").load()
    found = [
        (x / width, y / height)
        for x in range(width)
        for y in range(height)
        if all(abs(a - b) < 90 for a, b in zip(pixels[x, y], LOGO, strict=True))
    ]
    return [pick(point[axis] for point in found) for pick in (min, max) for axis in (0, 1)]


def test_marks_a_logo_and_a_shape_make_a_job_that_looks_like_its_preview(service, visit, tmp_path):
    clip = make_clip(tmp_path / "talk.mp4", seconds=12, rate=10, picture="color=green")
    chapters = [{"start": at, "title": title} for at, title in ((0, "A"), (2, "B"), (6, "C"))]
    outputs = [{"kind": "video"}, {"kind": "chapters", "chapters": chapters}]
    payload = {"clips": [{"start": 1, "end": 6}, {"start": 7}], "outputs": outputs}
    job = service.complete(service.submit(clip, payload=payload))
    Image.new("RGB", (80, 40), LOGO).save(logo := tmp_path / "logo.png")
    user = visit(service.url)
    page = user.open(f"/jobs/{job['id']}")
    user.link("Edit").click()
    user.can_see("Ranges to keep")

    viewer = Viewer(page)
    viewer.wait_until_loaded()
    for seconds, button in ((1, "Mark in"), (3, "Mark out")):
        viewer.evaluate(f"video.currentTime = {seconds}")
        user.button(button).click()
    viewer.evaluate("video.currentTime = 4.5")
    page.get_by_role("group", name="Player").press("i")
    expect(page.get_by_label("In point of range 2")).to_have_value("0:04.5")
    page.get_by_label("Out point of range 2").fill("0:04")
    user.button("Make the new job").click()
    expect(page.get_by_role("alert")).to_have_text("Range 2 must end after it starts.")
    page.get_by_label("Out point of range 2").fill("7")

    page.get_by_label("Logo").set_input_files(clip)
    user.can_see("talk.mp4 is not a PNG, JPEG or WebP image.")
    page.get_by_label("Logo").set_input_files(logo)
    page.get_by_label("Shape").select_option("1:1")
    page.get_by_role("combobox", name="Position").select_option("top-right")
    page.get_by_role("slider", name="Size").fill("0.3")
    viewer.wait_until_loaded()
    drawn = page.get_by_role("img", name="A frame").evaluate("canvas => canvas.toDataURL()")
    preview = Image.open(io.BytesIO(b64decode(drawn.partition(",")[2]))).reduce(4)
    user.check_page()

    user.button("Make the new job").click()
    page.wait_for_url(lambda url: job["id"] not in url)
    made = service.complete(user.shown_job())
    kept = [(clip["start"], clip["end"]) for clip in made["result"]["clips"]]
    assert kept == [pytest.approx(each) for each in ((2, 4), (5.5, 6), (7, 9))]
    starts = [(each["start"], each["title"]) for each in made["payload"]["outputs"][1]["chapters"]]
    assert starts == [(0, "A"), (1, "B"), (3.5, "C")]
    video = service.download(made, tmp_path / "made.mp4")
    assert count_frames(video) == 45
    frame = Image.open(io.BytesIO(run_ffmpeg("-i", video, "-frames:v 1 -c:v png -f image2pipe -")))
    assert (frame.width, preview.width) == (frame.height, preview.height)
    assert logo_box(frame) == pytest.approx(logo_box(preview), abs=0.02)


def test_the_transcript_is_searched_and_a_click_seeks(service, visit, tmp_path):
    (cues := tmp_path / "cues.srt").write_text(CUES)
    clip = make_clip(tmp_path / "plain.mp4", seconds=7, size="160x90", rate=5)
    run_ffmpeg("-i", clip, "-i", cues, "-c copy", talk := tmp_path / "talk.mkv")
    outputs = [{"kind": "video"}, {"kind": "subtitles"}]
    job = service.complete(service.submit(talk, payload={"outputs": outputs}))
    user = visit(service.url)
    page = user.open(f"/jobs/{job['id']}")
    panel = page.get_by_role("region", name="Transcript")
    lines = panel.get_by_role("listitem")
    expect(lines).to_contain_text(["Welcome to the café, where 1 < 2 and the", "coffee", "Goodbye"])
    viewer = Viewer(page)
    viewer.wait_for("video.currentTime > 0")
    viewer.evaluate("video.pause()")

    for query, marks in (
        ("CAFE", ["café"]),
        ("the  coffee", ["the", "coffee"]),
        ("(.*", []),
        ("good", ["good", "Good"]),
    ):
        panel.get_by_role("searchbox").fill(query)
        expect(panel.locator("mark")).to_have_text(marks)
        expect(lines).to_have_count(len(marks))
    lines.first.get_by_role("button").click()
    viewer.wait_for("video.currentTime === 3")
    expect(lines.first.get_by_role("button")).to_have_attribute("aria-current", "true")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    viewer.wait_for("video.currentTime === 5")
    user.check_page()


def test_a_job_from_a_preset_is_cut_and_keeps_the_presets_intro(cluster, visit, tmp_path):
    make_clip(tmp_path / "intro.mp4", seconds=1, size="96x54", rate=10)
    (presets := tmp_path / "presets.toml").write_text(
        '[branded]\noutputs = [{kind = "video"}]\nclips = [{input = {path = "intro.mp4"}}, {}]\n'
    )
    service = cluster.serve(1, presets_file=presets)
    clip = make_clip(tmp_path / "talk.mp4", seconds=3, size="96x54", rate=10)
    job = service.complete(service.submit(clip, preset="branded"))
    user = visit(service.url)
    page = user.open(f"/jobs/{job['id']}?edit")
    page.get_by_label("In point of range 1").fill("3")
    user.button("Make the new job").click()
    page.wait_for_url(lambda url: job["id"] not in url)

    made = service.complete(user.shown_job())
    assert made["payload"]["preset"] == "branded"
    assert made["payload"]["clips"] == [{"start": 2, "end": 3}]
    assert count_frames(service.download(made, tmp_path / "made.mp4")) == 20
