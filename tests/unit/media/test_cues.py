"""A browser shows a cue as it was typed."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcoder.media.text import cues, webvtt

ASS = """[Script Info]
ScriptType: v4.00+
[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{}
"""


def srt(text, encoding="utf-8", language=None):
    data = f"1\n00:00:01,000 --> 00:00:02,500\n{text}\n\n".encode(encoding)
    return [cue.text for cue in cues.read(data, "srt", language)]


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("I <3 this & that", "I &lt;3 this &amp; that"),
        ("if x<y and y>3 --> <script>", "if x&lt;y and y&gt;3 --&gt; &lt;script&gt;"),
        ('{\\an8}<I>One</I>\r\n\r\n<font color="red">two</font>', "<i>One</i>\ntwo"),
        ("42", "42"),
        ("10:30 --> lunch", "10:30 --&gt; lunch"),
    ],
)
def test_srt_keeps_its_styles_and_all_else_is_text(typed, wanted):
    assert srt(typed) == [wanted]


@given(st.text("aé語 <>&;/-!", min_size=1).map(str.strip).filter(bool))
def test_any_line_survives_a_round_trip(typed):
    (text,) = srt(typed)
    (cue,) = webvtt.read(webvtt.write([webvtt.Cue(0, 1, text)]))
    assert "<" not in cue.text
    assert html.unescape(cue.text) == typed


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        (r"First line\N\NSecond, line", ["First line\nSecond, line"]),
        (r"{\p1}m 0 0 l 100 0 100 100{\p0}", []),
        (r"{\pos(1,2)\p2}m 0 0 l 9 9{\p0}{\i1}a < b{\i0} c", ["<i>a &lt; b</i> c"]),
        (r"{\p1}m 0 0" + r"{\k1} l 1 1" * 300, []),
    ],
)
def test_ass_keeps_every_line_and_shows_no_commands(typed, wanted):
    assert [cue.text for cue in cues.read(ASS.format(typed).encode(), "ass", None)] == wanted


@pytest.mark.parametrize(
    ("text", "encoding", "language"),
    [
        ("Très bien, à côté du café", "cp1252", "fr"),
        ("Très bien, à côté du café", "utf-8", "fr"),
        ("Grüße aus Köln", "cp1252", None),
        ("Dzień dobry, jak się masz?", "cp1250", None),
        ("Привет, как дела сегодня?", "cp1251", "en"),
        ("Привет, как дела сегодня?", "cp866", None),
        (" ".join(["Где моя машина? Поезд уже ушёл."] * 10), "mac-cyrillic", "ru"),
        ("Я тоже так думаю, но это не важно.", "cp1251", "ru"),
        ("Dzień dobry, dziękuję", "cp852", "pl"),
        ("It\N{RIGHT SINGLE QUOTATION MARK}s fine.", "cp1252", "en"),
        ("Ça va ?", "cp1252", "fr"),
        ("Perché?", "cp1252", "it"),
        ("Grüß Gott.", "cp1252", None),
        ("こんにちは、元気ですか", "cp932", "ja"),
        ("你好,今天天气很好", "gbk", "zh-Hans"),
    ],
)
def test_a_legacy_code_page_is_read(text, encoding, language):
    assert srt(text, encoding, language) == [text]
