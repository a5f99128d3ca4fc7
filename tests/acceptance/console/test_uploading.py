"""An upload ends as one job, of the right bytes and the right preset, whatever happens to it."""

import os
import re
import time

import pytest
from playwright.sync_api import expect

from tests.acceptance.console.browser_user import chromium, find_chromium
from tests.acceptance.console.uploader import STALL_AT, Uploader
from tests.support.relay import Relay
from tests.support.service import Cluster, until

PLAIN_HTTP = "console.test"  # Not a secure context, so it has no Web Locks and no crypto.subtle.


@pytest.fixture(scope="module")
def browser(built_console):
    if find_chromium() is None:
        pytest.skip("there is no chromium on PATH")
    with chromium(f"--host-resolver-rules=MAP {PLAIN_HTTP} 127.0.0.1") as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("uploading"), template=migrated) as cluster:
        yield cluster.serve(1, api_key="operator")


@pytest.fixture
def arrive(server, visit, tmp_path):
    """Gives a signed-in user on a line of their own. The service has no jobs or uploads."""
    server.call("POST", "/api/jobs/delete", json={"all": True})
    for upload in server.call("GET", "/api/uploads")["items"]:
        remove_upload(server, upload["id"])
    people = []

    def arrive(host="127.0.0.1"):
        people.append(Uploader(server, visit(f"http://{host}:{line.port}"), line, tmp_path))
        return people[-1]

    with Relay(server.port) as line:
        yield arrive
        for person in people:
            person.user.context.close()
            person.user.ignore_error("Failed to load resource")


def remove_upload(server, upload_id):
    """As its expiry would."""
    server.http.delete(f"/api/uploads/{upload_id}", headers={"Tus-Resumable": "1.0.0"})


def touch(file):
    os.utime(file, (time.time() + 3600,) * 2)


def test_the_preset_outlasts_a_lost_line_and_a_closed_page(arrive):
    ann = arrive()
    ann.choose("360p")
    ann.begin(file := ann.file())
    ann.cut()
    ann.sees("Connection lost")
    ann.reopen()

    ann.sees(re.compile("360p.*Interrupted"))
    expect(ann.page.get_by_label("stream", exact=True)).to_be_checked()
    command = ann.page.get_by_role("group", name="the curl command")
    expect(command).to_contain_text(re.compile(r"file=@talk.mov.*preset=360p", re.DOTALL))
    ann.user.check_page()
    ann.user.drop(file)

    assert ann.only_job()["payload"]["preset"] == "360p"
    assert ann.has_resumed()


def test_a_cut_line_and_a_busy_service_are_waited_out(arrive):
    ann = arrive()
    ann.begin(file := ann.file())
    ann.cut()
    ann.sees("Connection lost")
    ann.user.check_page()
    ann.page.route("**/api/uploads/*", lambda route: route.fulfill(status=503), times=1)
    ann.mend()

    ann.ends_with(file)
    assert len(ann.sent("POST")) == 1
    assert ann.has_resumed()


@pytest.mark.parametrize("page", ["stays open", "is closed"])
@pytest.mark.parametrize("lost", ["the last PATCH's reply", "the submit", "the submit's reply"])
def test_a_loss_after_the_last_byte_gives_one_job_by_itself(arrive, lost, page):
    ann = arrive()
    file, losses = ann.file(size=1000), []
    method, path = ("PATCH", "/api/uploads/*") if "PATCH" in lost else ("POST", "/api/jobs")

    def lose(route):
        request = route.request
        if request.method != method or losses:
            return route.fallback()
        if "reply" in lost:
            body = file.read_bytes() if method == "PATCH" else request.post_data_buffer
            url = request.url.removeprefix(ann.user.url)
            assert ann.server.http.request(
                method, url, headers=request.headers, content=body
            ).is_success
        ann.line.cut()
        losses.append(request)
        return route.abort()

    ann.page.route(f"**{path}", lose)
    ann.user.pick(file)
    ann.sees("It will resume by itself")

    if page == "stays open":
        ann.mend()
        ann.ends_with(file)
        assert len(ann.sent("PATCH")) == 1
        return
    ann.reopen()
    ann.user.can_see("1 file uploaded: 1 completed")
    ann.user.pick(file)  # As people do, who last saw it unfinished.
    ann.user.can_see("talk.mov has its job already")
    (job,) = ann.jobs()
    assert ann.echoed(job) == file.read_bytes()
    assert ann.sent("PATCH") == []


def test_a_stall_with_no_reset_is_noticed_and_the_upload_resumes(arrive):
    ann = arrive()
    ann.stop_clock()
    ann.begin(file := ann.file())
    ann.line.stall_after()  # A new connection would work.

    def run_until(condition, what):
        until(lambda: condition() or ann.page.clock.run_for(1000), what)

    run_until(lambda: "Nothing is getting through" in ann.row().inner_text(), "the row to say so")
    assert "left" not in ann.row().inner_text()
    run_until(lambda: ann.sent("HEAD"), "another connection")
    ann.page.clock.resume()

    ann.ends_with(file)
    assert len(ann.sent("POST")) == 1


def test_a_line_that_moves_only_every_30_seconds_gets_through(arrive):
    ann, held = arrive(), []
    ann.stop_clock()
    ann.page.route(
        "**/api/uploads/*",
        lambda route: held.append(route) if route.request.method == "PATCH" else route.fallback(),
    )
    ann.user.pick(file := ann.file(size=1000))
    ann.wait(lambda: held, "the first try")
    ann.page.clock.run_for(20_000)
    ann.sees("The connection has stalled")
    ann.page.clock.run_for(1000)
    ann.wait(lambda: held[1:], "the second try")

    ann.page.clock.run_for(30_000)
    held[1].fallback()
    ann.page.clock.resume()

    ann.wait(lambda: ann.jobs() or held[2:], "the job")
    assert len(held) == 2
    ann.ends_with(file)


@pytest.mark.parametrize("host", ["127.0.0.1", PLAIN_HTTP])
def test_another_tab_shows_an_upload_as_running_until_its_tab_is_gone(arrive, host):
    ann = arrive(host)
    assert ann.page.evaluate("'locks' in navigator") == (host != PLAIN_HTTP)
    ann.begin(file := ann.file())
    first, ann.user.page = ann.page, ann.user.context.new_page()
    ann.user.open()

    ann.sees(re.compile("echo.*Running in another tab"))
    ann.user.pick(file)
    ann.user.can_see("talk.mov is already on its way in another tab")
    first.get_by_role("button", name="Pause").click()
    ann.sees("Paused in another tab")
    expect(ann.row().get_by_role("button")).to_have_count(0)
    if host != PLAIN_HTTP:
        ann.user.check_page()
    ann.cut()
    ann.mend()

    first.close()
    ann.sees("Interrupted")
    ann.give(file)
    ann.ends_with(file)
    assert ann.has_resumed()


def test_another_tab_sees_an_upload_end(arrive):
    ann = arrive()
    ann.begin(ann.file())
    ann.user.page = ann.user.context.new_page()
    ann.user.open()
    ann.sees("Running in another tab")

    ann.cut()
    ann.mend()

    expect(ann.row()).to_have_count(0)
    assert len(ann.jobs()) == 1


def test_every_file_that_was_on_its_way_is_listed_after_the_page_was_closed(arrive):
    ann = arrive()
    small = ann.file("small.mov", 10)
    files = [ann.file(f"lesson {n}.mov") for n in range(5)]
    ann.begin(small, *files)
    ann.user.can_see("1 file uploaded")
    ann.sees("Waiting", "lesson 4")
    ann.user.check_page()
    ann.cut()
    ann.reopen()
    for file in files:
        ann.sees(re.compile("echo.*Interrupted"), file.name)

    ann.row("lesson 4").get_by_role("button", name="Discard").click()
    ann.user.pick(small, *files[:4])

    ann.user.can_see("5 files uploaded: 5 completed")
    expect(ann.row("lesson")).to_have_count(0)
    made = [(job["filename"], ann.echoed(job)) for job in ann.jobs()]
    assert sorted(made) == [(file.name, file.read_bytes()) for file in (*files[:4], small)]


def test_each_of_seven_files_shows_how_it_ended(arrive):
    ann = arrive()
    broken = [ann.file(f"broken {n}.mov", 100) for n in range(2)]
    ann.choose("360p")
    ann.user.pick(*broken)
    ann.user.can_see("2 files uploaded")
    ann.choose("echo")
    ann.user.pick(*(ann.file(f"good {n}.mov", 100) for n in range(5)))
    ann.user.can_see("7 files uploaded")

    ann.page.reload()

    ann.user.can_see("7 files uploaded: 5 completed, 2 failed")
    for file in broken:
        row = ann.page.get_by_role("listitem").filter(has=ann.user.link(file.name))
        expect(row).to_contain_text("Failed")
    ann.user.check_page()
    ann.user.button("Dismiss").click()
    expect(ann.page.get_by_role("link", name=re.compile(r"\.mov$"))).to_have_count(5)


def test_a_file_that_is_removed_is_asked_for_and_resumes_under_another_name(arrive):
    ann = arrive()
    ann.begin(file := ann.file())
    moved = file.rename(ann.folder / "moved.mov")
    ann.cut()
    ann.mend()

    ann.sees("The file has been moved or removed")
    ann.user.check_page()
    ann.give(moved)

    ann.ends_with(moved)
    assert ann.has_resumed()


@pytest.mark.parametrize("when", ["while it is sent", "while the page is closed"])
def test_a_file_with_a_new_date_and_the_same_bytes_resumes(arrive, when):
    ann = arrive()
    file = ann.file()
    if when == "while it is sent":
        ann.begin(file)
        touch(file)
        ann.cut()
        ann.mend()
        ann.sees("The file has changed since it was chosen")
    else:
        ann.interrupt(file)
        touch(file)

    ann.user.pick(file)

    ann.ends_with(file)
    assert ann.has_resumed()
    assert ann.uploads() == []
    ann.user.link("Upload").click()
    ann.user.can_see("Latest jobs")
    expect(ann.row()).to_have_count(0)


@pytest.mark.parametrize("way", ["dropped", "chosen for the row"])
def test_another_file_of_the_same_name_size_and_date_is_never_spliced(arrive, way):
    ann = arrive()
    ann.interrupt(file := ann.file())
    content, before = bytearray(file.read_bytes()), file.stat()
    content[STALL_AT // 2] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    ann.line.stall_after(STALL_AT)

    if way == "dropped":
        ann.choose("echo")
        ann.user.drop(file)
        ann.user.can_see("Another file of that name")
        expect(ann.row()).to_contain_text(["Interrupted", "Another file"])
        assert ann.user.accessibility_faults() == []
    else:
        ann.give(file)
        ann.user.can_see("The file has changed, so it starts over")
        expect(ann.row()).to_have_count(1)
    ann.wait(ann.line.stalled.is_set, "the new upload to begin")
    ann.line.cut()
    ann.mend()

    ann.ends_with(file)


def test_a_difference_past_the_first_request_is_found_too(arrive):
    ann = arrive()
    file, chunk = ann.file(size=34_000_000), 32 * 2**20
    ann.page.route("**/api/jobs", lambda route: route.fulfill(status=403), times=1)
    ann.user.pick(file)
    ann.sees("answered 403")
    before = file.stat()
    with file.open("r+b") as content:
        content.seek(chunk + 5)
        content.write(b"other")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    ann.user.pick(file)

    ann.ends_with(file)


@pytest.mark.parametrize("when", ["while it is sent", "before the submit"])
def test_an_upload_that_expires_says_so_and_starts_over(arrive, when):
    ann = arrive()
    file = ann.file()
    if when == "while it is sent":
        ann.begin(file)
        ann.cut()
    else:
        ann.page.route("**/api/jobs", lambda route: route.abort())
        ann.user.pick(file)
        ann.wait(lambda: ann.sent("POST", "/api/jobs"), "the submit")
    remove_upload(ann.server, ann.uploads()[0]["id"])
    ann.page.unroute("**/api/jobs")
    ann.mend()

    ann.sees("The upload has expired")
    if when == "while it is sent":
        ann.user.check_page()
    ann.user.button("Start over").click()

    ann.ends_with(file)


def test_an_upload_that_expired_while_the_page_was_closed_says_so(arrive):
    ann = arrive()
    ann.interrupt(file := ann.file())
    remove_upload(ann.server, ann.uploads()[0]["id"])

    ann.page.reload()

    ann.sees("The upload has expired")
    ann.give(file)
    ann.ends_with(file)


def test_the_bytes_of_a_refused_job_serve_another_choice(arrive):
    ann = arrive()
    ann.choose("OCR")
    ann.page.get_by_label("Languages").fill("klingon")
    ann.user.pick(file := ann.file(size=1000))
    expect(ann.user.button("Try with OCR (klingon)")).to_be_visible()
    ann.user.check_page()

    ann.choose("echo")
    ann.user.button("Try with echo").click()

    ann.ends_with(file)
    assert len(ann.sent("PATCH")) == 1


def test_cancelling_removes_the_bytes_and_the_row_for_good(arrive):
    ann = arrive()
    ann.begin(ann.file())

    ann.user.button("Cancel the upload").click()

    ann.wait(lambda: ann.uploads() == [], "the upload to be removed")
    assert "talk.mov" not in ann.page.evaluate("JSON.stringify(localStorage)")
