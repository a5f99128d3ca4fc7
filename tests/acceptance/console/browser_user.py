"""A person at the console, in real Chromium, and the errors that the browser logs."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.service import ROOT, TIMEOUT, until

CONSOLE = ROOT / "src" / "transcoder" / "console"
AXE = CONSOLE / "node_modules" / "axe-core" / "axe.min.js"
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}

# Without a GPU, Chromium would emulate one at great cost.
_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=1000 * TIMEOUT)


def find_chromium():
    """The shell has the same engine, and builds no window for each user."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium(*flags, without=()):
    """While this is open its thread has a running loop, so `asyncio.run` needs another thread."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_chromium(),
            args=[*_FLAGS, *flags],
            ignore_default_args=list(without),
        )
        yield browser
        browser.close()


class BrowserUser:
    def __init__(self, browser, url, **options):
        defaults = {"viewport": DESKTOP, "locale": "en-US", "reduced_motion": "reduce"}
        self.url = url
        self.context = browser.new_context(base_url=url, **defaults | options)
        self.context.set_default_timeout(1000 * TIMEOUT)
        self.errors, self.requests, self._ignored = [], [], []
        self.context.on("console", self._on_console)
        self.context.on("weberror", lambda error: self.errors.append(str(error.error)))
        self.context.on("request", lambda request: self.requests.append(request))
        self.context.on("dialog", self._answer)
        self.page = self.context.new_page()

    def _on_console(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} ({message.location['url']})")

    def _answer(self, dialog):
        if dialog.type != "beforeunload":
            self.errors.append(f"A script opened a dialog: {dialog.message}")
        dialog.accept()

    def open(self, path="/"):
        self.page.goto(path)
        return self.page

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def can_see(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def sees_status(self, name):
        expect(self.page.get_by_role("status").get_by_text(name, exact=True)).to_be_visible()

    def sign_in(self, key):
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def pick(self, *files):
        with self.page.expect_file_chooser() as chooser:
            self.button("Choose files").click()
        chooser.value.set_files(files)

    def drop(self, *files):
        """As the desktop would, through the browser's own handling of a drag."""
        expect(self.page.get_by_role("heading", level=1)).to_be_visible()
        session = self.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, files)), "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            session.send(
                "Input.dispatchDragEvent", {"type": step, "x": 300, "y": 300, "data": data}
            )
        session.detach()

    def shown_job(self):
        self.page.wait_for_url("**/jobs/*")
        return {"id": urlsplit(self.page.url).path.rpartition("/")[2]}

    def wait_for_video(self, condition, within=None):
        video = (within or self.page).locator("video")
        until(lambda: video.evaluate(f"video => {condition}"), condition)

    def download(self, name):
        with self.page.expect_download() as download:
            self.link(name).click()
        return download.value

    def ignore_error(self, text):
        """For the errors that a test causes: the browser logs each refused request, maybe late."""
        self._ignored.append(text)

    def unexpected_errors(self):
        return [error for error in self.errors if not any(t in error for t in self._ignored)]

    def foreign_requests(self):
        own = (f"{self.url}/", f"blob:{self.url}/", "data:")
        return [request.url for request in self.requests if not request.url.startswith(own)]

    def accessibility_faults(self):
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        report = self.page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        return [
            f"{fault['id']}: {node['html'][:200]}: {node['failureSummary']}"
            for fault in report["violations"]
            if fault["impact"] in ("serious", "critical")
            for node in fault["nodes"][:5]
        ]

    def overflows(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")

    def check_page(self):
        """In both themes, anyone can use it, and it fits a phone."""
        for viewport, theme in ((PHONE, "dark"), (DESKTOP, "light")):
            self.page.set_viewport_size(viewport)
            self.page.emulate_media(color_scheme=theme)
            if "/docs" not in self.page.url and "/embed" not in self.page.url:
                expect(self.page.locator("html")).to_have_attribute("data-theme", theme)
            assert self.accessibility_faults() == [], (self.page.url, theme)
            assert not self.overflows(), (self.page.url, viewport)
