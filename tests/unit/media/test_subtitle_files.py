"""Subtitle files as people save them give the cues of a clean one, or an error with the line."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcoder.jobtypes.transcode.outputs.subtitles import Subtitles
from transcoder.media.text import subtitle_files
from transcoder.media.text.languages import language_name, parse_language
from transcoder.plugin import Input

CUES = [(1, 2.5, "Très bien,\nà côté du café"), (2, 4, "1984"), (61.25, 63, "L'année\n2001")]
SRT = """1
00:00:01,000 --> 00:00:02,500
Très bien,
à côté du café

2
00:00:02,000 --> 00:00:04,000
1984

3
00:01:01,250 --> 00:01:03,000
L'année
2001
"""
WEBVTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: yellow }

opening line
00:01.000 --> 00:02.500 align:start region:gone
Très bien,
à côté du café

NOTE checked
by the translator

00:02.000 --> 00:04.000
1984

7f3a-2
00:01:01.250 --> 00:01:03.000
L'année
2001

NOTE the end
"""
ASS = r"""[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:01:01.25,0:01:03.00,Default,,0,0,0,,L'année\N2001
Comment: 0,0:00:00.00,0:00:05.00,Default,,0,0,0,,Not shown
Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\an8}Très bien,\Nà côté du café
Dialogue: 0,0:00:02.00,0:00:04.00,Default,,0,0,0,,1984
"""


def read(text, encoding="utf-8", **options):
    file = subtitle_files.read(text.encode(encoding), options.pop("language", "fr"), **options)
    return [(cue.start, cue.end, cue.text) for cue in file.cues]


@pytest.mark.parametrize("text", [SRT, WEBVTT, ASS], ids=["srt", "webvtt", "ass"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252", "mac-roman", "cp850"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n", " \n"])
def test_any_encoding_and_line_ending_is_read(text, encoding, newline):
    assert read(text.replace("\n", newline), encoding) == CUES


@given(st.data())
def test_odd_numbers_blank_lines_and_separators_change_nothing(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    def time(seconds):
        clock = f"{pick('0', '00')}:{int(seconds // 60):02}:{seconds % 60:06.3f}"
        return clock.replace(":", pick(":", ": ")).replace(".", pick(",", ".", ":"))

    numbers = pick(("1\n", "0\n", "17\n", "4.\n"), ("",))
    text = pick("", "\n\n", "My film\n\n")
    for start, end, words in data.draw(st.permutations(CUES)):
        arrow, position = pick(" --> ", "-->", " -> ", " —> "), pick("", " X1:1 X2:9 Y1:1 Y2:9")
        text += f"{pick(*numbers)}{time(start)}{arrow}{time(end)}{position}\n{words}\n"
        text += pick("\n", "\n\n\n", " \n", "" if numbers[0] else "\n")
    assert read(text) == CUES


def test_a_file_with_every_line_doubled_is_read():
    assert read(SRT.replace("\n", "\n\n")) == CUES


def test_webvtt_keeps_the_positions_that_need_no_header():
    assert subtitle_files.read(WEBVTT.encode(), None).cues[0].settings == " align:start"


def test_entities_are_shown_as_their_characters():
    text = "1\n00:00:01,000 --> 00:00:02,000\nQ&amp;A &lt;i&gt; R&D\n"
    assert read(text) == [(1, 2, "Q&amp;A &lt;i&gt; R&amp;D")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SRT.replace("00:00:04,000", "00:00:O4,000"), "line 7 is not a timing"),
        (SRT.replace("00:00:02,000 --> 00:00:04", "00.00.02,000 --> 00.00.04"), "line 7 is not a"),
        (SRT.replace("02,000 -->", "02,000"), "line 7 is not a timing"),
        (SRT.replace(" 00:00:04,000", ""), "line 7 is not a timing"),
        (SRT.replace("00:00:04,000", "00:00:01,000"), "line 7 has a cue that ends before"),
        (WEBVTT.replace("00:04.000", "soon"), "line 15 is not a timing"),
        (ASS.replace("0:00:02.50", "later"), "line 8 has a field"),
        (ASS.replace(",Default,,0,0,0,,1984", ""), "line 9 has a field"),
        ("Just some words.\n", "holds no SRT, WebVTT or ASS cue"),
        ("", "holds no SRT, WebVTT or ASS cue"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_line(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_named_encoding_is_used_and_a_wrong_one_is_refused():
    assert (
        subtitle_files.read(SRT.encode("mac-roman"), "fr", "mac-roman").cues[0].text == CUES[0][2]
    )
    with pytest.raises(ValueError, match="line 3 is not utf-8 text"):
        subtitle_files.read(SRT.encode("cp1252"), "fr", "utf-8")


def test_only_codecs_that_files_are_saved_in_can_be_named():
    assert all(map(subtitle_files.is_encoding, ["UTF-16", "cp850", "Shift_JIS"]))
    assert not any(map(subtitle_files.is_encoding, ["Punycode", "unicode_escape", "utf7", "zip"]))


def test_an_added_file_replaces_the_first_jobs_unnamed_one_of_its_language():
    languages = {"subtitles": "fr", "subtitles-2": "de", "subtitles.1": "es", "own": "it"}
    entries = [{"name": name, "language": tag} for name, tag in languages.items()]
    added = (Subtitles(input=Input(part="a"), language=tag) for tag in languages.values())
    names = [each.name_when_added(entries) for each in added]
    assert names == ["subtitles", "subtitles-2", "subtitles-es", "subtitles-it"]


@given(st.binary() | st.text("0123456789:,.-> \nWEBVT").map(str.encode))
def test_any_bytes_give_cues_or_a_message(data):
    try:
        cues = subtitle_files.read(data, None).cues
    except ValueError as error:
        cues = str(error).startswith(("line ", "it holds no"))
    assert cues


@pytest.mark.parametrize(
    ("typed", "tag", "name"),
    [
        ("fr", "fr", "Français"),
        (" FRE ", "fr", "Français"),
        ("French", "fr", "Français"),
        ("pt_br", "pt-BR", "Português (Brasil)"),
        ("zh-hant", "zh-Hant", "中文 (繁體)"),
        ("es-419", "es-419", "Español (Latinoamérica)"),
        ("xx", None, None),
        ("und", None, None),
        ('fr"\n', None, None),
    ],
)
def test_a_language_gets_its_tag_and_its_own_name(typed, tag, name):
    assert (parse_language(typed), language_name(tag)) == (tag, name)
