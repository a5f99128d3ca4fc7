"""A page as Markdown and as HTML. The document's text is escaped in both."""

import re
from base64 import b64encode
from collections.abc import Mapping
from html import escape
from itertools import groupby

from transcoder.jobtypes.ocr.pages import BULLET_MARKERS, Block, Page

_NUMBERED = re.compile(r"([0-9]{1,9})([.)]) (.+)", re.DOTALL)

# As little is escaped as is safe, so that the file also reads well as plain text.
_INLINE = re.compile(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])|(?<!\S)#(?=#*$)")
_ENTITY = re.compile(r"&(?=#?\w+;)")
_OPENER = re.compile(r"^(?:[0-9]+(?=[.)](?:\s|$))|(?=[#+=-]))")

# The policy is repeated here for a file that is opened from a disk, where no header comes with it.
_HEAD = """<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="script-src 'none'; object-src 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font: 1rem/1.55 system-ui, sans-serif; max-width: 46rem; margin: auto; padding: 1rem; }}
section + section {{ border-top: 1px solid #8886; margin-top: 2rem; padding-top: 1rem; }}
header, footer {{ font-size: .85rem; opacity: .7; }}
figure {{ margin: 1rem 0; }}
img {{ max-width: 100%; }}
table {{ border-collapse: collapse; margin: 1rem 0; }}
td {{ border: 1px solid #8886; padding: .2rem .6rem; vertical-align: top; }}
</style>
</head>
<body>
"""
HTML_END = "</body>\n</html>\n"


def markdown(page: Page) -> str:
    chunks = []
    for list_tag, blocks in groupby(page.blocks, _list_tag):
        chunks.append(("\n" if list_tag else "\n\n").join(map(_markdown_block, blocks)))
    return "".join(f"{chunk}\n\n" for chunk in chunks)


def markdown_text(text: str) -> str:
    text = _INLINE.sub(r"\\\g<0>", " ".join(text.split()))
    # Entities, because not every dialect honours a backslash before these.
    text = _ENTITY.sub("&amp;", text).replace("<", "&lt;").replace(">", "&gt;")
    return _OPENER.sub(r"\g<0>\\", text)


def html_start(title: str) -> str:
    return _HEAD.format(title=escape(title))


def html(page: Page, figures: Mapping[str, bytes]) -> str:
    """`figures` has each JPEG by its path. They are inlined, so that the file stands alone."""
    lines = [f'<section id="page-{page.page}">']
    for list_tag, blocks in groupby(page.blocks, _list_tag):
        inner = [_html_block(block, figures) for block in blocks]
        lines += [f'<{list_tag} dir="auto">', *inner, f"</{list_tag}>"] if list_tag else inner
    return "\n".join([*lines, "</section>\n"])


def _list_tag(block: Block) -> str | None:
    """None also for an item like "(a)", which neither format can number as it is printed."""
    if block.label != "list_item":
        return None
    if block.content[0] in BULLET_MARKERS:
        return "ul"
    return "ol" if _NUMBERED.fullmatch(block.content) else None


def _markdown_block(block: Block) -> str:
    if block.image_path:
        return f"![{markdown_text(', '.join(block.labels or ()))}]({block.image_path})"
    if block.rows:
        head, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in block.rows)
        return "\n".join([head, "|" + " --- |" * len(block.rows[0]), *body])
    if block.level:
        return f"{'#' * block.level} {markdown_text(block.content)}"
    if list_tag := _list_tag(block):
        marker, _, text = block.content.partition(" ")
        return f"{'-' if list_tag == 'ul' else marker} {markdown_text(text)}"
    return markdown_text(block.content)


def _html_block(block: Block, figures: Mapping[str, bytes]) -> str:
    if block.image_path:
        alt = escape(", ".join(block.labels or ()) or "Figure")
        jpeg = b64encode(figures[block.image_path]).decode()
        return f'<figure><img src="data:image/jpeg;base64,{jpeg}" alt="{alt}"></figure>'
    if block.rows:
        rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in block.rows)
        return "\n".join(['<table dir="auto">', *(f"<tr>{row}</tr>" for row in rows), "</table>"])
    if list_tag := _list_tag(block):
        marker, _, text = block.content.partition(" ")
        value = f' value="{int(marker[:-1])}"' if list_tag == "ol" else ""
        return f"<li{value}>{escape(text)}</li>"
    tag = f"h{block.level}" if block.level else "p"
    if block.label in ("header", "footer"):
        tag = block.label
    return f'<{tag} dir="auto">{escape(block.content)}</{tag}>'
