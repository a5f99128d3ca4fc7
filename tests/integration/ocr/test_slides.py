"""A slide's large type makes only its title a heading."""

import pytest
from reportlab.pdfgen.canvas import Canvas

from tests.integration.ocr.documents import as_tiff, render_pages

TITLE = "How the harbour came to be built"
POINTS = ["Ships needed shelter", "Stone came from the hills", "Work took nine years"]
# A font and three markers. Symbol fonts such as Wingdings store theirs as letters.
STYLES = {
    "dot": ("Vera", "•••"),
    "dash": ("Vera", "\u2013" * 3),
    "letter": ("Vera", "ooo"),
    "guillemet": ("Vera", "»»»"),
    "arrow": ("ZapfDingbats", "➢➢➢"),
    "tick": ("ZapfDingbats", "✓✓✓"),
    "square": ("ZapfDingbats", "❑❑❑"),
    "number": ("Vera", ["1.", "2.", "3."]),
}


def slides(path, styles, points=POINTS, has_banner=False):
    canvas = Canvas(str(path), (720, 405), invariant=True)
    for font, markers in styles:
        if has_banner:
            canvas.setFillColorRGB(0.1, 0.2, 0.5)
            canvas.rect(0, 315, 720, 90, stroke=0, fill=1)
            canvas.setFillGray(1)
        canvas.setFont("VeraBd", 32)
        canvas.drawString(40, 340, TITLE)
        canvas.setFillGray(0)
        for number, (marker, point) in enumerate(zip(markers, points, strict=False)):
            canvas.setFont(font, 22)
            canvas.drawString(50, 270 - 48 * number, marker)
            canvas.setFont("Vera", 24)
            canvas.drawString(84, 270 - 48 * number, point)
        canvas.showPage()
    canvas.save()
    return path


@pytest.mark.parametrize("kind", ["layer", "scan"])
async def test_points_are_list_items_whatever_their_bullets(read, tmp_path, kind):
    path = slides(tmp_path / "slides.pdf", STYLES.values())
    run = await read(
        path if kind == "layer" else as_tiff(tmp_path / "a.tif", render_pages(path, 110))
    )
    bullets = "".join(f"- {point}\n" for point in POINTS)
    numbers = "".join(f"{number}. {point}\n" for number, point in enumerate(POINTS, 1))
    lists = [numbers if style == "number" else bullets for style in STYLES]
    assert run.files["result.md"].read_text() == "".join(f"# {TITLE}\n\n{k}\n" for k in lists)


async def test_a_lone_short_point_leaves_the_title_a_heading(read, tmp_path):
    run = await read(slides(tmp_path / "slide.pdf", [STYLES["dot"]], ["Slowly"]))
    assert run.files["result.md"].read_text() == f"# {TITLE}\n\n- Slowly\n\n"


async def test_a_title_on_a_banner_that_reaches_the_edges_is_read(read, tmp_path):
    path = slides(tmp_path / "slide.pdf", [STYLES["dot"]], ["Slowly"], has_banner=True)
    run = await read(as_tiff(tmp_path / "slide.tif", render_pages(path, 110)))
    assert run.files["result.md"].read_text() == f"# {TITLE}\n\n- Slowly\n\n"


async def test_points_with_no_bullets_are_not_headings(read, tmp_path):
    run = await read(slides(tmp_path / "slide.pdf", [("Vera", [""] * 3)]))
    assert [block["content"] for block in run.blocks if block["label"] == "heading"] == [TITLE]
    assert run.text == " ".join([TITLE, *POINTS])
