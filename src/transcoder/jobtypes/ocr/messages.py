"""What the worker and a reader process say to each other, as one line of JSON each.

The worker sends an order. The reader makes any number of requests: `Recognise` is answered with an
empty line, and `ListLanguages` with a list. It ends with its answer or a `Refusal`, and then waits
for another order.
"""

from msgspec import Struct

from transcoder.jobtypes.ocr.pages import Method
from transcoder.jobtypes.ocr.settings import Settings

OUT_OF_MEMORY = 12  # A reader's exit status.

# Tesseract reads the first and writes the others.
SHEET = "sheet.tif"
HOCR = "sheet.hocr"
TEXT = "sheet.txt"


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
    languages: tuple[str, ...]  # Empty to detect them.


class Recognise(Struct, frozen=True, tag=True):
    segmentation: int  # Tesseract's --psm.
    languages: tuple[str, ...]


class ListLanguages(Struct, frozen=True, tag=True):
    wanted: tuple[str, ...]  # To be fetched first, if they are missing.


class Surveyed(Struct, frozen=True, tag=True):
    format: str
    page_count: int
    chosen: list[int]


class PageRead(Struct, frozen=True, tag=True):
    blocks: int
    method: Method
    is_doubtful: bool
    figures: list[int]  # The indexes of the image blocks.
    languages: tuple[str, ...]
    missing: tuple[str, ...]  # Languages that it needed, whose data could not be had.
    lacks_scripts: bool  # It could not be read, and some scripts could not be tried.
    has_hidden_words: bool  # Its text layer has words that it does not show.


class Refusal(Struct, frozen=True, tag=True):
    code: str
    reason: str


Order = Survey | ReadPage
Request = Recognise | ListLanguages
Reply = Request | Surveyed | PageRead | Refusal
