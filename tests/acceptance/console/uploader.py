"""A person who uploads in the console, over a line that a test can stall and cut."""

import random

from playwright.sync_api import expect

from tests.support.service import until

STALL_AT = 200_000  # Only an upload sends this much over one connection.
_SIZE = 8_000_003


class Uploader:
    def __init__(self, server, user, line, folder):
        self.server, self.user, self.line, self.folder = server, user, line, folder
        user.open().get_by_label("Remember on this device").check()
        user.sign_in("operator")
        self.choose("echo")  # That job type gives back what it was sent.

    @property
    def page(self):
        return self.user.page

    def choose(self, label):
        self.page.get_by_label(label, exact=True).check()

    def file(self, name="talk.mov", size=_SIZE):
        (path := self.folder / name).write_bytes(random.Random(name).randbytes(size))
        return path

    def row(self, name="talk.mov"):
        return (
            self.page.get_by_role("list", name="Uploads")
            .get_by_role("listitem")
            .filter(has_text=name)
        )

    def sees(self, text, name="talk.mov"):
        expect(self.row(name)).to_contain_text(text)

    def wait(self, condition, what):
        """Playwright handles the browser's events only during a call."""
        return until(lambda: self.page.evaluate("true") and condition(), what)

    def stop_clock(self):
        self.page.clock.install(time=0)
        self.user.open()
        self.choose("echo")
        self.page.clock.pause_at(3600)

    def begin(self, *files):
        """The first file's upload gets part of the way."""
        self.line.stall_after(STALL_AT)
        self.user.pick(*files)
        self.wait(self.line.stalled.is_set, "the upload to begin")

    def cut(self):
        """The service stores what had arrived."""
        self.line.cut()
        until(lambda: any(each["received"] for each in self.uploads()), "some bytes to be stored")

    def mend(self):
        self.line.stall_after()
        self.line.reconnect()

    def reopen(self):
        self.page.close()
        self.mend()
        self.user.page = self.user.context.new_page()
        self.user.requests.clear()
        self.user.open()

    def interrupt(self, *files):
        self.begin(*files)
        self.cut()
        self.reopen()
        self.sees("Interrupted", files[0].name)

    def give(self, file, name="talk.mov"):
        with self.page.expect_file_chooser() as chooser:
            self.row(name).get_by_role("button", name="Choose the file").click()
        chooser.value.set_files(file)

    def sent(self, method, path="/api/uploads"):
        return [each for each in self.user.requests if each.method == method and path in each.url]

    def has_resumed(self):
        offsets = [int(each.headers["upload-offset"]) for each in self.sent("PATCH")]
        return offsets[-1] > 0

    def uploads(self):
        return self.server.call("GET", "/api/uploads")["items"]

    def jobs(self):
        return self.server.call("GET", "/api/jobs")["items"]

    def only_job(self):
        job = self.user.shown_job()
        assert [each["id"] for each in self.jobs()] == [job["id"]]
        return self.server.job(job)

    def echoed(self, job):
        return self.server.download(self.server.complete(job), self.folder / "echoed").read_bytes()

    def ends_with(self, file):
        assert self.echoed(self.only_job()) == file.read_bytes()
