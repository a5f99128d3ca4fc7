"""Signing up a customer with no shell, and seeing what it used."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from transcoder.client import Client


def test_an_account_gets_a_key_and_its_usage_and_jobs_are_shown(cluster, visit):
    service = cluster.serve(1, api_key="operator")
    user = visit(service.url)
    page = user.open("/")
    user.sign_in("operator")

    user.link("Accounts").click()
    user.button("New account").click()
    page.get_by_label("Name").fill("<b>shop")
    page.get_by_label("Stored, in GB").fill("1.5")
    user.check_page()
    user.button("Create").click()
    user.button("New key").click()
    key = page.get_by_role("group", name="the new key").inner_text().strip()
    user.button("Show").click()
    user.can_see("whsec_")
    user.check_page()

    with Client(service.url, key) as client:
        assert client.caller().account.max_stored_bytes == 1_500_000_000
        for name in ("keep", "drop-1", "drop-2"):
            client.wait(client.submit(job_type="scripted", external_id=name))
        user.link("Its usage").click()
        expect(page.get_by_role("navigation", name="Totals")).to_contain_text("Jobs 3")
        expect(page.get_by_role("slider", name="Jobs by day").locator("i").last).to_be_visible()
        with page.expect_download() as download:
            user.button("CSV").click()
        assert "<b>shop" in download.value.path().read_text()
        user.check_page()

        user.link("Jobs").click()
        page.get_by_label("Search").fill("DROP")
        page.keyboard.press("Enter")
        user.can_see("of 2")
        user.check_page()
        user.button("Delete these").click()
        page.clock.pause_at(datetime.now(UTC) + timedelta(hours=1))  # So its message stays.
        user.button("Delete for good").click()
        user.can_see("Deleted 2 jobs.")
        assert [job.external_id for job in client.jobs().items] == ["keep"]
