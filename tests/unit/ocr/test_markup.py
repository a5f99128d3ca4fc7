"""Whatever a page shows comes out of the Markdown and the HTML as the same text."""

from html.parser import HTMLParser
from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from transcoder.jobtypes.ocr import markup
from transcoder.jobtypes.ocr.pages import Block

PIECES = [
    *"\\`*_[]()<>#|~&!+-=.:;1a \"'",
    "<script>",
    "&amp;",
    "&#60;",
    "![a](b)",
    "```",
    "1. ",
    "---",
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
texts = texts.map(lambda text: " ".join(text.split())).filter(bool)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def rendered(label, content, **fields):
    """The block through Markdown, and as HTML."""
    block = Block(
        index=0,
        label=label,
        coordinate=(0, 0, 1, 1),
        content=content,
        is_image_block=False,
        processing_time_seconds=0,
        **fields,
    )
    page = SimpleNamespace(page=1, blocks=[block])
    converter = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return Parsed(converter.render(markup.markdown(page))), Parsed(markup.html(page, {}))


@given(texts)
@example("<script>alert(1)</script>")
@example("1986. A fine year")
@example("a #")
def test_text_stays_text_in_every_kind_of_block(text):
    for (markdown, html), tags in (
        (rendered("paragraph", text), ["p"]),
        (rendered("heading", text, level=2), ["h2"]),
        (rendered("list_item", f"• {text}"), ["ul", "li"]),
        (rendered("list_item", f"7) {text}"), ["ol", "li"]),
    ):
        assert (markdown.tags, markdown.text.strip()) == (tags, text)
        assert (html.tags, html.text.strip()) == (["section", *tags], text)
    for parsed in rendered("table", text, rows=[[text, text]]):
        assert set(parsed.tags) <= {"section", "table", "thead", "tr", "th", "td"}
        assert parsed.text.replace("\n", "") == text * 2


def test_ordinary_prose_is_not_escaped():
    prose = "Smith & Sons (est. 1874) sold 3.5 tons - item #4, file_name.txt - for $20!"
    assert markup.markdown_text(prose) == prose


def test_a_file_name_stays_text_in_the_title():
    assert "script" not in Parsed(markup.html_start("</title><script>x</script>.pdf")).tags
