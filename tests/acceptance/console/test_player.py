"""The player, on a job's page and embedded, in Chromium and in Firefox."""

import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import httpx
import pytest

from tests.acceptance.console.browser_user import DESKTOP, PHONE
from tests.acceptance.console.firefox import find_firefox, firefox
from tests.acceptance.console.samples import film
from tests.acceptance.console.viewer import Viewer
from tests.support.relay import Relay
from tests.support.service import Cluster, until
from tests.support.web import web_server
from tests.support.wrappers import wrapper

KEY = "a-key-for-the-player"
SECONDS = 60  # Longer than the player buffers.
STREAM = {"kind": "hls", "resolutions": [144, 180]}
MP4 = {"kind": "video", "name": "small", "resolution": 144}
EXTRAS = [{"kind": kind} for kind in ("poster", "sprites", "subtitles", "chapters")]

# While the file `gate` exists, no JPEG is made, so a job with a poster cannot complete.
_GATED = """
while "mjpeg" in args and os.path.exists(os.path.dirname(sys.argv[0]) + "/gate"):
    time.sleep(0.05)
"""
_CHOICES = """[video.paused, video.muted, Math.round(video.currentTime), video.videoHeight,
    player.getConfiguration().abr.enabled,
    player.getAudioTracks().find(track => track.active)?.language,
    player.getTextTracks().find(track => track.active)?.label ?? null]"""


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    folder = tmp_path_factory.mktemp("player")
    with Cluster(folder, ffmpeg=wrapper(folder / "ffmpeg", _GATED), template=migrated) as cluster:
        server = cluster.serve(2, api_key=KEY)
        server.gate = folder / "gate"
        job = server.submit(film(folder, SECONDS), payload={"outputs": [STREAM, MP4, *EXTRAS]})
        server.film = server.complete(job)
        yield server


@pytest.fixture(scope="module")
def running_firefox(built_console, tmp_path_factory):
    if find_firefox() is None:
        pytest.skip("there is no firefox-esr on PATH")
    with firefox(tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture(params=["chromium", "firefox"])
def watch(request):
    """Opens an address as a new viewer. Only refused requests may be logged as errors."""
    if request.param == "chromium":
        visit = request.getfixturevalue("visit")
    else:
        browser, pages = request.getfixturevalue("running_firefox"), []

    def watch(url):
        if request.param == "chromium":
            user = visit("/".join(url.split("/")[:3]))
            user.ignore_error("Failed to load resource")
            page = user.page
        else:
            pages.append(page := browser.new_page())
            page.set_viewport_size(DESKTOP)
        page.goto(url)
        return Viewer(page)

    yield watch
    if request.param == "firefox":
        for page in pages:
            page.close()
        errors, browser.errors = browser.errors, []
        # A font's download is cut off by a reload, and by the tests that cut the connection.
        assert [error for error in errors if "font: download failed" not in error] == []


def share(server, job=None, **limits):
    return server.call("POST", f"/api/jobs/{(job or server.film)['id']}/links", 201, json=limits)


def open_console(watch, url, job):
    viewer = watch(f"{url}/jobs/{job['id']}")
    viewer.page.evaluate(f"sessionStorage.setItem('transcoder.key', '{KEY}')")
    viewer.page.reload()
    viewer.wait_until_loaded()
    return viewer


@contextmanager
def proxy(server, intercept):
    """`intercept(request)` may answer in the service's place, and then returns true."""

    def answer(request):
        if not intercept(request):
            reply = client.get(request.path)
            kept = ("content-type", "content-security-policy")
            headers = {name: reply.headers[name] for name in kept if name in reply.headers}
            request.reply(reply.status_code, reply.content, headers)

    with httpx.Client(base_url=server.url, timeout=None) as client, web_server(answer) as web:
        yield web


def make_choices(viewer):
    """Leaves it paused at 30 s and muted, in German with subtitles, at the lowest quality."""
    viewer.wait_until_loaded()
    viewer.evaluate("video.pause()")
    german = viewer.evaluate("player.getAudioTracks()[1].label")
    assert german in ("German", "Deutsch")
    viewer.choose("Language", german)
    viewer.choose("Resolution", "144p")
    viewer.choose("Subtitles", "Français")
    viewer.press("5")
    viewer.evaluate("video.muted = true")
    sees_its_choices(viewer)


def sees_its_choices(viewer):
    choices = [True, True, SECONDS / 2, 144, False, "de", "Français"]
    with suppress(AssertionError):  # The assertion below says which one differs.
        until(lambda: viewer.evaluate(_CHOICES) == choices)
    assert viewer.evaluate(_CHOICES) == choices


@pytest.mark.parametrize("output", ["hls", "small"])
def test_an_embed_has_the_poster_thumbnails_chapters_and_tracks(server, watch, output):
    link = share(server, outputs=[output, *(each["kind"] for each in EXTRAS)])
    assert len(link["embedUrl"]) < len(server.url) + 80
    viewer = watch(link["embedUrl"])
    viewer.wait_until_loaded()
    assert viewer.evaluate("video.poster") == f"{link['baseUrl']}poster.jpg"
    assert viewer.evaluate("video.paused")
    viewer.wait_for("!player.getTextTracks().some(track => track.active)")

    viewer.choose("Chapters", "Q&A <live>")
    viewer.wait_for(f"Math.round(video.currentTime) === {SECONDS / 2}")
    viewer.choose("Subtitles", "Français")
    viewer.play()
    viewer.can_see("Bonjour")
    viewer.wait_for("player.getImageTracks().length")
    viewer.point_at(".shaka-seek-bar")
    viewer.wait_for("document.querySelector('.shaka-player-ui-thumbnail-image').naturalWidth")


def test_an_embed_address_of_the_earlier_form_plays_the_file_that_it_names(server, watch):
    token = share(server)["baseUrl"].split("/")[-2]
    fields = urlencode({"link": token, "path": "small.mp4", "poster": "poster.jpg"})
    viewer = watch(f"{server.url}/embed#{fields}")
    viewer.play()
    assert viewer.evaluate("video.currentSrc").split("#")[0].endswith("/small.mp4")


def test_the_keys_work_after_a_menu_or_a_button_has_been_used(server, watch):
    viewer = watch(share(server)["embedUrl"])
    viewer.wait_until_loaded()
    viewer.evaluate("video.loop = true")
    viewer.choose("Subtitles", "Off")
    for key, outcome in (("k", "!video.paused"), ("k", "video.paused"), ("m", "video.muted")):
        viewer.press(key)
        viewer.wait_for(outcome)

    viewer.click(".shaka-mute-button")
    viewer.wait_for("!video.muted")
    for outcome in ("!video.paused", "video.paused"):
        viewer.press(" ")
        viewer.wait_for(outcome)
        assert not viewer.evaluate("video.muted")

    for key, seconds in (("Home", 0), ("l", 10), ("l", 20), ("j", 10)):
        viewer.press(key)
        viewer.wait_for(f"Math.round(video.currentTime) === {seconds}")

    # A button that was reached with Tab is still pressed by Space.
    until(
        lambda: viewer.press("Tab") or viewer.evaluate("document.activeElement.ariaLabel") == "Mute"
    )
    viewer.press(" ")
    viewer.wait_for("video.muted && video.paused")

    viewer.choose("Subtitles", "Off")
    viewer.press("f")
    viewer.wait_for("document.fullscreenElement")
    assert not viewer.evaluate("player.getTextTracks().some(track => track.active)")


def test_a_paused_video_keeps_its_state_when_its_job_completes_and_its_link_is_renewed(
    server, watch
):
    server.gate.touch()
    try:
        payload = {"input": {"jobId": server.film["id"]}, "outputs": [STREAM, *EXTRAS]}
        job = server.wait(server.submit(payload=payload), lambda job: job["playable"])
        with Relay(server.port) as line:
            viewer = open_console(watch, f"http://127.0.0.1:{line.port}", job)
            viewer.wait_for("video.currentTime > 0")
            make_choices(viewer)
            assert server.job(job)["status"] == "PROCESSING"

            server.gate.unlink()
            viewer.wait_for("video.poster.endsWith('poster.jpg') && player.getImageTracks().length")
            viewer.wait_until_loaded()
            sees_its_choices(viewer)

            address = viewer.evaluate("player.getAssetUri()")
            viewer.evaluate("void (now => Date.now = () => now() + 10 * 3600_000)(Date.now)")
            line.cut()  # The page looks at its link's age when it connects again.
            line.reconnect()
            viewer.wait_for(f"![null, '{address}'].includes(player.getAssetUri())")
            viewer.wait_until_loaded()
            sees_its_choices(viewer)
    finally:
        server.gate.unlink(missing_ok=True)


def test_it_goes_on_by_itself_when_the_service_is_back(server, watch):
    with Relay(server.port) as line:
        viewer = watch(share(server)["embedUrl"].replace(str(server.port), str(line.port), 1))
        viewer.wait_until_loaded()
        line.cut()
        viewer.click(".shaka-play-button")
        viewer.press("8")
        viewer.can_see("The service cannot be reached. Reconnecting…")
        line.reconnect()
        viewer.wait_for(f"video.currentTime > {0.8 * SECONDS + 0.2}")
        assert not viewer.evaluate("document.querySelector('[role=alert]')")


@pytest.mark.parametrize("status", [503, 404])
def test_it_rides_out_a_segment_that_is_not_ready_or_was_planned_again(server, watch, status):
    is_over = threading.Event()

    def requests_for(ending):
        return sum(request.path.endswith(ending) for request in web.received)

    def intercept(request):
        # A 503 passes on its own. A 404 lasts until the master playlist has been read again.
        if requests_for(".m4s") > 6 if status == 503 else requests_for("master.m3u8") > 1:
            is_over.set()
        if is_refused := request.path.endswith(".m4s") and not is_over.is_set():
            request.reply(status, headers={"Retry-After": "1"} if status == 503 else {})
        return is_refused

    with proxy(server, intercept) as web:
        viewer = watch(share(server)["embedUrl"].replace(server.url, web.url))
        viewer.play()
        assert is_over.is_set()
        assert requests_for("master.m3u8") == (1 if status == 503 else 2)


def test_a_revoked_viewer_is_stopped_and_told_why_while_another_goes_on(server, watch):
    viewers = [watch(share(server, viewer=name)["embedUrl"]) for name in ("refunded", "paying")]
    for viewer in viewers:
        viewer.wait_until_loaded()
        viewer.evaluate("video.loop = true")
        viewer.play()
    refunded, paying = viewers

    server.call("DELETE", "/api/links", params={"viewer": "refunded"})

    refunded.sees_it_stop("This link has been revoked.")
    paying.press("8")
    paying.wait_for(f"!video.paused && video.currentTime > {0.8 * SECONDS + 0.2}")


def test_a_file_that_cannot_be_played_says_what_happened(server, watch, small_clip):
    job = server.complete(server.submit(small_clip, payload={"outputs": [MP4]}))
    link, brief = share(server, job), share(server, job, ttlSeconds=1)

    def garble(request):
        if is_video := request.path.endswith(".mp4"):
            request.reply(body=b"not a video" * 100, headers={"Content-Type": "video/mp4"})
        return is_video

    with proxy(server, garble) as web:
        viewer = watch(link["embedUrl"].replace(server.url, web.url))
        viewer.sees_it_stop("This browser cannot play")

    until(lambda: httpx.get(f"{brief['baseUrl']}small.mp4").status_code == 403, "it to expire")
    viewer = watch(brief["embedUrl"])
    viewer.sees_it_stop("This link has expired.")

    viewer = watch(link["embedUrl"])
    viewer.wait_until_loaded()
    assert server.http.delete(f"/api/jobs/{job['id']}").is_success
    viewer.evaluate("video.loop = true")
    viewer.click(".shaka-play-button")
    viewer.sees_it_stop("This video has been deleted.")


def test_each_video_of_a_job_can_be_played_and_shared(server, watch):
    viewer = open_console(watch, server.url, server.film)
    viewer.click("[aria-label='Output to play'] button", "small")
    viewer.wait_for("video.currentSrc.includes('/small.mp4') && video.videoHeight === 144")
    viewer.click("main button", "Share")
    viewer.click("dialog button", "Make a link")
    viewer.can_see("Link to watch")

    friend = watch(viewer.evaluate("document.querySelector('pre[aria-label*=watch]').innerText"))
    friend.play()
    assert "/small.mp4" in friend.evaluate("video.currentSrc")


def test_the_controls_fit_a_phone_and_a_finger(server, watch):
    viewer = watch(share(server)["embedUrl"])
    viewer.wait_until_loaded()
    controls = """[...document.querySelectorAll('.shaka-bottom-controls :is(button, input)')]
        .map(control => [control.className, control.getBoundingClientRect().toJSON(),
                         control.scrollWidth > control.clientWidth + 1])
        .filter(([, box]) => box.width)"""
    for size in (DESKTOP, PHONE | {"width": 320}):
        viewer.page.set_viewport_size(size)
        viewer.wait_for(f"innerWidth === {size['width']}")
        hours = "document.querySelector('.shaka-current-time').textContent = '1:02:03 / 2:00:00'"
        shown = viewer.evaluate(f"({hours}, {controls})")
        names = " ".join(name for name, *_ in shown)
        assert "current-time" in names
        assert ("volume-bar" in names) == (size == DESKTOP)
        for name, box, is_clipped in shown:
            assert min(box["width"], box["height"]) >= 24, name
            assert 0 <= box["left"] < box["right"] <= size["width"], name
            assert not (is_clipped and "current-time" in name)
