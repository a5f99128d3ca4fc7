"""What ends with a key or a job, in a browser that keeps its back/forward cache as users' do."""

import json
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import Error, expect

from tests.acceptance.console.samples import scripted
from tests.acceptance.console.visitor import chromium, find_chromium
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
def site(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("sessions"), template=migrated) as cluster:
        site = cluster.serve(1, api_key="operator")
        site.cluster = cluster
        yield site


def new_key(site):
    return SimpleNamespace(**json.loads(site.cluster.run("keys", "create", "--json").stdout))


def sign_in(visitor, key, *, remember=False):
    visitor.page.get_by_label("Remember on this device").set_checked(remember)
    visitor.sign_in(key)
    expect(visitor.button("Sign out")).to_be_visible()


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


def pause_an_upload(visitor, file):
    file.write_bytes(b"x" * 4_000_000)
    network = visitor.context.new_cdp_session(visitor.page)
    network.send("Network.enable")
    speeds = {"downloadThroughput": -1, "uploadThroughput": 20_000}
    network.send("Network.emulateNetworkConditions", {"offline": False, "latency": 0, **speeds})
    visitor.pick(file)
    until(lambda: file.name in visitor.page.evaluate(_STORED), "the upload to begin")
    visitor.page.get_by_role("button", name="Pause").click()


@pytest.mark.parametrize("remember", [False, True])
def test_signing_out_signs_out_every_tab(site, visit, remember):
    job = scripted(site, PRIVATE)
    visitor = visit(site.url)
    first = visitor.open(f"/jobs/{job['id']}")
    sign_in(visitor, "operator", remember=remember)
    visitor.sees(PRIVATE)
    visitor.page = away = visitor.context.new_page()
    visitor.open("/jobs")
    if not remember:
        sign_in(visitor, "operator")
    visitor.open("/assets/none.js")  # No script of ours runs here, so it hears of nothing.
    visitor.forgive("404")
    visitor.page = visitor.context.new_page()
    visitor.open("/jobs")
    if not remember:
        sign_in(visitor, "operator")
    expect(first.get_by_role("button", name="Delete", exact=True)).to_be_visible()

    visitor.button("Sign out").click()

    is_signed_out(visitor.page)
    is_signed_out(first)
    away.goto("/jobs")
    is_signed_out(away)


@pytest.mark.parametrize("remember", [False, True])
def test_back_does_not_undo_signing_out(site, visit, remember):
    job = site.complete(scripted(site, PRIVATE))
    visitor = visit(f"http://{PLAIN_HTTP}:{site.port}")
    page = visitor.open(f"/jobs/{job['id']}")
    sign_in(visitor, "operator", remember=remember)
    visitor.sees(PRIVATE)
    page.evaluate("addEventListener('pageshow', () => (sessionStorage.restored = 'yes'), true)")
    visitor.open("/operations")
    visitor.button("Sign out").click()
    is_signed_out(page)

    evaluate = go_back(page, f"sessionStorage.restored && {_ASKS_FOR_A_KEY}")

    assert PRIVATE not in evaluate("document.documentElement.outerHTML")
    assert "operator" not in evaluate(_STORED)


def test_back_within_the_page_that_signed_out_asks_for_a_key(site, visit):
    job = site.complete(scripted(site, PRIVATE))
    visitor = visit(f"http://{PLAIN_HTTP}:{site.port}")
    page = visitor.open(f"/jobs/{job['id']}")
    sign_in(visitor, "operator")
    visitor.link("Jobs").click()
    visitor.button("Sign out").click()
    is_signed_out(page)
    page.evaluate("window.isLeft = true")

    evaluate = go_back(page, f"!window.isLeft && {_ASKS_FOR_A_KEY}")

    assert PRIVATE not in evaluate("document.documentElement.outerHTML")


@pytest.mark.parametrize("ending", ["signed out", "revoked", "tab closed", "left open"])
def test_nothing_of_an_earlier_key_remains_for_the_next(site, visit, tmp_path, ending):
    earlier, later = new_key(site), new_key(site)
    visitor = visit(site.url)
    first = visitor.open()
    sign_in(visitor, earlier.key)
    pause_an_upload(visitor, tmp_path / f"{PRIVATE}.mov")

    if ending == "signed out":
        visitor.button("Sign out").click()
    elif ending == "revoked":
        assert site.cluster.run("keys", "revoke", earlier.id).returncode == 0
        visitor.page.get_by_role("button", name="Resume").click()
        visitor.sees("Your key is no longer accepted")
    else:
        if ending == "tab closed":
            first.close()
        visitor.page = visitor.context.new_page()
        visitor.open()
    if ending in ("signed out", "revoked"):
        is_signed_out(visitor.page)
        assert PRIVATE not in visitor.page.evaluate(_STORED)
    sign_in(visitor, later.key)

    visitor.sees("Drop videos here")
    if ending == "left open":
        is_signed_out(first)
    for page in visitor.context.pages:
        remains = page.content() + page.evaluate(_STORED)
        assert PRIVATE not in remains
        assert earlier.key not in remains
    visitor.forgive("401")


def test_the_same_key_finds_its_upload_again_in_a_new_tab(site, visit, tmp_path):
    visitor = visit(site.url)
    first = visitor.open()
    sign_in(visitor, "operator")
    pause_an_upload(visitor, tmp_path / "mine.mov")
    first.close()

    visitor.page = visitor.context.new_page()
    visitor.open()
    sign_in(visitor, "operator")

    expect(visitor.page.get_by_role("list", name="Uploads")).to_contain_text("mine.mov")


def test_a_running_upload_cannot_hold_another_tab_signed_in(site, visit, tmp_path):
    visitor = visit(site.url)
    first = visitor.open()
    sign_in(visitor, "operator", remember=True)
    pause_an_upload(visitor, tmp_path / f"{PRIVATE}.mov")
    first.get_by_role("button", name="Resume").click()
    dialogs = []
    first.on("dialog", lambda dialog: dialogs.append(dialog.type))

    visitor.page = visitor.context.new_page()
    visitor.open()
    visitor.button("Sign out").click()

    is_signed_out(first)
    assert dialogs == []


def test_signing_out_empties_the_http_cache(site, visit, small_clip):
    job = site.complete(site.submit(small_clip, preset="stream"))
    visitor = visit(site.url)
    page = visitor.open(f"/jobs/{job['id']}")
    with page.expect_request_finished(lambda request: request.url.endswith(".m4s")) as segment:
        sign_in(visitor, "operator")
    until(lambda: page.evaluate(_IS_CACHED, segment.value.url), "the segment to be cached")

    visitor.button("Sign out").click()

    is_signed_out(page)
    until(lambda: not page.evaluate(_IS_CACHED, segment.value.url), "the cache to be emptied")
    visitor.forgive("ERR_CACHE_MISS")


def test_a_first_key_is_asked_for_and_inherits_no_upload(cluster, visit, tmp_path):
    visitor = visit(cluster.serve(0).url)
    page = visitor.open()
    pause_an_upload(visitor, tmp_path / f"{PRIVATE}.mov")
    key = cluster.run("keys", "create").stdout.strip()

    page.get_by_role("button", name="Resume").click()
    sign_in(visitor, key)

    visitor.sees("Drop videos here")
    assert PRIVATE not in page.content() + page.evaluate(_STORED)
    visitor.forgive("401")


@pytest.mark.parametrize("way", ["reload", "back"])
@pytest.mark.parametrize("preset", ["stream", "360p"])
def test_a_shared_link_stops_playing_once_its_job_is_deleted(site, visit, small_clip, preset, way):
    job = site.complete(site.submit(small_clip, preset=preset))
    link = site.call("POST", f"/api/jobs/{job['id']}/links", 201)["baseUrl"].split("/")[-2]
    fields = urlencode({"link": link, "path": job["result"]["outputs"][0]["path"]})
    visitor = visit(site.url)
    page = visitor.open(f"/embed#{fields}")
    visitor.button("Play").click()
    visitor.wait_for_video("video.ended")
    if way == "back":
        visitor.open("/healthz")

    assert site.http.delete(f"/api/jobs/{job['id']}").is_success

    if way == "back":
        evaluate = go_back(page, "!!document.querySelector('[role=alert]')")
    else:
        page.reload()
        visitor.sees("could not be loaded")
        evaluate = page.evaluate
    assert evaluate("document.querySelector('video').readyState") == 0
    visitor.forgive("404")
