"""A PDF's own text is used when it is reliable, and only then."""

import pypdfium2
import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import ttfonts

from tests.integration.ocr.documents import (
    CARD,
    Writer,
    error_rate,
    landscape_image,
    prose,
    render_pages,
    report,
)

TEXT = prose(2, 3)
INVISIBLE = 3


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "scan.pdf"
    return render_pages(Writer(path, CARD).text(TEXT).save().path, dpi=200)[0]


def over(scan, path):
    writer = Writer(path, CARD)
    writer.canvas.drawImage(ImageReader(scan), 0, 0, *CARD)
    return writer


async def test_a_reliable_layer_is_read_exactly_and_needs_no_tesseract(
    read_without_tesseract, tmp_path
):
    writer = report(tmp_path / "report.pdf", sentences=3)
    run = await read_without_tesseract(writer.path, pages="2-3,7")
    assert [page["page"] for page in run.pages] == [2, 3, 7]
    assert run.contents == [text for number in (2, 3, 7) for text in writer.pages[number - 1]]
    assert {page["method"] for page in run.pages} == {"text_layer"}
    assert run.result["source"] == {"format": "pdf", "pages": 10}


async def test_a_layer_is_put_upright_at_any_rotation(read_without_tesseract, tmp_path):
    cases = [(0, 90), (90, 0), (90, 90), (180, 0), (270, 180)]
    writer = Writer(tmp_path / "drawn.pdf", CARD)
    for number, (degrees, _) in enumerate(cases):
        writer.next_page() if number else None
        (writer.turn(degrees) if degrees else writer).text(TEXT)
    with pypdfium2.PdfDocument(writer.save().path) as pdf:
        for page, (_, rotate) in zip(pdf, cases, strict=True):
            page.set_rotation(rotate)
            width, height = page.get_mediabox()[2:]
            page.set_cropbox(10, 10, width - 10, height - 10)
        pdf.save(tmp_path / "turned.pdf")
    run = await read_without_tesseract(tmp_path / "turned.pdf")
    assert run.contents == [TEXT] * len(cases)
    for page in run.pages:
        image = run.image(f"pages/page_{page['page']:04}.jpg")
        ink = image.point(lambda value: 255 * (value < 100)).getbbox()
        assert page["blocks"][0]["coordinate"] == pytest.approx(ink, abs=4)
        assert image.width > image.height


@pytest.mark.parametrize(
    "wrong",
    [lambda code: 0xE000 + code, lambda code: code + 3 * (code > 32)],
    ids=["private", "shifted"],
)
async def test_a_font_with_a_wrong_unicode_map_is_recognised_instead(
    read, tmp_path, monkeypatch, wrong
):
    make = ttfonts.makeToUnicodeCMap
    monkeypatch.setattr(
        ttfonts, "makeToUnicodeCMap", lambda name, codes: make(name, [wrong(c) for c in codes])
    )
    run = await read(Writer(tmp_path / "garbage.pdf", CARD).text(TEXT).save().path)
    assert run.pages[0]["method"] == "ocr"
    assert error_rate(TEXT, run.text) < 0.02


async def test_a_layer_that_only_looks_odd_is_kept(read, tmp_path):
    codes = "XKCD-7731 bqTz_99 mnPqr 0xFFd8 ZZgh-12 krtWx vbNm8k ssTr pwdLngth cfgHttp"
    run = await read(Writer(tmp_path / "codes.pdf", CARD).text(codes).save().path)
    assert (run.text, run.pages[0]["method"]) == (codes, "text_layer")


@pytest.mark.parametrize(
    ("hidden", "method"), [(TEXT, "text_layer"), (prose(9, 3), "ocr")], ids="rw"
)
async def test_an_earlier_ocr_is_kept_only_if_it_is_right(read, scan, tmp_path, hidden, method):
    run = await read(over(scan, tmp_path / "old.pdf").text(hidden, mode=INVISIBLE).save().path)
    assert run.pages[0]["method"] == method
    assert error_rate(TEXT, run.text) < 0.02


@pytest.mark.parametrize("angle", [0, 90])
async def test_a_stamp_on_a_scan_does_not_hide_the_scan(read, scan, tmp_path, angle):
    if angle:
        upright, scan = scan.resize((833, 595)), Image.new("L", scan.size, 255)
        scan.paste(upright.rotate(angle, expand=True), (400, 0))
    writer = over(scan, tmp_path / "stamped.pdf")
    writer.y = 60
    run = await read(writer.text("Scanned on Monday").save().path)
    assert min(error_rate(TEXT, content) for content in run.contents) < 0.02


async def test_a_title_over_a_photograph_is_still_read_from_the_layer(read, tmp_path):
    run = await read(over(landscape_image(), tmp_path / "a.pdf").heading("Hills").save().path)
    assert (run.text, run.pages[0]["method"]) == ("Hills", "text_layer")


async def test_a_pasted_image_of_text_is_read_in_its_place(read, scan, tmp_path):
    before, after = prose(3, 4), prose(4, 4)
    writer = Writer(tmp_path / "pasted.pdf").text(before)
    writer.image(scan.crop((0, 60, scan.width, 310)), 420, 90).text(after)
    run = await read(writer.save().path)
    assert run.pages[0]["method"] == "mixed"
    assert (run.contents[0], run.contents[-1]) == (before, after)
    assert error_rate(TEXT, " ".join(run.contents[1:-1])) < 0.02


@pytest.mark.parametrize("shade", [0, 1], ids=["black", "white"])
async def test_words_under_a_redaction_box_are_left_out(read, tmp_path, shade):
    writer = Writer(tmp_path / "redacted.pdf", CARD).text(TEXT).text("Marian Holloway 5512")
    writer.canvas.setFillGray(shade)
    writer.canvas.rect(28, writer.y + 5, 140, 15, stroke=0, fill=1)
    run = await read(writer.save().path)
    assert run.text == TEXT
    assert "page 1 has words that cannot be seen" in run.result["warnings"][0]


async def test_short_answers_typed_into_a_form_are_read(read, tmp_path):
    writer = Writer(tmp_path / "form.pdf", CARD).text(TEXT).text("Age of the applicant:")
    writer.canvas.acroForm.textfield(value="42", x=150, y=writer.y + 4, width=60, height=18)
    run = await read(writer.save().path)
    assert run.text == f"{TEXT} Age of the applicant: 42"


async def test_a_text_box_on_a_page_that_inherits_its_size_and_fonts_is_read(read, tmp_path):
    content = "BT /F 12 Tf 72 820 Td (The harbour opens at nine on a weekday.) Tj ET"
    typed = "BT /F 12 Tf 2 4 Td (Closed) Tj ET"
    fonts = "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [3 0 R] /Count 1 /MediaBox [0 0 595 842] {fonts} >>",
        "<< /Type /Page /Parent 2 0 R /Contents 4 0 R /Annots [5 0 R] >>",
        f"<< /Length {len(content)} >> stream\n{content}\nendstream",
        "<< /Type /Annot /Subtype /FreeText /Rect [72 700 172 720] /AP << /N 6 0 R >> >>",
        f"<< /Subtype /Form /BBox [0 0 100 20] {fonts} /Length {len(typed)} >>"
        f" stream\n{typed}\nendstream",
    ]
    body = "".join(f"{number} 0 obj {text} endobj\n" for number, text in enumerate(objects, 1))
    (tmp_path / "a.pdf").write_text(f"%PDF-1.4\n{body}trailer << /Root 1 0 R >>\n%%EOF\n")
    run = await read(tmp_path / "a.pdf")
    assert run.contents == ["The harbour opens at nine on a weekday.", "Closed"]
    assert (run.pages[0]["method"], run.result["warnings"]) == ("text_layer", [])


async def test_a_rotated_margin_note_stays_out_of_the_paragraphs(read_without_tesseract, tmp_path):
    writer = Writer(tmp_path / "note.pdf", CARD).text(TEXT)
    writer.canvas.rotate(90)
    writer.canvas.drawString(150, -20, "Draft of the first of May")
    run = await read_without_tesseract(writer.save().path)
    assert run.contents == [TEXT, "Draft of the first of May"]
