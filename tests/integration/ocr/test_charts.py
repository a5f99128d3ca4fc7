"""A chart is one figure with its labels, and a table is a table however it is decorated."""

import pytest
from reportlab.graphics import renderPDF
from reportlab.graphics.charts.barcharts import HorizontalBarChart, VerticalBarChart
from reportlab.graphics.charts.linecharts import HorizontalLineChart
from reportlab.graphics.charts.piecharts import Pie
from reportlab.graphics.shapes import Drawing
from reportlab.lib import colors
from reportlab.pdfgen.canvas import Canvas

from tests.integration.ocr.documents import Writer, as_tiff, prose, render_pages

MONTHS = ["January", "February", "March", "April", "May"]
RAIN = [12, 30, 22, 45, 38]
SIZE = (420, 200)


def with_axes(kind, *series, has_grid=False):
    chart = kind()
    chart.x, chart.y, chart.width, chart.height, chart.data = 70, 25, 330, 165, series
    chart.categoryAxis.categoryNames = MONTHS
    chart.valueAxis.valueMin, chart.valueAxis.visibleGrid = 0, has_grid
    chart.categoryAxis.labels.fontName = chart.valueAxis.labels.fontName = "Vera"
    return chart


def pie():
    chart = Pie()
    chart.x, chart.y, chart.width, chart.height = 135, 25, 150, 150
    chart.data, chart.labels, chart.slices.fontName = RAIN, MONTHS, "Vera"
    chart.slices.labelRadius = 1.3
    return chart


CHARTS = {
    "bars": lambda: with_axes(VerticalBarChart, RAIN),
    "groups": lambda: with_axes(VerticalBarChart, RAIN, RAIN[::-1], has_grid=True),
    "horizontal": lambda: with_axes(HorizontalBarChart, RAIN),
    "line": lambda: with_axes(HorizontalLineChart, RAIN),
    "lines": lambda: with_axes(HorizontalLineChart, RAIN, RAIN[::-1], has_grid=True),
    "pie": pie,
}


def draw(name, canvas, x, y):
    renderPDF.draw(Drawing(*SIZE, CHARTS[name]()), canvas, x, y)


@pytest.fixture(params=["layer", "scan"])
def read_as(request, read):
    async def either(path):
        is_scan = request.param == "scan"
        return await read(
            as_tiff(path.with_suffix(".tif"), render_pages(path, 200)) if is_scan else path
        )

    return either


async def test_a_chart_among_text_is_one_figure(read_as, tmp_path):
    writer = Writer(tmp_path / "charts.pdf", (500, 400))
    for number, name in enumerate(CHARTS):
        (writer.next_page() if number else writer).text(prose(1, 1))
        writer.y -= SIZE[1] + 10
        draw(name, writer.canvas, 40, writer.y)
        writer.text("Figure 1. Rain by month.", size=10).heading("Results", 15).text(prose(2, 1))
    run = await read_as(writer.save().path)
    for name, page, texts in zip(CHARTS, run.pages, writer.pages, strict=True):
        labels = [block["label"] for block in page["blocks"]]
        assert labels == ["paragraph", "image", "paragraph", "heading", "paragraph"], name
        assert [block["content"] for block in page["blocks"] if block["content"]] == texts, name
    assert "February" in run.blocks[1]["labels"]
    assert "February" in run.files["result.md"].read_text().split("\n\n")[1]


async def test_a_chart_that_fills_its_page_is_one_figure(read_as, tmp_path):
    canvas = Canvas(str(tmp_path / "charts.pdf"), SIZE)
    for name in CHARTS:
        draw(name, canvas, 0, 0)
        canvas.showPage()
    canvas.save()
    run = await read_as(tmp_path / "charts.pdf")
    labels = [[block["label"] for block in page["blocks"]] for page in run.pages]
    assert dict(zip(CHARTS, labels, strict=True)) == {name: ["image"] for name in CHARTS}


async def test_a_list_beside_a_chart_stays_a_list(read_as, tmp_path):
    writer = Writer(tmp_path / "slide.pdf", (720, 405)).heading("Rain this year", 30)
    draw("bars", writer.canvas, 10, 70)
    for point in ("• April was wettest", "• January was dry", "• May came second"):
        writer.text(point, x=440, size=20, after=20)
    run = await read_as(writer.save().path)
    assert run.contents == writer.pages[0]
    assert sum(block["is_image_block"] for block in run.blocks) == 1


@pytest.mark.parametrize("is_ruled", [True, False])
async def test_a_shaded_table_of_falling_numbers_stays_a_table(read_as, tmp_path, is_ruled):
    rows = [["Depth", "Month", "Rain"]]
    rows += [[str(50 - 10 * n), MONTHS[n], str(RAIN[n])] for n in range(5)]
    writer = Writer(tmp_path / "table.pdf", (500, 300)).text(prose(1, 1))
    for number, shade in ((0, 0.7), (2, 0.88), (4, 0.88)):
        writer.canvas.setFillGray(shade)
        writer.canvas.rect(30, writer.y - 26 - 20 * number, 420, 20, stroke=0, fill=1)
    writer.canvas.setFillColor(colors.black)
    run = await read_as(writer.table(rows, [140] * 3, is_ruled).save().path)
    assert [block.get("rows") for block in run.blocks] == [None, rows]


async def test_a_table_with_data_bars_stays_a_table(read_without_tesseract, tmp_path):
    rows = [[month, "North", str(rain)] for month, rain in zip(MONTHS, RAIN, strict=True)]
    writer = Writer(tmp_path / "bars.pdf", (500, 300)).text(prose(1, 1))
    for number, rain in enumerate(RAIN):
        writer.canvas.rect(280, writer.y - 21 - 20 * number, 3 * rain, 10, stroke=0, fill=1)
    run = await read_without_tesseract(writer.table(rows, [80] * 3, is_ruled=False).save().path)
    assert rows in [block.get("rows") for block in run.blocks]


async def test_panels_of_text_are_not_bars(read_without_tesseract, tmp_path):
    writer = Writer(tmp_path / "panels.pdf", (500, 300))
    for number, height in enumerate((120, 160, 200)):
        writer.canvas.setFillGray(0.85)
        writer.canvas.rect(30 + 150 * number, 40, 130, height, stroke=0, fill=1)
        writer.canvas.setFillGray(0)
        writer.y = 35 + height
        writer.text("Backups are made every day", x=40 + 150 * number, width=110)
    run = await read_without_tesseract(writer.save().path)
    assert run.text == writer.all_text
