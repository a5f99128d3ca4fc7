"""The code in the manual runs as it is printed."""

import re
import shutil
import sys
from contextlib import suppress

import httpx
import pytest

from tests.acceptance.console.browser_user import CONSOLE, BrowserUser, chromium, find_chromium
from tests.acceptance.console.conftest import built_console  # noqa: F401 (A fixture.)
from tests.acceptance.console.viewer import Viewer
from tests.support import speech
from tests.support.clips import count_frames, make_clip
from tests.support.nginx import NGINX, start_nginx
from tests.support.service import ROOT, Process, free_port, until

LIBRARIES = [
    CONSOLE / "node_modules" / path
    for path in ("tus-js-client/dist/tus.min.js", "hls.js/dist/hls.min.js")
]
PAGE = "<input type=file><video muted autoplay></video>"


def code(page, language):
    (block,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return block


def start(cluster, name, command, **settings):
    process = Process(command, cluster.environment(**settings), cluster.folder / f"{name}.log")
    cluster.processes.append(process)
    return process


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url)


def start_proxy(cluster, service):
    port = free_port()
    server = code("integration.md", "nginx").replace("listen 8080", f"listen 127.0.0.1:{port}")
    server = server.replace("http://127.0.0.1:8000", service.url)
    return start_nginx(cluster, server, port)


@pytest.mark.skipif(
    not (NGINX and find_chromium() and all(path.exists() for path in LIBRARIES)),
    reason="needs nginx, Chromium, and scripts/console run",
)
@pytest.mark.usefixtures("built_console")  # The embed page is part of it.
def test_the_example_application_uploads_captions_plays_and_revokes_through_a_proxy(cluster):
    service = cluster.serve(allow_private_urls=True, speech_model=speech.model_folder())
    key = cluster.run("keys", "create", "my-app").stdout.strip()
    secret = cluster.run("keys", "webhook-secret", "my-app").stdout.strip()
    nginx, port = start_proxy(cluster, service), free_port()
    app = f"http://localhost:{port}"
    command = [sys.executable, "-B", "-m", "uvicorn", "--app-dir", ROOT / "examples/application"]
    command += ["app:app", "--port", str(port)]
    start(cluster, "app", command, url=nginx.url, api_key=key, webhook_secret=secret, APP_URL=app)
    until(lambda: answers(app), "the application")
    french = cluster.folder / "talk.fr.srt"
    french.write_text("1\n00:00:00,000 --> 00:00:01,000\nBonjour\n")

    with chromium() as browser:
        user = BrowserUser(browser, app)
        page = user.open("/")
        page.set_input_files("#video", speech.talk_video(cluster.folder / "leçon.mp4"))
        user.can_see("Encoded.")
        page.set_input_files("#subtitles", french)
        user.can_see("Subtitles added.")
        embed = page.get_attribute("#player", "src")
        viewer = Viewer(until(lambda: page.wait_for_timeout(1) or page.frame(url=embed), "player"))
        viewer.wait_for("video.readyState >= 2")
        tracks = viewer.evaluate("player.getTextTracks().map(track => track.language)")
        manifest = viewer.evaluate("player.getAssetUri()")
        assert httpx.get(manifest).status_code == 200
        assert sorted(tracks) == ["en", "fr"]

        user.button("Revoke").click()
        user.can_see("Revoked.")
        user.button("Watch").click()
        user.can_see("viewer-1 may no longer watch.")
        assert httpx.get(manifest).json()["code"] == "link_revoked"

        page.set_content(PAGE)
        for library in LIBRARIES:
            page.add_script_tag(path=library)
        page.add_script_tag(content=code("integration.md", "js"))
        page.set_input_files("input", make_clip(cluster.folder / "short.mov", size="160x90"))
        upload = httpx.post(f"{app}/uploads").json()
        page.evaluate("url => send(document.querySelector('input').files[0], url)", upload["url"])
        video = httpx.post(f"{app}/videos", params={"upload": upload["id"]}).json()["id"]
        until(lambda: httpx.get(f"{app}/jobs/{video}").json().get("playable"), "the webhook")
        link = httpx.post(f"{app}/videos/{video}/viewers/viewer-2").json()
        page.evaluate("url => play(url, document.querySelector('video'))", link["playbackUrl"])
        page.wait_for_function("document.querySelector('video').ended")

        assert page.evaluate("document.querySelector('video').videoWidth") == 160
        assert page.evaluate("localStorage.length") == 0
    assert link["playbackUrl"].startswith(f"{nginx.url}/api/links/")
    assert httpx.post(f"{app}/hooks/transcoder", json={}).status_code == 401
    service.http.headers["Authorization"] = f"Bearer {key}"
    hook = f"{app}/hooks/transcoder"
    stuck = service.submit(jobType="scripted", payload={"needs": ["absent"]}, webhookUrl=hook)
    service.call("POST", f"/api/jobs/{stuck['id']}/cancel")
    shown = until(lambda: httpx.get(f"{app}/jobs/{stuck['id']}").json(), "the webhook")
    assert shown["problem"] == "It was cancelled."
    assert "/api/jobs" in nginx.access_log.read_text()
    assert not re.search("/api/(links|upload-urls)/", nginx.access_log.read_text())


def test_the_clients_example_saves_a_result(service, cluster, small_clip):
    shutil.copy(small_clip, cluster.folder / "talk.mov")
    command = [sys.executable, "-c", code("client.md", "python")]

    example = start(cluster, "example", command, url=service.url)

    assert example.popen.wait() == 0
    assert "completed 100" in example.log
    assert count_frames(cluster.folder / "talk.mp4") == count_frames(small_clip)


def test_every_link_and_file_that_the_manual_names_exists():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, _, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", page.read_text()
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, (page.name, path, anchor)
    for page in ("architecture.md", "choices.md"):
        for path in re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs" / page).read_text()):
            assert (ROOT / "src/transcoder" / path).exists(), path
