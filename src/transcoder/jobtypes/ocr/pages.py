"""The schema of `metadata/page_0001.json`, and the paths of a page's files."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Label = Literal["heading", "paragraph", "list_item", "table", "image", "header", "footer"]
Method = Literal["text_layer", "ocr", "mixed"]

BULLET = "•"
BULLET_MARKERS = f"{BULLET}*\u2013-"  # All but BULLET may be punctuation, so are kept.


class Block(Struct, frozen=True, kw_only=True, omit_defaults=True):
    index: int
    label: Label
    coordinate: tuple[int, int, int, int]
    content: str
    is_image_block: bool
    processing_time_seconds: float
    level: int | None = None  # Of a heading.
    rows: list[list[str]] | None = None  # Of a table.
    labels: list[str] | None = None  # Of a chart.
    image_path: str | None = None


class Page(Struct, frozen=True, kw_only=True):
    page: int
    source_file: str
    processed_at: datetime
    processing_time_seconds: float
    total_blocks: int
    text_blocks: int
    image_blocks: int
    method: Method
    confidence: float | None
    languages: tuple[str, ...] = ()
    script: str | None = None
    width: int
    height: int
    rotation: int
    skew: float
    blocks: list[Block]


def page_image_path(page: int) -> str:
    return f"pages/page_{page:04}.jpg"


def metadata_path(page: int) -> str:
    return f"metadata/page_{page:04}.json"


def figure_path(page: int, index: int) -> str:
    return f"images/page_{page:04}_{index:03}.jpg"
