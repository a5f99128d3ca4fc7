"""What an operator can set for reading documents."""

from typing import Annotated

from msgspec import Meta, Struct


class Settings(Struct, frozen=True, kw_only=True):
    ocr_languages: Annotated[
        tuple[str, ...],
        Meta(
            description="The languages of a document whose payload names none. Unset, each page's"
            " are detected."
        ),
    ] = ()
    ocr_custom_languages: Annotated[
        tuple[str, ...],
        Meta(description="Tesseract models of your own, which a payload may then name."),
    ] = ()
    ocr_dpi: Annotated[
        int, Meta(ge=72, le=1200, description="The resolution at which a PDF's pages are drawn.")
    ] = 300
    ocr_max_pages: Annotated[int, Meta(gt=0, description="The most pages that a job reads.")] = 2000
    ocr_max_page_pixels: Annotated[int, Meta(gt=0, description="The most pixels in a page.")] = (
        200_000_000
    )
    ocr_open_seconds: Annotated[
        float, Meta(gt=0, description="Seconds that opening a document may take.")
    ] = 120
    ocr_page_seconds: Annotated[
        float, Meta(gt=0, description="Seconds that reading one page may take.")
    ] = 600
    ocr_memory_bytes: Annotated[
        int,
        Meta(
            ge=0,
            description="The memory that a page's reader, and its Tesseract, may each take, or 0"
            " for no limit.",
        ),
    ] = 8 << 30
