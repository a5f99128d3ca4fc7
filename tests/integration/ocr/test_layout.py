"""Headings, columns, tables, lists and figures, from a text layer and from a scan alike."""

from base64 import b64encode

import pytest
from PIL import Image, ImageChops, ImageStat

from tests.integration.ocr.documents import Writer, error_rate, landscape_image, prose, render_pages

ROWS = [
    ["Item", "Count", "Price", "Place"],
    ["Blue lantern", "12", "4.50", "North"],
    ["Rope", "7", "19.00", "South"],
    ["Brass compass", "3", "120.25", "East"],
]


@pytest.fixture(params=["layer", "scan"])
def read_both_ways(request, read):
    async def either(writer):
        path = writer.save().path
        if request.param == "scan":
            (image,) = render_pages(path)
            path = path.with_suffix(".tif")
            image.rotate(0.6, Image.Resampling.BILINEAR, fillcolor=255).save(path)
        return await read(path)

    return either


async def test_each_kind_of_block_is_labelled(read_both_ways, tmp_path):
    writer = Writer(tmp_path / "notes.pdf").heading("Quarterly Notes").text(prose(1, 2))
    writer.heading("Stock by warehouse", 16).table(ROWS, [150, 80, 80, 100], is_ruled=True)
    writer.text(prose(2, 1)).table(ROWS, [150, 80, 80, 100], is_ruled=False)
    writer.text("Things to pack", font="VeraBd")
    for item in ("Some warm clothes", prose(3, 2)):
        writer.canvas.circle(80, writer.y - 11, 2, fill=1)
        writer.text(item, x=92, after=2)
    writer.text("3. Open the gate", after=2).text("4. Cross the bridge")
    writer.columns([prose(4, 2)], [prose(5, 2)], [prose(6, 2)], gutter=14, size=9)
    run = await read_both_ways(writer)
    assert [(block["label"], block.get("level")) for block in run.blocks] == [
        ("heading", 1),
        ("paragraph", None),
        ("heading", 2),
        ("table", None),
        ("paragraph", None),
        ("table", None),
        ("heading", 3),
        *[("list_item", None)] * 4,
        *[("paragraph", None)] * 3,
    ]
    assert error_rate(writer.all_text, run.text.replace("• ", "")) < 0.01
    assert run.blocks[3]["rows"] == run.blocks[5]["rows"] == ROWS
    markdown = run.files["result.md"].read_text()
    assert markdown.startswith("# Quarterly Notes\n\nThe ")
    assert "\n| Rope | 7 | 19.00 | South |\n" in markdown
    assert "\n- Some warm clothes\n- The " in markdown
    assert '<li value="3">Open the gate</li>' in run.files["result.html"].read_text()


@pytest.mark.parametrize("is_ruled", [True, False])
async def test_an_empty_cell_keeps_its_column(read_both_ways, tmp_path, is_ruled):
    rows = [
        ["Item", "Count", "Price", "Note"],
        ["Blue lantern", "12", "4.50", ""],
        ["Delivery", "", "19.00", ""],
        ["Samples", "", "", ""],
        ["Brass compass", "3", "", "Gift"],
        ["", "", "73.00", ""],
    ]
    writer = Writer(tmp_path / "invoice.pdf").text(prose(1, 1))
    run = await read_both_ways(writer.table(rows, [150, 80, 80, 100], is_ruled).text(prose(2, 1)))
    assert [block.get("rows") for block in run.blocks] == [None, rows, None]
    assert "\n| Delivery |  | 19.00 |  |\n" in run.files["result.md"].read_text()
    assert "<td>Delivery</td><td></td><td>19.00</td>" in run.files["result.html"].read_text()


async def test_figures_are_cut_out_and_linked_but_frames_are_not(read_both_ways, tmp_path):
    writer = Writer(tmp_path / "figures.pdf").text(prose(1, 1))
    writer.image(landscape_image(), 270, 150).text(prose(2, 1))
    for number, height in enumerate((40, 90, 60, 110)):  # A chart, drawn as shapes.
        writer.canvas.rect(90 + 50 * number, writer.y - 130, 30, height, fill=1)
    writer.canvas.line(80, writer.y - 130, 300, writer.y - 130)
    writer.y -= 160
    writer.canvas.rect(60, writer.y - 60, 490, 66)
    run = await read_both_ways(writer.text(prose(3, 2)))
    labels = [block["label"] for block in run.blocks]
    assert labels == ["paragraph", "image", "paragraph", "image", "paragraph"]
    page, photo = run.image("pages/page_0001.jpg"), run.blocks[1]
    cut = run.image(photo["image_path"])
    assert cut.size == pytest.approx((1125, 625), abs=25)
    difference = ImageChops.difference(cut, page.crop(photo["coordinate"]))
    assert max(ImageStat.Stat(difference).mean) < 2
    assert f"![]({photo['image_path']})" in run.files["result.md"].read_text()
    jpeg = b64encode(run.files[photo["image_path"]].read_bytes()).decode()
    assert f'<img src="data:image/jpeg;base64,{jpeg}"' in run.files["result.html"].read_text()
    assert [run.pages[0][f"{kind}_blocks"] for kind in ("total", "text", "image")] == [5, 3, 2]


async def test_sections_of_columns_are_read_one_after_another(read_without_tesseract, tmp_path):
    writer = Writer(tmp_path / "sections.pdf")
    writer.canvas.setFont("Vera", 9)
    writer.canvas.drawString(72, 755, "The Harbour Gazette")
    writer.canvas.drawRightString(540, 755, "Winter")
    writer.heading("First").columns([prose(1, 4)], [prose(2, 4)])
    writer.heading("Second", 16).columns([prose(3, 3), prose(4, 6)], [prose(5, 3)])
    writer.canvas.drawCentredString(306, 40, "12")
    run = await read_without_tesseract(writer.save().path)
    assert run.contents == ["The Harbour Gazette Winter", *writer.pages[0], "12"]
    assert (run.blocks[0]["label"], run.blocks[-1]["label"]) == ("header", "footer")


async def test_columns_drawn_row_by_row_are_still_read_down(read_without_tesseract, tmp_path):
    writer = Writer(tmp_path / "rows.pdf")
    left = [f"the left side has line {number} of" for number in range(6)]
    right = [f"while the right has line {number} of" for number in range(6)]
    for number, (one, other) in enumerate(zip(left, right, strict=True)):
        writer.canvas.drawString(72, 700 - 15 * number, one)
        writer.canvas.drawString(320, 700 - 15 * number, other)
    run = await read_without_tesseract(writer.save().path)
    assert run.contents == [" ".join(left), " ".join(right)]


async def test_indents_start_paragraphs_and_hyphenated_words_join(read_without_tesseract, tmp_path):
    writer = Writer(tmp_path / "book.pdf")
    lines = [
        (90, "The keeper of the well-known light went over the moun-"),
        (72, "tain road before morning and came at last to the well-"),
        (72, "known harbour, where the boats were waiting for him."),
        (90, "Nobody on the quay had expected to see him there so"),
        (72, "early in the year."),
    ]
    for number, (x, line) in enumerate(lines):
        writer.canvas.drawString(x, 700 - 14 * number, line)
    first, second = (await read_without_tesseract(writer.save().path)).contents
    assert "the mountain road" in first
    assert "the well-known harbour" in first
    assert second.startswith("Nobody")
