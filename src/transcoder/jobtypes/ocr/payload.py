"""What a client asks of an `ocr` job."""

import difflib
import re
from collections.abc import Collection
from typing import Annotated

from msgspec import Meta, Struct

from transcoder.domain.errors import JobFailed, Refused
from transcoder.jobtypes.ocr.languages import PUBLISHED, SCRIPTS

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


def accept(custom_languages: Collection[str], payload: OcrPayload) -> OcrPayload:
    """Refuses a language that no Tesseract has. Only a worker knows which ones are installed."""
    known = {*PUBLISHED, *custom_languages}
    for at, language in enumerate(payload.languages or ()):
        if language not in known:
            raise Refused(
                "invalid_payload",
                f"`payload.languages[{at}]` is {language!r}, which is not a language of"
                f" Tesseract's. {_language_advice(language.lower(), known)}",
            )
    return payload


def _language_advice(language: str, known: Collection[str]) -> str:
    if re.search(r"[+, ]", language):
        return 'List each by itself, as in ["deu", "eng"].'
    tag = re.split("[-_]", language)[0]
    near = [name for pairs in SCRIPTS.values() for name, code in pairs if code == tag]
    if near := near or difflib.get_close_matches(language, sorted(known), cutoff=0.7):
        return f"Did you mean {' or '.join(near)}?"
    return (
        "Use a name such as eng, deu or chi_sim, or list a model of your own in"
        " TRANSCODER_OCR_CUSTOM_LANGUAGES."
    )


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
