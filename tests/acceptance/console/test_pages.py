"""What holds for every page: anyone can use it, it fits a phone, and it loads little."""

import pytest
from playwright.sync_api import expect

from tests.acceptance.console.samples import dead_letter, scripted, subtitled_clip
from tests.acceptance.console.visitor import DESKTOP, PHONE
from tests.support.service import Cluster


@pytest.fixture(scope="module")
def site(tmp_path_factory, migrated):
    """A service with a job in each state."""
    folder = tmp_path_factory.mktemp("pages")
    with Cluster(folder, template=migrated) as cluster:
        site = cluster.serve(2, retry_delay=0.05)
        clip = subtitled_clip(folder / f"{'a_long_name_' * 12}.mkv", seconds=1, size="160x90")
        site.stream = site.submit(clip, preset="stream", metadata={"note": "word" * 50})
        site.dead = dead_letter(site, folder / "broken")
        site.wait(scripted(site, refuse=True))
        scripted(site, needs=["encoder:rare"])
        site.running = scripted(site, wait_for=str(folder / "never"))
        site.complete(site.stream)
        yield site


def examine(visitor):
    for viewport, theme in ((PHONE, "dark"), (DESKTOP, "light")):
        visitor.page.set_viewport_size(viewport)
        visitor.page.emulate_media(color_scheme=theme)
        if "/docs" not in visitor.page.url and "/embed" not in visitor.page.url:
            expect(visitor.page.locator("html")).to_have_attribute("data-theme", theme)
        assert visitor.accessibility_faults() == [], (visitor.page.url, theme)
        assert not visitor.overflows(), (visitor.page.url, viewport)


def test_no_page_has_a_serious_fault_of_access_or_runs_off_a_phone(site, visit):
    visitor = visit(site.url)
    for path, *signs in (
        ("/", "All that a video page needs", "Latest jobs"),
        ("/jobs", "Dead letter", "of 5"),
        ("/jobs?status=CANCELLED", "No jobs here"),
        ("/operations", "Healthy", "encoder:rare", "Postgres up"),
        (f"/jobs/{site.running['id']}", "1 task"),
        (f"/jobs/{site.dead['id']}", "Command and log"),
        (f"/jobs/{site.stream['id']}", "0 retries", "Checked:", "/ 0:01"),
    ):
        page = visitor.open(path)
        for sign in signs:
            visitor.sees(sign)
        examine(visitor)

    visitor.button("Share").click()
    link = page.get_by_role("group", name="link to watch").inner_text()
    examine(visitor)
    visitor.open(link)
    visitor.sees("/ 0:01")
    examine(visitor)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_swagger_ui_calls_the_api_from_this_hosts_own_files(site, visit, theme):
    visitor = visit(site.url, color_scheme=theme)
    page = visitor.open("/docs")
    page.get_by_text("List the workers").click()
    visitor.button("Try it out").click()
    visitor.button("Execute").click()
    visitor.sees(site.workers()[0]["id"])
    assert visitor.accessibility_faults() == []


def test_the_first_page_loads_little_script_and_the_player_only_on_demand(site, visit):
    visitor = visit(site.url)
    page = visitor.open()
    visitor.sees("Latest jobs")

    def script_bytes():
        return page.evaluate(
            """performance.getEntriesByType("resource").filter(({name}) => name.endsWith(".js"))
                .reduce((sum, file) => sum + file.encodedBodySize, 0)"""
        )

    first = script_bytes()
    assert 0 < first <= 150_000
    page.get_by_role("link", name="a_long_name").click()
    visitor.wait_for_video("video.readyState >= 2")
    assert script_bytes() > first + 100_000
