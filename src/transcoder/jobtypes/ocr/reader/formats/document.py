"""What every input format provides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.reader.words import Word
from transcoder.jobtypes.ocr.settings import Settings

if TYPE_CHECKING:  # Probing a PDF does not load Pillow.
    from PIL.Image import Image


@dataclass
class RenderedPage:
    """A page's image, in mode L or RGB, with the words of its text layer."""

    image: "Image"
    words: Sequence[Word] = ()
    rotation: int = 0  # Degrees clockwise by which it was rotated to make the text layer upright.
    has_hidden_text: bool = False  # The layer is drawn invisibly, as after an earlier OCR.
    is_full_page_image: bool = False  # One image covers the page.


class Document(Protocol):
    format: str

    def page_count(self) -> int: ...
    def check(self, number: int) -> None: ...
    def render(self, number: int, *, with_text: bool) -> RenderedPage: ...
    def close(self) -> None: ...


def check_size(number: int, width: float, height: float, settings: Settings, at: str = "") -> None:
    if width * height > settings.ocr_max_page_pixels:
        raise JobFailed(
            "input_too_large",
            f"Page {number} is {width:,.0f} by {height:,.0f} pixels{at}, and the limit is"
            f" {settings.ocr_max_page_pixels / 1e6:g} megapixels a page.",
        )
