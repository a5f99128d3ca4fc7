"""A refusal says what would be accepted."""

import json
import re

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import transcoder.api.application
import transcoder.cli.reference  # noqa: F401 (It declares the patterns of all settings.)
from tests.support.service import ROOT
from transcoder.domain import validation
from transcoder.domain.sizes import size_text
from transcoder.jobtypes.transcode.request import TranscodePayload

WORDS = st.sampled_from(["kind", "outputs", "name", "video", "crop", "clips", "input", "speed"])
KEYS = WORDS | st.text(max_size=5)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


def reason(payload):
    try:
        msgspec.convert(payload, TranscodePayload)
    except msgspec.ValidationError as error:
        return validation.explain(str(error), payload, TranscodePayload, "payload")


def video(**fields):
    return {"outputs": [{"kind": "hls"}, {"kind": "video", **fields}]}


KINDS = "one of video, hls, audio, poster, sprites, preview, subtitles, transcript, chapters"


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        (video(kind="gif"), f"`payload.outputs[1].kind` must be {KINDS}, and is 'gif'."),
        ({"outputs": [{}]}, f"`payload.outputs[0].kind` is missing. It must be {KINDS}."),
        ({"speed": "Fast"}, "`payload.speed` must be one of balanced, fast, small, and is 'Fast'."),
        (video(name="my talk"), "`payload.outputs[1].name` must be 1 to 64 ASCII letters, digits,"),
        (video(resolution=1), "resolution` must be a whole number from 64 to 4320."),
        (video(resolution="720"), "must be a whole number from 64 to 4320, and is text."),
        (video(resolution=720.0), "a whole number from 64 to 4320, and is the number 720.0."),
        ({"outputs": ["video"]}, "`payload.outputs[0]` must be an object with `kind`, and is text"),
        ({"trim": [1, 2]}, "`payload.trim` must be an object (its fields: start, end)."),
        (video(max_bytes=1), "max_bytes` is an unknown field. Did you mean `maxBytes`?"),
        ({"trim": {"from": 1}}, "`payload.trim.from` is an unknown field. Use any of: start, end."),
        ({"aspect": "16x9"}, "`payload.aspect` must be a ratio such as 9:16 or 2.39:1."),
        ({"crop": True}, "`payload.crop` must be an object with `width` and `height`, or auto."),
        ({"outputs": {"kind": "hls"}}, "`payload.outputs` must be a list."),
        ({"allowPartial": "yes"}, "`payload.allowPartial` must be true or false, and is text."),
    ],
)
def test_a_refusal_names_the_field_and_what_it_takes(payload, said):
    assert said in reason(payload)


@given(st.dictionaries(KEYS, JSON, max_size=2))
@example({"outputs": [{"kind": "hls", "a` - at `$.outputs[7].kind": 1}]})
def test_any_payload_gets_a_sentence(payload):
    if said := reason(payload):
        assert said.startswith("`payload")
        assert said.endswith((".", "?"))


def test_every_pattern_of_the_api_has_a_description():
    text = (ROOT / "docs/openapi.json").read_text()
    patterns = {json.loads(each) for each in re.findall(r'"pattern": (".*")', text)}
    assert patterns
    assert patterns <= validation._rules.keys()


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (0, "0 bytes"),
        (1, "1 byte"),
        (999, "999 bytes"),
        (64 << 10, "64 KiB"),
        (256_000, "256 kB"),
        (999_999, "1 MB"),
        (1_234_567, "1.23 MB"),
        (32 << 20, "32 MiB"),
        (8 << 30, "8 GiB"),
        (50 * 10**9, "50 GB"),
        (2 * 10**15, "2000 TB"),
    ],
)
def test_a_size_has_a_unit(size, text):
    assert size_text(size) == text
