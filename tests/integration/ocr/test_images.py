"""Pages that are only images, in every form that scanners, faxes and phones give them."""

import random

import pytest
from PIL import ExifTags, Image, ImageChops, ImageDraw, ImageFilter, ImageFont, ImageOps

from tests.integration.ocr.documents import (
    CARD,
    Writer,
    as_tiff,
    error_rate,
    prose,
    render_pages,
    scanned,
)

TEXT = prose(1, 2)
STRIP = (420, 130)


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    path = tmp_path_factory.mktemp("card") / "card.pdf"
    return render_pages(Writer(path, STRIP).text(TEXT).save().path, dpi=200)[0]


def text_on_transparency(card, colour):
    image = Image.new("RGBA", card.size, colour)
    image.putalpha(ImageOps.invert(card))
    return image


def sixteen_bit(card, brightest):
    return card.convert("I").point(lambda value: value * (brightest / 255)).convert("I;16")


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("cmyk.jpg", lambda card: card.convert("CMYK")),
        ("colour.webp", lambda card: ImageOps.colorize(card, "navy", "ivory")),
        ("palette.png", lambda card: card.convert("RGB").quantize(8)),
        ("deep.png", lambda card: sixteen_bit(card, 65535)),
        ("twelve_bits.tif", lambda card: sixteen_bit(card, 4095)),
        ("black_on_nothing.png", lambda card: text_on_transparency(card, "black")),
        ("white_on_nothing.png", lambda card: text_on_transparency(card, "white")),
        ("dark_mode.png", ImageOps.invert),
        ("screenshot.png", lambda card: card.resize((560, 173), Image.Resampling.LANCZOS)),
        ("faint.png", lambda card: card.point(lambda value: 150 + value // 3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_image_is_read_whatever_its_colours(read, card, tmp_path, name, make):
    make(card).save(tmp_path / name)
    run = await read(tmp_path / name)
    assert error_rate(TEXT, run.text) < 0.02
    assert [block["label"] for block in run.blocks] == ["paragraph"]


async def test_rotated_and_skewed_pages_are_corrected(read, card, tmp_path):
    angles = [90, 180, 270, 6, -2.5, 184]
    pages = [card.rotate(a, Image.Resampling.BICUBIC, True, fillcolor=255) for a in angles]
    run = await read(as_tiff(tmp_path / "turned.tif", pages))
    for angle, page, text in zip(angles, run.pages, run.texts, strict=True):
        assert error_rate(TEXT, text) < 0.02, angle
        assert page["rotation"] + page["skew"] == pytest.approx(angle, abs=0.5)
        image = run.image(f"pages/page_{page['page']:04}.jpg")
        assert image.size == (page["width"], page["height"])
        assert image.width > image.height
        (block,) = page["blocks"]
        ink = image.point(lambda value: 255 * (value < 100)).getbbox()
        assert block["coordinate"] == pytest.approx(ink, abs=6)


async def test_exif_rotation_is_applied_and_no_exif_is_passed_on(read, card, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 5  # Mirrored, which no rotation would correct.
    exif[ExifTags.Base.Make] = "A phone"
    card.transpose(Image.Transpose.TRANSPOSE).save(tmp_path / "photo.jpg", exif=exif)
    run = await read(tmp_path / "photo.jpg")
    assert error_rate(TEXT, run.text) < 0.02
    assert b"A phone" not in run.files["pages/page_0001.jpg"].read_bytes()


async def test_a_fax_gets_square_pixels_and_its_thumbnail_is_no_page(read, card, tmp_path):
    fax = card.resize((card.width, card.height // 2)).convert("1", dither=Image.Dither.NONE)
    thumbnail = fax.resize((100, 30))
    thumbnail.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    path = as_tiff(
        tmp_path / "fax.tif", [fax, thumbnail, fax], dpi=(204, 102), compression="group4"
    )
    run = await read(path)
    assert [error_rate(TEXT, text) < 0.05 for text in run.texts] == [True, True]
    assert run.pages[1]["height"] == pytest.approx(card.height, abs=1)


async def test_a_photograph_with_a_shadow_across_it_is_read(read, card, tmp_path):
    desk = Image.new("L", (1500, 900), 70)
    desk.paste(card, (160, 260))
    light = Image.linear_gradient("L").rotate(90).resize(desk.size).point(lambda v: 80 + v * 0.65)
    photo = ImageChops.multiply(desk.rotate(-7, Image.Resampling.BICUBIC, fillcolor=70), light)
    photo.filter(ImageFilter.GaussianBlur(0.8)).save(tmp_path / "photo.jpg")
    assert error_rate(TEXT, (await read(tmp_path / "photo.jpg")).text) < 0.02


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
async def test_a_sheet_photographed_on_a_desk_is_put_upright(read, tmp_path, angle):
    """The sheet's edges are stronger lines than its text, and none of them is parallel to it."""
    writer = Writer(tmp_path / "sheet.pdf", (420, 520)).heading("Field Notes", 20).text(TEXT)
    writer.text("1. Which bank is steeper?", after=0).text("2. Return the map by 9 June.")
    desk = Image.new("L", (1100, 1340), 80)
    desk.paste(render_pages(writer.save().path, dpi=170)[0], (55, 55))
    corners = (-70, 0, 20, 1340, 1090, 1370, 1180, -40)
    photo = desk.transform(
        desk.size, Image.Transform.QUAD, corners, Image.Resampling.BICUBIC, 1, 80
    )
    light = Image.linear_gradient("L").resize(desk.size).point(lambda value: 255 - 0.4 * value)
    ImageChops.multiply(photo, light).rotate(angle, expand=True).save(tmp_path / "photo.jpg")
    run = await read(tmp_path / "photo.jpg")
    assert run.pages[0]["rotation"] == angle
    assert error_rate(writer.all_text, run.text) < 0.02
    assert run.contents[-1] == "2. Return the map by 9 June."
    assert run.result["warnings"] == []


async def test_a_speckled_scan_is_read(read, card, tmp_path):
    page, rng = Image.new("L", (1700, 1700), 255), random.Random(1)
    page.paste(card, (200, 200))
    specks = [(rng.randrange(1700), rng.randrange(1700)) for _ in range(20000)]
    ImageDraw.Draw(page).point(specks, 0)
    page.convert("1", dither=Image.Dither.NONE).save(tmp_path / "specks.png")
    assert error_rate(TEXT, (await read(tmp_path / "specks.png")).text) < 0.02


async def test_blank_pages_are_empty_pages(read_without_tesseract, tmp_path):
    pages = [Image.new("L", (850, 1100), shade) for shade in (255, 230, 0)]
    run = await read_without_tesseract(scanned(pages, tmp_path / "blank.pdf", dpi=100))
    assert [page["blocks"] for page in run.pages] == [[], [], []]
    assert run.files["result.md"].read_text() == ""


async def test_the_smallest_and_the_thinnest_images_are_empty_pages(read, tmp_path):
    pages = [Image.new("L", size, 255) for size in ((1, 1), (70_000, 2), (3, 900))]
    run = await read(as_tiff(tmp_path / "odd.tif", pages))
    assert [page["total_blocks"] for page in run.pages] == [0, 0, 0]


async def test_a_lone_word_is_found_at_any_size_and_any_rotation(read, tmp_path):
    pages = []
    for size, page, angle in ((40, (1700, 2200), 0), (300, (1400, 500), 0), (90, (700, 300), 180)):
        image = Image.new("L", page, 255)
        ImageDraw.Draw(image).text((80, 60), "Invoice", 0, ImageFont.load_default(size))
        pages.append(image.rotate(angle))
    assert (await read(as_tiff(tmp_path / "words.tif", pages))).texts == ["Invoice"] * 3


async def test_light_text_on_a_dark_banner_is_found(read, tmp_path):
    writer = Writer(tmp_path / "banner.pdf", CARD)
    writer.canvas.rect(20, 230, 380, 45, fill=1)
    writer.canvas.setFillGray(1)
    writer.heading("Harbour Events", 18).text("", after=10).canvas.setFillGray(0)
    render_pages(writer.text(TEXT).save().path, dpi=200)[0].save(tmp_path / "banner.png")
    run = await read(tmp_path / "banner.png")
    assert error_rate(f"Harbour Events {TEXT}", run.text) < 0.02


async def test_another_language_is_read_when_the_payload_names_it(read, tmp_path):
    text = "Die Größe der Brücke über den Fluß ließ die Bürger staunen, früh und spät."
    writer = Writer(tmp_path / "german.pdf", STRIP).text(text).save()
    run = await read(writer.path, languages=["deu", "eng"], forceOcr=True)
    assert (run.text, run.pages[0]["method"]) == (text, "ocr")


async def test_a_page_that_cannot_be_read_comes_with_a_warning(read, card, tmp_path):
    card.save(tmp_path / "card.png")
    run = await read(tmp_path / "card.png", languages=["kor_vert"])
    assert "page 1 could not be read" in run.result["warnings"][0]


async def test_a_scan_on_a_page_of_a_point_to_a_pixel_keeps_its_pixels(read, card, tmp_path):
    page = Image.new("L", (2550, 3300), 255)
    page.paste(card, (200, 200))
    run = await read(scanned([page], tmp_path / "huge.pdf", dpi=72))
    assert (run.pages[0]["width"], run.pages[0]["height"]) == page.size
    assert error_rate(TEXT, run.text) < 0.02
