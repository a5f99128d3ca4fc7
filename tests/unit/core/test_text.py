"""Small readers and writers of users' text."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.contract import breaking_changes
from tests.support.reference import SCHEMA
from transcoder.api.access.signing import Signer
from transcoder.api.http.ranges import attachment
from transcoder.app.jobs.webhooks import retry_delay
from transcoder.domain.byte_ranges import requested_range
from transcoder.domain.errors import Refused
from transcoder.domain.filenames import display_name
from transcoder.domain.policy import Policy
from transcoder.domain.urls import masked, masked_in, without_password


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://example.com/a@b.mov", "https://example.com/a@b.mov"),
        ("https://ann:p@ss@example.com/a", "https://***@example.com/a"),
        ("https://example.com/a?sig=1&bare#part", "https://example.com/a?sig=***&***"),
    ],
)
def test_a_users_url_is_shown_without_what_may_be_a_credential(url, shown):
    assert masked(url) == shown
    assert masked_in(f"could not read '{url}' today") == f"could not read '{shown}' today"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ann:p@s/s@db/x", "postgresql://ann:***@db/x"),
        ("redis://:secret@cache:6379/0", "redis://:***@cache:6379/0"),
        ("postgresql://db/x?password=a&ssl=1", "postgresql://db/x?password=***&ssl=1"),
        ("postgresql://u:my_secret=@h/d", "postgresql://u:***@h/d"),
        ("postgresql://h:5432/d?password=p@ss&user=u", "postgresql://h:5432/d?password=***&user=u"),
        ("postgresql://u:p@h/d?a=b&sslpassword=p@ss", "postgresql://u:***@h/d?a=b&sslpassword=***"),
        ("rediss://h?ssl_password=hunter2", "rediss://h?ssl_password=***"),
        ("password=hunter2 host=h", "password=***"),
        ("host=h password = hunter2", "host=h password =***"),
        ("h:6380,password=hunter2", "h:6380,password=***"),
        ("redis://h:6379/1", "redis://h:6379/1"),
        ("postgresql://ann@/x?host=/run/db&port=1", "postgresql://ann@/x?host=/run/db&port=1"),
    ],
)
def test_a_servers_url_loses_only_its_password(url, shown):
    assert without_password(url) == shown


@given(st.text())
def test_any_file_name_makes_a_label_and_a_safe_header(name):
    label = display_name(name) or ""
    header = attachment(label)

    assert not set(label) & set("/\\\0\r\n\x1b")
    assert header.isascii()
    assert header.isprintable()
    assert (header.count('"'), header.count(";")) == (2, 2)


@given(st.integers(0, 30) | st.none(), st.integers(0, 30) | st.none(), st.integers(0, 20))
def test_a_range_selects_what_slicing_would(first, last, size):
    header = f"bytes={'' if first is None else first}-{'' if last is None else last}"
    positions = range(size)
    if (first is None and last is None) or (None not in (first, last) and last < first):
        assert requested_range(header, size) is None
        return
    if first is None:
        wanted = positions[max(0, size - last) :]
    else:
        wanted = positions[first : None if last is None else last + 1]

    assert requested_range(header, size) == wanted


@given(st.text(), st.data())
def test_a_token_gives_back_its_subject_and_survives_no_change(subject, data):
    signer = Signer("secret")
    token = signer.sign("files", subject, int(time.time()) + 10**6)
    at = data.draw(st.integers(0, len(token) - 1))
    other = data.draw(st.characters(codec="utf-8").filter(lambda c: c != token[at]))

    assert signer.subject("files", token) == subject
    for by, purpose, text in (
        (signer, "files", token[:at] + other + token[at + 1 :]),
        (signer, "uploads", token),
        (Signer("another"), "files", token),
    ):
        with pytest.raises(Refused):
            by.subject(purpose, text)


@pytest.mark.parametrize("first_delay", [0, 10, 600])
def test_a_webhook_is_retried_for_a_day(first_delay):
    policy, delays = Policy(retry_delay=first_delay), []
    while (delay := retry_delay(policy, len(delays) + 1)) is not None:
        delays.append(delay)

    assert 24 * 3600 <= sum(delays) < 29 * 3600


@pytest.mark.parametrize(
    ("change", "is_breaking"),
    [
        (lambda api, named: api["paths"].pop("/api/presets"), True),
        (lambda api, named: named["JobDocument"]["properties"].pop("phase"), True),
        (lambda api, named: named["JobDocument"]["required"].remove("phase"), True),
        (lambda api, named: named["JobDocument"]["properties"]["phase"].update(type="x"), True),
        (lambda api, named: named["Priority"]["enum"].pop(), True),
        (lambda api, named: named["Submission"].update(required=["priority"]), True),
        (
            lambda api, named: named["Submission"]["properties"]["maxRetries"].update(maximum=9),
            True,
        ),
        (
            lambda api, named: named["Submission"]["properties"]["maxRetries"].update(maximum=999),
            False,
        ),
        (lambda api, named: named["JobDocument"]["properties"].update(new={}), False),
        (lambda api, named: named["JobDocument"].update(description="Reworded."), False),
    ],
)
def test_a_breaking_change_of_the_schema_is_distinguished_from_a_harmless_one(change, is_breaking):
    old, new = (json.loads(SCHEMA.read_text()) for _ in range(2))

    change(new, new["components"]["schemas"])

    assert bool(list(breaking_changes(old, new))) == is_breaking
