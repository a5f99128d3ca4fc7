"""What cannot be read fails in the first task, with a code, and is not retried."""

import struct
import zlib

import pytest
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption

from tests.integration.ocr.documents import CARD, Writer, landscape_image
from tests.integration.ocr.driver import Driver
from transcoder.domain.errors import JobFailed


async def failure(run):
    with pytest.raises(JobFailed) as raised:
        await run
    return raised.value.code, raised.value.reason


def pdf(path, pages=1, size=CARD, **options):
    writer = Writer(path, size, **options).text("The harbour")
    for _ in range(pages - 1):
        writer.next_page()
    return writer.save().path


@pytest.mark.parametrize("content", [b"GIF89a....", b"\0\0\0\x18ftypmp42", b"a list.png\n"])
async def test_a_file_of_another_kind_is_refused_whatever_its_name(read, tmp_path, content):
    (tmp_path / "scan.pdf").write_bytes(content)
    assert (await failure(read(tmp_path / "scan.pdf")))[0] == "unsupported_media"


async def test_a_pdf_with_a_password_is_refused_and_one_that_opens_is_read(read, tmp_path):
    locked = pdf(tmp_path / "locked.pdf", encrypt="secret")
    assert (await failure(read(locked)))[0] == "input_encrypted"
    restricted = pdf(tmp_path / "open.pdf", encrypt=StandardEncryption("", "owner", canPrint=0))
    assert (await read(restricted)).text == "The harbour"


@pytest.mark.parametrize("suffix", ["pdf", "png", "jpg", "webp", "tif"])
async def test_a_file_that_is_cut_short_is_damaged(read, tmp_path, suffix):
    path, image = tmp_path / f"cut.{suffix}", landscape_image()
    if suffix in ("pdf", "tif"):
        options = {"compression": "tiff_lzw"} if suffix == "tif" else {}
        image.save(path, save_all=True, append_images=[image, image], **options)
    else:
        image.save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert (await failure(read(path)))[0] == "input_damaged"


async def test_a_language_that_is_not_installed_is_named(tesseract, tmp_path):
    read = Driver(tmp_path, tesseract, ocr_custom_languages=("de",)).run  # Or submit refuses it.
    code, reason = await failure(read(pdf(tmp_path / "a.pdf"), languages=["eng", "de"]))
    assert code == "language_not_installed"
    assert "'de'" in reason
    assert "deu" in reason


async def test_a_document_of_too_many_pages_can_be_read_in_ranges(read, tmp_path):
    path = pdf(tmp_path / "long.pdf", pages=2001)
    code, reason = await failure(read(path))
    assert (code, "2,001 pages" in reason) == ("input_too_large", True)
    assert [page["page"] for page in (await read(path, pages="2001-")).pages] == [2001]
    assert (await failure(read(path, pages="2002")))[0] == "page_out_of_range"


async def test_a_page_of_too_many_pixels_is_refused_before_it_is_rendered(read, tmp_path):
    Image.new("1", (1, 1)).save(tmp_path / "vast.png")
    data = bytearray((tmp_path / "vast.png").read_bytes())
    data[16:24] = struct.pack(">II", 20_000, 10_001)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "vast.png").write_bytes(data)
    for path in (tmp_path / "vast.png", pdf(tmp_path / "vast.pdf", size=(14_400, 14_400))):
        code, reason = await failure(read(path))
        assert (code, "200 megapixels" in reason) == ("input_too_large", True)


async def test_a_page_that_needs_too_much_memory_is_refused(tmp_path, tesseract):
    driver = Driver(tmp_path, tesseract, ocr_memory_bytes=150 << 20)
    code, reason = await failure(driver.run(pdf(tmp_path / "poster.pdf", size=(2400, 2400))))
    assert (code, reason) == ("input_too_large", "Page 1 needs over 150 MiB of memory.")
