"""Finding a job in the list, and coming back to the same rows."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.acceptance.console.samples import scripted
from tests.support.service import Cluster, until

_ROWS_IN_VIEW = """rows => rows.filter(row => {
    const {top, bottom} = row.getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight;
}).map(row => row.querySelector("a").innerText)"""


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    """With no worker, so that its jobs stay as they are."""
    with Cluster(tmp_path_factory.mktemp("list"), template=migrated) as cluster:
        yield cluster.serve(0)


def add_jobs(server, name, numbers):
    return [scripted(server, f"{name}-{number}") for number in numbers]


def rows_of(page):
    return page.get_by_role("list", name="Jobs").get_by_role("listitem")


def sees_rows(page, name, numbers):
    expect(rows_of(page).get_by_role("link")).to_have_text([f"{name}-{n}" for n in numbers])


def delete_shown_job(user):
    user.button("Delete").click()
    user.button("Delete for good").click()


def test_back_and_a_reload_show_the_same_rows_though_jobs_have_arrived(server, visit):
    add_jobs(server, "scrolled", range(20))
    user = visit(server.url, viewport={"width": 1280, "height": 500})
    page = user.open("/jobs?search=scrolled")
    expect(rows_of(page)).to_have_count(20)

    def in_view():
        return rows_of(page).evaluate_all(_ROWS_IN_VIEW)

    user.link("scrolled-8").evaluate("link => link.scrollIntoView({block: 'center'})")
    seen = in_view()
    assert "scrolled-19" not in seen
    user.link("scrolled-8").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("scrolled-8")
    add_jobs(server, "scrolled", [20, 21])
    page.go_back()
    until(lambda: in_view() == seen, "the same rows after Back")

    page.reload()
    until(lambda: in_view() == seen, "the same rows after a reload")

    user.link("scrolled-8").click()
    user.link("Jobs").click()
    expect(user.link("scrolled-21")).to_be_in_viewport()


def test_a_job_is_found_by_its_file_name_or_its_external_id(server, visit, tmp_path):
    (file := tmp_path / "Été à Paris.mov").write_bytes(b"x")
    server.submit(file, jobType="echo", externalId="order-77")
    other = scripted(server, "order-78")
    user = visit(server.url)
    page = user.open("/jobs?externalId=order-77")
    expect(rows_of(page)).to_have_count(1)
    expect(rows_of(page)).to_contain_text("Été à Paris.mov")
    expect(rows_of(page)).to_contain_text("order-77")

    page.get_by_label("External id").press("Escape")  # It empties the field, as its X does.
    expect(user.link("order-78")).to_be_visible()
    assert urlsplit(page.url).query == ""

    page.get_by_label("Search").fill("été à")
    page.keyboard.press("Enter")
    expect(rows_of(page).get_by_role("link")).to_have_text([file.name])

    page.get_by_label("Search").fill(other["id"])
    page.keyboard.press("Enter")
    user.link("Open the job with this id").click()
    assert user.shown_job()["id"] == other["id"]


def test_deleting_a_job_returns_to_its_page_and_filter(server, visit):
    add_jobs(server, "deleted", range(27))
    user = visit(server.url)
    page = user.open("/jobs?search=deleted")
    user.button("Older").click()
    sees_rows(page, "deleted", [1, 0])
    second_page = page.url

    user.link("deleted-1").click()
    page.wait_for_url("**/jobs/*")
    page.reload()
    delete_shown_job(user)
    sees_rows(page, "deleted", [0])
    assert page.url == second_page

    user.link("deleted-0").click()  # The page is empty without it.
    delete_shown_job(user)
    sees_rows(page, "deleted", range(26, 1, -1))
    assert parse_qs(urlsplit(page.url).query) == {"search": ["deleted"]}
    user.ignore_error("404")  # A reading may have been on its way.


def test_paging_repeats_no_row_while_jobs_arrive(server, visit):
    add_jobs(server, "paged", range(53))
    user = visit(server.url)
    page = user.open("/jobs?search=paged")
    user.button("Older").click()
    sees_rows(page, "paged", range(27, 2, -1))

    add_jobs(server, "paged", range(53, 58))
    user.button("Older").click()
    sees_rows(page, "paged", [2, 1, 0])
    user.can_see("Page 3: 3 of 58 jobs")

    page.reload()
    user.button("Newer").click()
    sees_rows(page, "paged", range(27, 2, -1))
    user.button("Newer").click()
    sees_rows(page, "paged", range(57, 32, -1))

    user.open("/jobs?search=paged&page=99")
    sees_rows(page, "paged", range(7, -1, -1))
