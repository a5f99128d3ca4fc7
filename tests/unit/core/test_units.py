import click
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.reference import with_unit
from transcoder.cli.environment import load
from transcoder.cli.flags import WithUnits, variable
from transcoder.cli.main import transcoder
from transcoder.cli.reference import ALL_SETTINGS
from transcoder.cli.units import DURATION, SIZE, quantity_of
from transcoder.domain.errors import SetupError
from transcoder.domain.retention import Retention

MEASURED = [
    (struct, field)
    for struct in ALL_SETTINGS
    for field in msgspec.structs.fields(struct)
    if quantity_of(field.name) and field.default
]


def options(command=transcoder):
    yield from command.params
    for child in getattr(command, "commands", {}).values():
        yield from options(child)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[(text, 30 * 86400) for text in ("30d", "30D", "30 days", "30\xa0Days", "2592000")],
        *[(text, 5400) for text in ("1h30m", "1h 30min", "1.5h", "90m", "5_400s", "5.4e3")],
        ("500ms", 0.5),
        ("2w", 14 * 86400),
        ("1y", 365 * 86400),
    ],
)
def test_a_duration_is_read_as_people_write_it(monkeypatch, text, seconds):
    monkeypatch.setenv("TRANSCODER_KEEP_JOBS_SECONDS", text)

    assert load(Retention).keep_jobs_seconds == seconds


@pytest.mark.parametrize("text", ["6M", "6mo", "1,5h", "1h30", "-1d", "30GB", "1:30", "d"])
def test_a_duration_that_could_be_misread_is_refused_with_the_units(monkeypatch, text):
    monkeypatch.setenv("TRANSCODER_KEEP_JOBS_SECONDS", text)

    with pytest.raises(SetupError, match=f"KEEP_JOBS_SECONDS.*'{text}'.* as in 30d"):
        load(Retention)


@pytest.mark.parametrize(("struct", "field"), MEASURED, ids=[field.name for _, field in MEASURED])
def test_each_default_reads_back_as_the_manual_shows_it(monkeypatch, struct, field):
    quantity = quantity_of(field.name)
    monkeypatch.setenv(variable(field.name), with_unit(field.default, quantity))
    assert getattr(load(struct), field.name) == field.default

    monkeypatch.setenv(variable(field.name), "30d" if quantity is SIZE else "50GB")
    with pytest.raises(SetupError) as refusal:
        load(struct)
    assert quantity.accepted in str(refusal.value)


@given(st.integers(1, 10**18), st.sampled_from([DURATION, SIZE]))
def test_a_number_keeps_its_meaning_with_a_unit_or_without(number, quantity):
    assert quantity.plain(str(number)) == str(number)
    assert quantity.plain(with_unit(number, quantity)) == str(number)


def test_every_flag_for_a_duration_takes_units():
    flags = [each for each in options() if quantity_of(each.opts[0]) is DURATION]

    assert flags
    for flag in flags:
        assert isinstance(flag.type, WithUnits), flag.opts
        assert [flag.type.convert(text, flag, None) for text in ("2m", "120")] == [120, 120]
        with pytest.raises(click.BadParameter, match="as in 30d"):
            flag.type.convert("2 moons", flag, None)
