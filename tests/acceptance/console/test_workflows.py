"""What people come to the console to do."""

import json
import re
import shutil
import subprocess
import zipfile
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.acceptance.console.samples import dead_letter, scan, scripted, subtitled_clip
from tests.acceptance.console.viewer import Viewer
from tests.support.clips import count_frames, make_clip
from tests.support.relay import Relay
from tests.support.service import Cluster, until
from tests.support.web import web_server
from tests.support.wrappers import holding_chunks

KEY = "a-key-for-the-console"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    folder = tmp_path_factory.mktemp("console")
    ffmpeg = holding_chunks(folder / "ffmpeg", gate := folder / "gate")
    with Cluster(folder, ffmpeg=ffmpeg, template=migrated) as cluster:
        server = cluster.serve(1, retry_delay=0.05, chunk_seconds=20, allow_private_urls=True)
        server.gate = gate
        gate.touch()
        yield server


@pytest.fixture
def gate(server):
    """Until it exists again, only the segments that are asked for get encoded."""
    server.gate.unlink()
    yield server.gate
    server.gate.touch()


def uploaded(server, job, tmp_path):
    """The `echo` job type gives back what it was sent."""
    return server.download(server.complete(job), tmp_path / "echoed").read_bytes()


def test_a_dropped_video_plays_while_it_encodes_and_is_then_downloaded(
    server, visit, gate, tmp_path
):
    user = visit(server.url)
    page = user.open()
    user.drop(subtitled_clip(tmp_path / "talk.mkv", seconds=60, size="1280x64"))
    job = user.shown_job()

    user.wait_for_video("video.currentTime > 0 && video.videoWidth > 0")
    user.can_see(re.compile("/ 1:00"))
    viewer = Viewer(page)
    viewer.click(".shaka-mute-button")
    viewer.press("9")
    user.wait_for_video("video.currentTime > 54.1")
    parts = page.get_by_role("group", name="Encoded parts")
    encoded = re.compile(r"^\d+x\d+: (.*, )?0:[1-5]\d to 1:00 of 1:00$")
    expect(parts.get_by_role("img", name=encoded).first).to_be_visible()
    expect(page.get_by_role("button", name="segment · on demand").first).to_be_attached()
    assert server.job(job)["status"] == "PROCESSING"
    assert user.accessibility_faults() == []

    gate.touch()
    user.sees_status("Completed")
    expect(parts).to_be_hidden()
    user.wait_for_video("video.poster.endsWith('poster.jpg')")

    # Events of the job must not restart the player.
    assert sum(request.url.endswith("master.m3u8") for request in user.requests) == 1
    user.ignore_error("503")  # On a busy machine, a segment may outlast a request.

    download = user.download("Download ZIP")
    assert download.suggested_filename == "talk.zip"
    with zipfile.ZipFile(download.path()) as archive:
        assert {"hls/master.m3u8", "poster.jpg"} <= set(archive.namelist())


def test_several_files_become_several_jobs_and_an_empty_one_is_refused(server, visit, tmp_path):
    files = [tmp_path / f"batch {n}.bin" for n in range(4)]
    for size, file in enumerate(files):
        file.write_bytes(b"x" * size)
    user = visit(server.url)
    page = user.open()
    page.get_by_label("echo").check()
    user.pick(*files)
    user.can_see("batch 0.bin is empty")
    for file in files[1:]:
        expect(page.get_by_role("listitem").filter(has=user.link(file.name))).to_contain_text(
            "Completed"
        )
    assert urlsplit(page.url).path == "/"


def test_a_pasted_url_is_fetched_and_the_curl_command_does_the_same(server, visit, tmp_path):
    user = visit(server.url)
    page = user.open()
    page.get_by_label("echo").check()
    with web_server(lambda request: request.reply(body=b"fetched")) as web:
        page.get_by_label("URL of a file").fill(f"{web.url}/it's.bin?a=1&b=$HOME")
        command = page.get_by_role("group", name="the curl command").inner_text()
        user.button("Fetch").click()
        job = server.job(user.shown_job())
        assert uploaded(server, job, tmp_path) == b"fetched"
        subprocess.run(["sh", "-c", command], check=True, capture_output=True)
        twin = server.complete(server.call("GET", "/api/jobs")["items"][0])
    assert twin["id"] != job["id"]
    assert (twin["jobType"], twin["payload"]) == (job["jobType"], job["payload"])


def test_a_job_is_cancelled_retried_and_deleted(server, visit, tmp_path):
    job = scripted(server, wait_for=str(tmp_path / "go"))
    user = visit(server.url)
    page = user.open(f"/jobs/{job['id']}")
    user.sees_status("Running")
    user.button("Cancel").press("Enter")
    user.sees_status("Cancelled")
    assert server.job(job)["status"] == "CANCELLED"

    (tmp_path / "go").touch()
    expect(user.button("Retry")).to_be_focused()
    expect(user.button("Retry")).to_be_enabled()
    user.button("Retry").press("Enter")
    user.sees_status("Completed")
    user.can_see("1 task, 1 retry")

    user.button("Delete").click()
    user.button("Keep it").click()
    assert server.job(job)["status"] == "COMPLETED"
    user.button("Delete").click()
    user.button("Delete for good").click()
    page.wait_for_url("**/jobs")
    server.call("GET", f"/api/jobs/{job['id']}", expect=404)
    user.ignore_error(f"/api/jobs/{job['id']}")  # A reading may have been on its way.


def test_a_dead_letter_says_why_and_is_retried_alone_or_with_its_kind(server, visit, tmp_path):
    first, *others = (dead_letter(server, tmp_path / "broken") for _ in range(3))
    (tmp_path / "broken").unlink()
    user = visit(server.url)
    page = user.open(f"/jobs/{first['id']}")
    failure = page.get_by_role("alert")
    expect(failure).to_contain_text("The script said to fail.")
    failure.get_by_text("Command and log").click()
    user.can_see("follow the script")
    user.can_see("all is well")
    user.button("Retry").click()
    user.sees_status("Completed")

    user.link("Operations").click()
    user.button("Retry 2 jobs").click()
    user.can_see("No dead letters")
    for job in others:
        server.complete(job)


def test_operations_says_what_is_stuck_and_why(server, visit):
    job = scripted(server, "in need", needs=["encoder:rare"])
    user = visit(server.url)
    user.open("/operations")
    user.can_see("Waiting for a worker with the encoder rare")
    user.can_see(server.workers()[0]["id"])
    user.can_see("0 of 1 slot busy")
    user.can_see("1 waiting")
    user.link("in need").click()
    assert user.shown_job()["id"] == job["id"]
    server.call("POST", f"/api/jobs/{job['id']}/cancel")


def test_the_list_is_live_over_one_connection_and_keeps_its_place_in_the_address(server, visit):
    jobs = [scripted(server, "paged", needs=["nobody"]) for _ in range(26)]
    user = visit(server.url)
    page = user.open("/jobs")
    rows = page.get_by_role("list", name="Jobs").get_by_role("listitem")
    page.get_by_label("External id").fill("paged")
    page.keyboard.press("Enter")
    page.wait_for_url("**externalId=paged")
    user.link("Queued").click()
    expect(rows).to_have_count(25)
    user.button("Older").click()
    expect(rows).to_have_count(1)
    assert re.fullmatch(
        r"status=QUEUED&externalId=paged&page=2&cursor=\d+", urlsplit(page.url).query
    )
    assert sum(request.url.endswith("/events") for request in user.requests) == 1

    page.reload()
    expect(rows.get_by_role("link")).to_have_attribute("href", f"/jobs/{jobs[0]['id']}")
    for job in jobs:
        server.call("POST", f"/api/jobs/{job['id']}/cancel")
    user.can_see("No jobs here")


def test_after_an_outage_it_says_so_and_catches_up(server, visit):
    with Relay(server.port) as line:
        user = visit(f"http://127.0.0.1:{line.port}")
        page = user.open("/jobs?externalId=meanwhile")
        user.can_see("No jobs here")
        line.cut()
        user.can_see("Reconnecting…")
        server.complete(scripted(server, "meanwhile"))
        line.reconnect()
        expect(user.link("meanwhile")).to_be_visible()
        expect(page.get_by_text("Reconnecting…")).to_be_hidden()
        page.close()
    user.ignore_error("Failed to load resource")


def test_a_scan_shows_each_page_with_its_blocks_beside_the_text(server, visit, tmp_path):
    file = scan(tmp_path / "scan.pdf", "The first page", "The second page", "The third page")
    user = visit(server.url)
    page = user.open()
    user.drop(file)  # A PDF needs no choosing.
    text = page.get_by_role("group", name="Recognised text")
    expect(text).to_contain_text("The first page")
    user.button("Next page").click()
    expect(text).to_contain_text("The second page")
    user.can_see("eng (detected)")

    picture = page.get_by_role("img", name="Page 2")
    outline = page.locator(".sheet rect")
    expect(outline).to_have_count(1)
    sheet, block = picture.bounding_box(), outline.bounding_box()
    assert (block["x"] - sheet["x"]) / sheet["width"] == pytest.approx(0.08, abs=0.02)
    assert (block["y"] - sheet["y"]) / sheet["height"] == pytest.approx(0.4, abs=0.04)
    assert user.accessibility_faults() == []

    source = {"jobId": user.shown_job()["id"]}
    part = server.submit(jobType="ocr", payload={"input": source, "pages": "3-9"})
    user.open(f"/jobs/{part['id']}")
    expect(text).to_contain_text("The third page")


def test_markup_in_a_name_or_in_metadata_stays_text(server, visit, small_clip, tmp_path):
    name = f"{MARKUP}.mp4"
    user = visit(server.url)
    page = user.open()
    page.get_by_label("360p").check()
    user.drop(shutil.copy(small_clip, tmp_path / name))
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    user.button("Share").click()
    user.button("Make a link").click()
    expect(page.get_by_role("group", name="embed snippet")).to_contain_text("&#60;img src=x")
    page.keyboard.press("Escape")
    user.link("Jobs").click()
    expect(user.link(name)).to_be_visible()
    expect(page.locator("img[src=x]")).to_have_count(0)

    job = server.submit(jobType="scripted", externalId=MARKUP, metadata={MARKUP: MARKUP})
    user.open(f"/jobs/{job['id']}")
    expect(page.get_by_role("group", name="the metadata")).to_contain_text(MARKUP)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_with_keys_on_it_asks_for_one_and_its_links_need_none(cluster, visit, tmp_path):
    public = f"http://localhost:{cluster.port}"  # Not the name by which the console is opened.
    service = cluster.serve(1, api_key=KEY, public_url=public)
    made = json.loads(cluster.run("keys", "create", "--json").stdout)
    secret = made["key"]
    user = visit(service.url)
    page = user.open()
    expect(page.get_by_label("API key")).to_be_focused()
    assert user.accessibility_faults() == []
    assert user.errors == []
    user.sign_in("wrong")
    user.can_see("The key is wrong")
    assert "401" in until(lambda: page.title() and user.errors, "the refusal's error").pop()
    user.sign_in(secret)

    page.get_by_label("360p").check()
    user.pick(make_clip(tmp_path / "private.mov", seconds=1, size="160x90"))
    user.sees_status("Completed")
    user.wait_for_video("video.currentTime > 0")
    page.reload()
    download = user.download("Download")
    assert download.suggested_filename == "private.mp4"
    assert count_frames(download.path()) == 25
    assert not any(secret in request.url for request in user.requests)

    user.button("Share").click()
    user.button("Make a link").click()
    snippet = page.get_by_role("group", name="embed snippet").inner_text()
    assert user.accessibility_faults() == []
    blog = f"<!doctype html><link rel=icon href=data:,>{snippet}".encode()
    with web_server(lambda request: request.reply(body=blog)) as web:
        stranger = visit(public)
        frame = stranger.open(web.url).frame_locator("iframe")
        stranger.wait_for_video("video.readyState >= 2", within=frame)
        frame.get_by_role("button", name="Play", exact=True).click()
        stranger.wait_for_video("video.currentTime > 0", within=frame)
        del stranger.requests[0]

    page.keyboard.press("Escape")
    user.link("Jobs").click()
    expect(page.locator("canvas.drawn")).to_have_count(1)
    assert user.errors == []
    assert cluster.run("keys", "revoke", made["id"]).returncode == 0
    scripted(service)  # The event stream ends at the first change after that.
    user.can_see("Your key is no longer accepted")
    user.ignore_error("401")


def test_share_opens_the_stream_alone_and_lists_and_revokes_its_links(server, visit, tmp_path):
    clip = make_clip(tmp_path / "lesson.mp4", seconds=12, size="160x90", rate=5)
    outputs = [{"kind": "video", "name": "master"}, {"kind": "hls"}, {"kind": "poster"}]
    job = server.complete(server.submit(clip, payload={"outputs": outputs}))
    user = visit(server.url)
    page = user.open(f"/jobs/{job['id']}")
    user.button("Share").click()
    page.get_by_label("Viewer", exact=True).fill(MARKUP)
    page.get_by_label("Lasts").select_option("Until it is revoked")
    user.button("Make a link").click()
    stream = page.get_by_role("group", name="link to the stream").inner_text()
    base = stream.removesuffix("hls/master.m3u8")
    statuses = [server.http.get(base + p).status_code for p in ("poster.jpg", "master.mp4")]
    assert [server.http.get(stream).status_code, *statuses] == [200, 200, 403]

    page.get_by_label("Viewer", exact=True).fill("")
    page.get_by_text("Limit the time").click()
    page.get_by_label("From", exact=True).fill("soon")
    user.button("Make a link").click()
    expect(page.get_by_role("alert")).to_contain_text("“soon” is not a time")
    page.get_by_label("From", exact=True).fill("0:08")
    user.button("Make a link").click()
    rows = page.get_by_role("list", name="Links").get_by_role("listitem")
    expect(rows).to_contain_text(["hls · 0:08 to the end", f"{MARKUP} · hls"])
    excerpt = page.get_by_role("group", name="link to watch").inner_text()

    rows.last.get_by_role("button", name="Revoke").click()
    expect(rows).to_have_count(1)
    until(lambda: server.http.get(stream).status_code == 403, "the link to be refused")

    viewer = Viewer(user.open(excerpt))
    viewer.play()
    assert viewer.evaluate("video.duration") == pytest.approx(4, abs=0.2)
    viewer.wait_for("video.ended")
