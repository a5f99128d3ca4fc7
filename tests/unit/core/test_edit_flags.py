"""The flags of `submit` become the payload that the manual gives for them."""

import click
import pytest
from click.testing import CliRunner

from transcoder.cli.edit_flags import Edits, edit_flags, parse_range


def payload_of(*arguments, payload=None):
    @click.command()
    @edit_flags
    def command(**options):
        return Edits.take_from(options).applied(payload)

    done = CliRunner().invoke(command, arguments, standalone_mode=False, catch_exceptions=False)
    return done.return_value


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("5-1:02.5", (5, 62.5)),
        ("01:00:02.250 - 1:30:00", (3602.25, 5400)),
        ("90:00-", (5400, None)),
        ("-.5", (0, 0.5)),
        ("1\N{EN DASH}2", (1, 2)),
    ],
)
def test_a_range_is_read_as_people_type_it(text, wanted):
    assert parse_range(text) == wanted


@pytest.mark.parametrize("text", ["", "-", "5", "2-1", "-0", "1:75-", "1,5-3", "nan-", "1-2-3"])
def test_any_other_range_is_refused(text):
    with pytest.raises(click.BadParameter, match=r"START-END|must end after"):
        payload_of(f"--clip={text}")


@pytest.mark.parametrize(
    ("arguments", "clips"),
    [
        ("--clip 9-10 --clip 1-2", [{"start": 9, "end": 10}, {"start": 1, "end": 2}]),
        ("--cut=-5 --cut 8- ", [{"start": 5, "end": 8}]),
        ("--cut 3-6 --cut 1-4", [{"start": 0, "end": 1}, {"start": 6}]),
        ("--clip 2-9 --cut 4-5 --cut 20-30", [{"start": 2, "end": 4}, {"start": 5, "end": 9}]),
    ],
)
def test_cuts_are_taken_out_of_the_clips(arguments, clips):
    assert payload_of(*arguments.split()) == {"clips": clips}


def test_the_other_flags_set_their_fields(tmp_path):
    (card := tmp_path / "Card.PNG").touch()
    arguments = "--crop 1920x800+0+140 --aspect 1:1 --audio-tracks 1,2 --watermark-opacity 0.5"
    arguments += f" --intro {card} --outro https://example.com/end.mp4 --burn-subtitles transcript"
    assert payload_of(*arguments.split(), payload={"watermark": {"input": {"jobId": "a"}}}) == {
        "crop": {"x": 0, "y": 140, "width": 1920, "height": 800},
        "aspect": "1:1",
        "audioTracks": [1, 2],
        "watermark": {"input": {"jobId": "a"}, "opacity": 0.5},
        "clips": [
            {"input": card, "seconds": 3},
            {"start": 0},
            {"input": {"url": "https://example.com/end.mp4"}},
        ],
        "extraOutputs": [{"kind": "transcript", "name": "burnt"}],
        "burnSubtitles": "burnt",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cut 0-", "leaves nothing"),
        ("--watermark-width 0.2", "need --watermark"),
        ("--watermark none.png", "is not a file"),
        ("--crop 1920:800", "WIDTHxHEIGHT"),
    ],
)
def test_flags_that_cannot_work_say_why(arguments, message):
    with pytest.raises(click.UsageError, match=message):
        payload_of(*arguments.split())
