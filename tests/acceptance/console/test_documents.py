"""Reading what OCR made of a document."""

import pytest
from playwright.sync_api import expect

from tests.integration.ocr.documents import Writer, landscape_image, prose
from tests.support.service import Cluster, until

ROWS = [["Item", "Count", "Price"], ["Lantern", "12", "4.50"], ["Delivery", "", "19.00"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    folder = tmp_path_factory.mktemp("documents")
    invoice = Writer(folder / "invoice.pdf").heading("Invoice").text(prose(1, 2))
    invoice.table(ROWS, [150, 80, 80], is_ruled=True).next_page()
    invoice.heading("Harbour").text(prose(2, 2)).image(landscape_image(), 270, 150).save()
    with Cluster(folder, template=migrated) as cluster:
        server = cluster.serve(1)
        server.invoice = server.complete(server.submit(invoice.path, jobType="ocr"))
        yield server


@pytest.mark.parametrize("has_clipboard_api", [True, False])
def test_a_table_keeps_its_empty_cell_on_the_page_and_when_copied(server, visit, has_clipboard_api):
    user = visit(server.url, permissions=["clipboard-read", "clipboard-write"])
    page = user.open(f"/jobs/{server.invoice['id']}")
    expect(page.get_by_role("cell")).to_have_text([cell for row in ROWS for cell in row])
    price, amount = (page.get_by_role("cell", name=text) for text in ("Price", "19.00"))
    assert price.bounding_box()["x"] == amount.bounding_box()["x"]
    if has_clipboard_api:
        user.check_page()
    else:  # As over plain HTTP.
        page.evaluate("navigator.clipboard.writeText = undefined")

    def copies(button, is_right):
        user.button(button).click()
        until(lambda: is_right(page.evaluate("navigator.clipboard.readText()")), button)

    table = "\n".join(map("\t".join, ROWS))
    copies("Copy the table", lambda text: text == table)
    copies("Copy the page's text", lambda text: text == f"Invoice\n\n{prose(1, 2)}\n\n{table}")


def test_a_page_whose_image_is_slow_never_shows_the_last_pages(server, visit):
    user = visit(server.url)
    page = user.open(f"/jobs/{server.invoice['id']}")
    expect(page.get_by_role("img", name="Page 1")).to_be_visible()
    held = []
    page.route("**/pages/page_0002.jpg", lambda route: held.append(route))

    user.button("Next page").click()
    expect(page.get_by_role("group", name="Recognised text")).to_contain_text("Harbour")
    user.can_see("Loading the page's image")
    expect(page.locator(".sheet :is(img, rect):visible")).to_have_count(0)

    until(lambda: page.title() and held, "the request").pop().abort()
    user.button("Try again").click()
    until(lambda: page.title() and held, "another request").pop().continue_()
    expect(page.get_by_role("img", name="Page 2")).to_be_visible()
    expect(page.locator(".sheet rect")).to_have_count(3)
    user.ignore_error("page_0002.jpg")


def test_the_html_shows_its_figures_when_served_and_when_saved_alone(server, visit, tmp_path):
    user = visit(server.url)
    user.open(f"/jobs/{server.invoice['id']}")
    user.download("Download result.html").save_as(saved := tmp_path / "alone.html")
    for address in (f"/api/jobs/{server.invoice['id']}/files/result.html", saved.as_uri()):
        assert user.open(address).locator("figure img").evaluate("img => img.naturalWidth") > 1000
    user.requests[:] = [each for each in user.requests if each.url != saved.as_uri()]
    user.ignore_error("favicon")
