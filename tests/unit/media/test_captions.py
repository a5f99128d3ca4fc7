"""How timed words are grouped into captions."""

from itertools import pairwise

import pysubs2
from hypothesis import given, settings
from hypothesis import strategies as st

from transcoder.media.text import transcript
from transcoder.media.text.transcript import Word

TEXTS = [
    " a",
    " the",
    " bread,",
    " rises.",
    " Why?",
    " R&D",
    "-known",
    " " + "long" * 15,
    "語",
    "。",
]


def spoken(text, pace=0.3):
    return [Word(f" {each}", n * pace, (n + 1) * pace) for n, each in enumerate(text.split())]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(TEXTS), st.floats(0, 1), st.sampled_from([0, 0, 0.4, 9])))
)
def test_every_word_is_shown_once_within_the_limits(script):
    words, time = [], 0
    for text, seconds, pause in script:
        words.append(Word(text, time + pause, time := time + pause + 0.2 + seconds))

    captions = transcript.captions(words, 0, end := time + 1)

    shown = "".join(line for each in captions for line in each.lines)
    assert shown.replace(" ", "") == "".join(word.text for word in words).replace(" ", "")
    for each in captions:
        assert 1 <= len(each.lines) <= 2
        assert max(map(len, each.lines)) <= 42
        assert 0.999 <= each.end - each.start <= 7.001
        assert 0 <= each.start < each.end <= end + 0.001
    assert all(before.end <= after.start for before, after in pairwise(captions))


def test_captions_break_at_punctuation_and_start_with_their_first_word():
    words = spoken(
        "Dr. Lee weighs the flour first. She pours the water into the bowl and adds the salt,"
        " and then she stirs until no dry patches remain."
    )
    assert [(each.start, each.lines) for each in transcript.captions(words, 0, 30)] == [
        (0, ("Dr. Lee weighs the flour first.",)),
        (1.8, ("She pours the water into", "the bowl and adds the salt,")),
        (5.1, ("and then she stirs until", "no dry patches remain.")),
    ]


def test_no_caption_stands_through_a_long_pause():
    words = [Word(" Wait", 0, 0.4), Word(" now", 5, 5.4)]
    assert [(c.start, c.end) for c in transcript.captions(words, 0, 30)] == [(0, 1), (5, 6)]


def test_srt_and_text_hold_the_same_words():
    words = spoken("Salt & pepper cost 3 < 4. That is all for today.")
    captions = transcript.captions(words, 0, 30)
    events = pysubs2.SSAFile.from_string(transcript.srt(captions), "srt")
    assert [(e.start / 1000, e.plaintext) for e in events] == [(c.start, c.text) for c in captions]
    assert transcript.plain_text(words) == "Salt & pepper cost 3 < 4.\nThat is all for today.\n"
    assert captions[0].cue.text == "Salt &amp; pepper cost 3 &lt; 4."
