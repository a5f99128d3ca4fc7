"""The protocol between the worker and a reader subprocess: one line of JSON for each message.

The worker sends a `Command`. The reader may then make requests: `Recognise` is answered with an
empty line, and `ListLanguages` with a list. It ends with a result or an `InputError`, and waits for
the next command. The page's files, and those that Tesseract reads and writes, are in the reader's
working directory.
"""

from msgspec import Struct

from transcoder.jobtypes.ocr.pages import Method
from transcoder.jobtypes.ocr.settings import Settings

OUT_OF_MEMORY = 12  # A reader's exit status.

# Tesseract's input file and its two output files.
INPUT_IMAGE = "ocr.tif"
HOCR = "ocr.hocr"
TEXT = "ocr.txt"


class ProbeDocument(Struct, frozen=True, tag=True):
    source: str
    settings: Settings
    pages: str | None


class ReadPage(Struct, frozen=True, tag=True):
    source: str
    settings: Settings
    number: int
    filename: str
    force_ocr: bool
    languages: tuple[str, ...]  # Empty to detect them.


class Recognise(Struct, frozen=True, tag=True):
    segmentation: int  # Tesseract's --psm.
    languages: tuple[str, ...]


class ListLanguages(Struct, frozen=True, tag=True):
    wanted: tuple[str, ...]  # To be fetched first, if they are missing.


class DocumentInfo(Struct, frozen=True, tag=True):
    format: str
    page_count: int


class PageResult(Struct, frozen=True, tag=True):
    blocks: int
    method: Method
    is_low_confidence: bool
    figures: list[int]  # The indexes of the image blocks.
    languages: tuple[str, ...]
    missing_languages: tuple[str, ...]  # Needed, but their data could not be fetched.
    lacks_scripts: bool  # The page was unreadable, and some scripts had no data to try.
    has_hidden_words: bool  # The text layer has words that are not visible on the page.


class InputError(Struct, frozen=True, tag=True):
    code: str
    reason: str


Command = ProbeDocument | ReadPage
Request = Recognise | ListLanguages
Reply = Request | DocumentInfo | PageResult | InputError
