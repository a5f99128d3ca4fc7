"""What holds for every page: anyone can use it, it fits a phone, and it loads little."""

import pytest

from tests.acceptance.console.samples import dead_letter, scripted, subtitled_clip
from tests.support.service import Cluster


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    """A service with a job in each state."""
    folder = tmp_path_factory.mktemp("pages")
    with Cluster(folder, template=migrated) as cluster:
        server = cluster.serve(2, retry_delay=0.05)
        clip = subtitled_clip(folder / f"{'a_long_name_' * 12}.mkv", seconds=1, size="160x90")
        server.stream = server.submit(clip, preset="stream", metadata={"note": "word" * 50})
        server.dead = dead_letter(server, folder / "broken")
        server.wait(scripted(server, refuse=True))
        scripted(server, needs=["encoder:rare"])
        server.running = scripted(server, wait_for=str(folder / "never"))
        server.complete(server.stream)
        yield server


def test_no_page_has_a_serious_fault_of_access_or_runs_off_a_phone(server, visit):
    user = visit(server.url)
    for path, *signs in (
        ("/", "All that a video page needs", "Latest jobs"),
        ("/jobs", "Dead letter", "of 5"),
        ("/jobs?status=CANCELLED", "No jobs here"),
        ("/operations", "Healthy", "the encoder rare", "Postgres up"),
        ("/accounts", "New account"),
        (f"/jobs/{server.running['id']}", "1 task"),
        (f"/jobs/{server.dead['id']}", "Command and log"),
        (f"/jobs/{server.stream['id']}", "0 retries", "Checked:", "/ 0:01"),
    ):
        page = user.open(path)
        for sign in signs:
            user.can_see(sign)
        user.check_page()

    user.button("Share").click()
    user.button("Make a link").click()
    link = page.get_by_role("group", name="link to watch").inner_text()
    user.check_page()
    user.open(link)
    user.can_see("/ 0:01")
    user.check_page()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_swagger_ui_calls_the_api_from_this_hosts_own_files(server, visit, theme):
    user = visit(server.url, color_scheme=theme)
    page = user.open("/docs")
    page.get_by_text("List the workers").click()
    user.button("Try it out").click()
    user.button("Execute").click()
    user.can_see(server.workers()[0]["id"])
    assert user.accessibility_faults() == []


def test_the_first_page_loads_little_script_and_the_player_only_on_demand(server, visit):
    user = visit(server.url)
    page = user.open()
    user.can_see("Latest jobs")

    def script_bytes():
        return page.evaluate(
            """performance.getEntriesByType("resource").filter(({name}) => name.endsWith(".js"))
                .reduce((sum, file) => sum + file.encodedBodySize, 0)"""
        )

    first = script_bytes()
    assert 0 < first <= 150_000
    page.get_by_role("link", name="a_long_name").click()
    user.wait_for_video("video.readyState >= 2")
    assert script_bytes() > first + 100_000
