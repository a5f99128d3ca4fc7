"""Listing, cancelling and deleting jobs by filter."""

from datetime import timedelta

import pytest

from tests.support.internals import sql
from tests.support.web import refusal

NEVER = ["a miracle"]
_MANY = """
WITH added AS (
    INSERT INTO jobs (id, job_type, payload, request, priority, max_retries, owner_id, external_id,
        status, finished_at)
    SELECT gen_random_uuid(), 'past', '{}', '{}', 'normal', 3, $1,
        CASE WHEN n <= 5100 THEN 'old-' ELSE 'new-' END || n, 'CANCELLED', now()
    FROM generate_series(1, 6200) AS n ORDER BY n RETURNING id, external_id
) INSERT INTO job_names SELECT * FROM added
"""


def test_a_search_ignores_case_and_takes_its_text_literally(customer):
    shop = customer()
    names = ["Straße 100%.mov", "CAFE\u0301_1.mov", "cafe-1.mov"]
    ids = [shop.echo(b"x", name).json()["data"]["id"] for name in names]
    ids.append(str(shop.script(external_id="Order-Café").id))

    def found(text):
        return sorted(ids.index(str(job.id)) for job in shop.client.jobs(search=text).items)

    assert [found(text) for text in ("STRASSE", "%", "café", "_1", "\\")] == [
        [0],
        [0],
        [1, 3],
        [1],
        [],
    ]


def test_a_search_finds_rare_common_and_old_names_among_many(host, customer):
    shop = customer()
    sql(host.cluster, _MANY, shop.account.id)

    for text, newest, total in (("d-170", 1709, 11), ("old-", 5100, 5100), ("new-", 6200, None)):
        page = shop.client.jobs(search=text, size=2)
        after = shop.client.jobs(search=text, size=1, cursor=page.next_cursor)
        numbers = [int(job.external_id[4:]) for job in (*page.items, *after.items)]
        assert numbers == [newest, newest - 1, newest - 2]
        assert (None if page.total_is_estimate else page.total) == total


def test_lists_by_date_and_by_account(host, customer):
    shop = customer()
    first, second, third = (shop.script() for _ in range(3))
    customer().script()

    def listed(**filters):
        return [job.id for job in host.admin.jobs(account=shop.name, **filters).items]

    assert listed(start=second.created_at) == [third.id, second.id]
    assert listed(start=first.created_at, end=second.created_at) == [first.id]
    assert listed(end=third.created_at.date()) == [third.id, second.id, first.id]
    assert listed(start=third.created_at.date() + timedelta(1)) == []


def test_bulk_changes_keep_to_the_filter_and_to_the_account(host, customer):
    shop, other = customer(), customer()
    done = shop.client.wait(shop.script("batch-0"))
    waiting = [shop.script(f"batch-{n}", needs=NEVER) for n in (1, 2)]
    spared, theirs = shop.script("single", needs=NEVER), other.script("batch-3", needs=NEVER)

    assert shop.client.cancel_jobs(search="batch") == 2
    statuses = [shop.client.job(job).status for job in (done, *waiting, spared)]
    assert statuses == ["COMPLETED", "CANCELLED", "CANCELLED", "QUEUED"]
    arguments = ("jobs", "delete", "--status", "cancelled", "--yes")
    assert host.cluster.run(*arguments, api_key=shop.key.key).stdout == "Deleted 2.\n"
    assert shop.client.delete_jobs(all=True) == 2
    assert other.client.job(theirs).status == "QUEUED"


@pytest.mark.parametrize("body", [{}, {"search": ""}, {"status": None}, {"cursor": "9"}, {"id": 1}])
def test_a_bulk_delete_with_no_real_filter_is_refused(customer, body):
    assert refusal(customer().http.post("/api/jobs/delete", json=body)) == (400, "invalid_request")
