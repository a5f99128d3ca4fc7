"""Usage equals what the jobs did, and the queue's history stays as it happened."""

import csv
from datetime import date

import httpx
import pytest

from tests.support.internals import sql
from tests.support.service import until
from tests.support.web import refusal


def test_usage_counts_a_job_once_and_outlasts_it(host, customer, small_clip):
    shop = customer()
    outputs = [{"kind": "video"}, {"kind": "hls"}, {"kind": "poster"}]
    payload = {"trim": {"end": 0.6}, "outputs": outputs}
    job = shop.client.wait(shop.client.submit(small_clip, payload=payload))
    cpu = sum(attempt.cpu_seconds for attempt in shop.client.attempts(job))
    files = sql(host.cluster, "SELECT sum(bytes) FROM files WHERE job_id = $1", job.id)[0][0]
    ((segment,),) = sql(
        host.cluster, "SELECT min(path) FROM files WHERE job_id = $1 AND path ~ 'm4s$'", job.id
    )

    sent = [
        shop.http.get(f"/api/jobs/{job.id}/download", headers={"Range": "bytes=0-99"}),
        shop.http.get(f"/api/jobs/{job.id}/download/zip"),
        httpx.get(shop.client.link(job).base_url + segment),
    ]
    delivered = sum(len(reply.raise_for_status().content) for reply in sent)
    until(lambda: shop.usage().delivered_bytes == delivered, "the delivered bytes")

    assert shop.usage().stored_bytes == files + small_clip.stat().st_size
    shop.client.delete(job)
    until(lambda: not sql(host.cluster, "SELECT FROM jobs WHERE id = $1", job.id), "its rows to go")
    used = shop.usage()
    assert (used.account, used.jobs, used.stored_bytes) == (shop.name, 1, 0)
    assert used.input_seconds == job.result["source"]["durationSeconds"]
    assert used.output_seconds == pytest.approx(1.2)
    assert used.cpu_seconds == pytest.approx(cpu, abs=0.001)
    assert cpu > 0


def test_a_retry_neither_bills_a_job_twice_nor_erases_its_failure(host, customer, tmp_path):
    shop = customer()
    (broken := tmp_path / "broken").touch()
    job = shop.client.wait(shop.script(fail_while=str(broken), max_retries=1))
    broken.unlink()
    assert shop.client.retry_dead_letters() == 1
    assert shop.client.wait(job).status == "COMPLETED"
    shop.client.delete(job)

    def counted():
        steps = shop.http.get("/api/stats").json()["data"]["history"]["steps"]
        ended = [sum(step[field] for step in steps) for field in ("completed", "failed")]
        return *ended, steps[-1]["waiting"], shop.usage().jobs, shop.usage().failed_jobs

    assert counted() == (1, 1, 0, 1, 1)
    unsettled = "SELECT FROM ledger WHERE account_id = $1"
    until(lambda: not sql(host.cluster, unsettled, shop.account.id), "the ledger to be added up")
    assert counted() == (1, 1, 0, 1, 1)


def test_a_period_has_its_own_days_and_what_was_stored_before(host, customer):
    shop = customer()
    host.admin.change_account(shop.name, name=(name := f'={shop.name},"x"; @y'))
    for day, jobs, stored in (("01", 1, 100), ("03", 2, 50), ("05", 4, -150)):
        add = "INSERT INTO usage (account_id, day, jobs, stored_bytes) VALUES ($1, $2, $3, $4)"
        sql(host.cluster, add, shop.account.id, date.fromisoformat(f"2020-02-{day}"), jobs, stored)
    period = {"start": date(2020, 2, 2), "end": "2020-02-04"}

    (total,) = host.admin.usage(account=name, **period)
    days = shop.client.usage(by_day=True, **period)
    rows = list(csv.DictReader(shop.client.usage_csv(by_day=True, **period).splitlines()))

    assert (total.jobs, total.stored_bytes) == (2, 150)
    expected = [("2020-02-02", 0, 100), ("2020-02-03", 2, 150), ("2020-02-04", 0, 150)]
    assert [(str(each.day), each.jobs, each.stored_bytes) for each in days] == expected
    assert [(row["day"], int(row["jobs"]), int(row["storedBytes"])) for row in rows] == expected
    assert {row["account"] for row in rows} == {"'" + name.replace(";", ";'")}
    for query in ("from=soon", "from=2020-02-30", "from=2020-02-03&to=2020-02-01", "by=week"):
        assert refusal(shop.http.get(f"/api/usage?{query}")) == (400, "invalid_request")
