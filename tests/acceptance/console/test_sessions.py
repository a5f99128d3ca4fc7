"""What ends with a key or a job, in a browser that keeps its back/forward cache as users' do."""

import json
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import Error, expect

from tests.acceptance.console.browser_user import chromium, find_chromium
from tests.acceptance.console.samples import scripted
from tests.acceptance.console.viewer import Viewer
from tests.support.service import Cluster, until

PLAIN_HTTP = "console.test"  # Not a secure context, so the browser ignores Clear-Site-Data.
PRIVATE = "payroll"

_STORED = "JSON.stringify([{...localStorage}, {...sessionStorage}])"
_ASKS_FOR_A_KEY = "!!document.querySelector('[type=password]')"
_IS_CACHED = """url => fetch(url, {cache: 'only-if-cached', mode: 'same-origin'})
    .then(reply => reply.ok, () => false)"""


@pytest.fixture(scope="module")
def browser(built_console):
    if find_chromium() is None:
        pytest.skip("there is no chromium on PATH")
    flags = ["--enable-bfcache", f"--host-resolver-rules=MAP {PLAIN_HTTP} 127.0.0.1"]
    with chromium(*flags, without=["--disable-back-forward-cache"]) as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("sessions"), template=migrated) as cluster:
        server = cluster.serve(1, api_key="operator")
        server.cluster = cluster
        yield server


def new_key(server):
    return SimpleNamespace(**json.loads(server.cluster.run("keys", "create", "--json").stdout))


def sign_in(user, key, *, remember=False):
    user.page.get_by_label("Remember on this device").set_checked(remember)
    user.sign_in(key)
    expect(user.button("Sign out")).to_be_visible()


def is_signed_out(page):
    expect(page.get_by_label("API key")).to_be_visible()
    assert PRIVATE not in page.content()
    assert "operator" not in page.evaluate(_STORED)


def go_back(page, condition):
    """Playwright's own waits do not follow a page out of the back/forward cache."""
    session = page.context.new_cdp_session(page)

    def evaluate(expression):
        return session.send("Runtime.evaluate", {"expression": expression})["result"].get("value")

    def is_met():
        with suppress(Error):  # The page is being replaced.
            return evaluate(condition)

    evaluate("setTimeout(() => history.back())")
    until(is_met, condition)
    return evaluate


def pause_an_upload(user, file):
    file.write_bytes(b"x" * 4_000_000)
    network = user.context.new_cdp_session(user.page)
    network.send("Network.enable")
    speeds = {"downloadThroughput": -1, "uploadThroughput": 20_000}
    network.send("Network.emulateNetworkConditions", {"offline": False, "latency": 0, **speeds})
    user.pick(file)
    until(lambda: file.name in user.page.evaluate(_STORED), "the upload to begin")
    user.page.get_by_role("button", name="Pause").click()


def resume_after(user, cluster, *change_of_keys):
    """The page's reading of its jobs is held meanwhile, or that could meet the refusal first."""
    user.page.route("**/api/jobs?*", lambda _: None)
    changed = cluster.run("keys", *change_of_keys)
    assert changed.returncode == 0
    user.page.get_by_role("button", name="Resume").click()
    user.page.unroute("**/api/jobs?*")
    return changed


@pytest.mark.parametrize("remember", [False, True])
def test_signing_out_signs_out_every_tab(server, visit, remember):
    job = scripted(server, PRIVATE)
    user = visit(server.url)
    first = user.open(f"/jobs/{job['id']}")
    sign_in(user, "operator", remember=remember)
    user.can_see(PRIVATE)
    user.page = away = user.context.new_page()
    user.open("/jobs")
    if not remember:
        sign_in(user, "operator")
    user.open("/assets/none.js")  # No script of ours runs here, so it hears of nothing.
    user.ignore_error("none.js")
    user.ignore_error("favicon")
    user.page = user.context.new_page()
    user.open("/jobs")
    if not remember:
        sign_in(user, "operator")
    expect(first.get_by_role("button", name="Delete", exact=True)).to_be_visible()

    user.button("Sign out").click()

    is_signed_out(user.page)
    is_signed_out(first)
    away.goto("/jobs")
    is_signed_out(away)


@pytest.mark.parametrize("remember", [False, True])
def test_back_does_not_undo_signing_out(server, visit, remember):
    job = server.complete(scripted(server, PRIVATE))
    user = visit(f"http://{PLAIN_HTTP}:{server.port}")
    page = user.open(f"/jobs/{job['id']}")
    sign_in(user, "operator", remember=remember)
    user.can_see(PRIVATE)
    page.evaluate("addEventListener('pageshow', () => (sessionStorage.restored = 'yes'), true)")
    user.open("/operations")
    user.button("Sign out").click()
    is_signed_out(page)

    evaluate = go_back(page, f"sessionStorage.restored && {_ASKS_FOR_A_KEY}")

    assert PRIVATE not in evaluate("document.documentElement.outerHTML")
    assert "operator" not in evaluate(_STORED)


def test_back_within_the_page_that_signed_out_asks_for_a_key(server, visit):
    job = server.complete(scripted(server, PRIVATE))
    user = visit(f"http://{PLAIN_HTTP}:{server.port}")
    page = user.open(f"/jobs/{job['id']}")
    sign_in(user, "operator")
    user.link("Jobs").click()
    user.button("Sign out").click()
    is_signed_out(page)
    page.evaluate("window.isLeft = true")

    evaluate = go_back(page, f"!window.isLeft && {_ASKS_FOR_A_KEY}")

    assert PRIVATE not in evaluate("document.documentElement.outerHTML")


@pytest.mark.parametrize("ending", ["signed out", "revoked", "tab closed", "left open"])
def test_nothing_of_an_earlier_key_remains_for_the_next(server, visit, tmp_path, ending):
    earlier, later = new_key(server), new_key(server)
    user = visit(server.url)
    first = user.open()
    sign_in(user, earlier.key)
    pause_an_upload(user, tmp_path / f"{PRIVATE}.mov")

    if ending == "signed out":
        user.button("Sign out").click()
    elif ending == "revoked":
        resume_after(user, server.cluster, "revoke", earlier.id)
        user.can_see("Your key is no longer accepted")
    else:
        if ending == "tab closed":
            first.close()
        user.page = user.context.new_page()
        user.open()
    if ending in ("signed out", "revoked"):
        is_signed_out(user.page)
        assert PRIVATE not in user.page.evaluate(_STORED)
    sign_in(user, later.key)

    user.can_see("Drop videos here")
    if ending == "left open":
        is_signed_out(first)
    for page in user.context.pages:
        remains = page.content() + page.evaluate(_STORED)
        assert PRIVATE not in remains
        assert earlier.key not in remains
    user.ignore_error("401")


def test_the_same_key_finds_its_upload_again_in_a_new_tab(server, visit, tmp_path):
    user = visit(server.url)
    first = user.open()
    sign_in(user, "operator")
    pause_an_upload(user, tmp_path / "mine.mov")
    first.close()

    user.page = user.context.new_page()
    user.open()
    sign_in(user, "operator")

    expect(user.page.get_by_role("list", name="Uploads")).to_contain_text("mine.mov")


def test_a_running_upload_cannot_hold_another_tab_signed_in(server, visit, tmp_path):
    user = visit(server.url)
    first = user.open()
    sign_in(user, "operator", remember=True)
    pause_an_upload(user, tmp_path / f"{PRIVATE}.mov")
    first.get_by_role("button", name="Resume").click()
    dialogs = []
    first.on("dialog", lambda dialog: dialogs.append(dialog.type))

    user.page = user.context.new_page()
    user.open()
    user.button("Sign out").click()

    is_signed_out(first)
    assert dialogs == []


def test_signing_out_empties_the_http_cache(server, visit, small_clip):
    job = server.complete(server.submit(small_clip, preset="stream"))
    user = visit(server.url)
    page = user.open(f"/jobs/{job['id']}")
    with page.expect_request_finished(lambda request: request.url.endswith(".m4s")) as segment:
        sign_in(user, "operator")
    until(lambda: page.evaluate(_IS_CACHED, segment.value.url), "the segment to be cached")

    user.button("Sign out").click()

    is_signed_out(page)
    until(lambda: not page.evaluate(_IS_CACHED, segment.value.url), "the cache to be emptied")
    user.ignore_error("ERR_CACHE_MISS")


def test_a_first_key_is_asked_for_and_inherits_no_upload(cluster, visit, tmp_path):
    user = visit(cluster.serve(0).url)
    page = user.open()
    pause_an_upload(user, tmp_path / f"{PRIVATE}.mov")

    key = resume_after(user, cluster, "create").stdout.strip()
    sign_in(user, key)

    user.can_see("Drop videos here")
    assert PRIVATE not in page.content() + page.evaluate(_STORED)
    user.ignore_error("401")


@pytest.mark.parametrize("way", ["reload", "back"])
@pytest.mark.parametrize("preset", ["stream", "360p"])
def test_a_shared_link_stops_playing_once_its_job_is_deleted(
    server, visit, small_clip, preset, way
):
    job = server.complete(server.submit(small_clip, preset=preset))
    link = server.call("POST", f"/api/jobs/{job['id']}/links", 201)["baseUrl"].split("/")[-2]
    fields = urlencode({"link": link, "path": job["result"]["outputs"][0]["path"]})
    user = visit(server.url)
    page = user.open(f"/embed#{fields}")
    Viewer(page).play()
    user.wait_for_video("video.ended")
    if way == "back":
        user.open("/healthz")

    assert server.http.delete(f"/api/jobs/{job['id']}").is_success

    if way == "back":
        evaluate = go_back(page, "!!document.querySelector('[role=alert]')")
    else:
        page.reload()
        user.can_see("This video has been deleted.")
        evaluate = page.evaluate
    assert evaluate("document.querySelector('video').readyState") == 0
    user.ignore_error("404")
