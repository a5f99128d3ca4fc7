"""What the worker and a reader process say to each other, as one line of JSON each.

The worker sends an order. The reader asks for any number of `Recognise`, each answered with an
empty line, and ends with its answer or a `Refusal`. It then waits for another order.
"""

from msgspec import Struct

from transcoder.jobtypes.ocr.pages import Method
from transcoder.jobtypes.ocr.settings import Settings

OUT_OF_MEMORY = 12  # A reader's exit status.

# Tesseract reads the first and writes the second.
SHEET = "sheet.tif"
HOCR = "sheet.hocr"


class Survey(Struct, frozen=True, tag=True):
    source: str
    settings: Settings
    pages: str | None


class ReadPage(Struct, frozen=True, tag=True):
    source: str
    settings: Settings
    folder: str  # For the page's files, and for those that Tesseract reads and writes.
    number: int
    filename: str
    force_ocr: bool
    is_vertical: bool  # The script runs down the page, so its lines do not show a turned page.


class Recognise(Struct, frozen=True, tag=True):
    segmentation: int  # Tesseract's --psm.


class Surveyed(Struct, frozen=True, tag=True):
    format: str
    page_count: int
    chosen: list[int]


class PageRead(Struct, frozen=True, tag=True):
    blocks: int
    method: Method
    is_doubtful: bool
    figures: list[int]  # The indexes of the image blocks.


class Refusal(Struct, frozen=True, tag=True):
    code: str
    reason: str


Order = Survey | ReadPage
Reply = Recognise | Surveyed | PageRead | Refusal
