"""What a client asks of an `ocr` job."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from transcoder.domain.errors import JobFailed

_RANGE = re.compile(r"\s*(?:([0-9]{1,9})|([0-9]{1,9})?\s*[-\u2013]\s*([0-9]{1,9})?)\s*")

Language = Annotated[str, Meta(min_length=1, max_length=100)]


class OcrPayload(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """How to read the document."""

    languages: Annotated[
        Annotated[tuple[Language, ...], Meta(min_length=1, max_length=16)] | None,
        Meta(
            description="Tesseract's names for the document's languages, the main one first."
            " The default is the service's setting, and without that each page's are detected.",
            examples=[["deu", "eng"]],
        ),
    ] = None
    pages: Annotated[
        Annotated[str, Meta(max_length=10_000)] | None,
        Meta(description="The pages to read, from 1. The default is all.", examples=["1-3,7,10-"]),
    ] = None
    force_ocr: Annotated[
        bool, Meta(description="Recognise every page, even one that has a usable text layer.")
    ] = False

    def __post_init__(self) -> None:
        if self.pages is not None:
            _ranges(self.pages)


def select_pages(pages: str | None, count: int, limit: int) -> list[int]:
    """The numbers of the pages to read, in order. A range may end past the last page."""
    numbers: set[int] = set()
    for first, last in _ranges(pages or "1-"):
        if first > count:
            raise JobFailed(
                "page_out_of_range",
                f"`pages` asks for page {first}, and the document ends at page {count}.",
            )
        numbers.update(range(first, min(last or count, count, first + limit) + 1))
        if len(numbers) > limit:
            raise JobFailed(
                "input_too_large",
                f"The document has {count:,} pages, and a job reads at most {limit:,}:"
                " choose fewer with `pages`.",
            )
    return sorted(numbers)


def _ranges(pages: str) -> list[tuple[int, int | None]]:
    ranges = []
    for text in pages.split(","):
        match = _RANGE.fullmatch(text)
        if match is None or not any(match.groups()):
            raise ValueError(f'`pages` must look like "1-3,7,10-", and has {text[:40]!r}')
        first, end = int(match[1] or match[2] or 1), match[1] or match[3]
        last = int(end) if end else None
        if first < 1 or (last is not None and last < first):
            raise ValueError(f"`pages` counts upwards from 1, and has {text.strip()!r}")
        ranges.append((first, last))
    return ranges
