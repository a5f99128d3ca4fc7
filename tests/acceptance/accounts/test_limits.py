"""An account's limits hold across its keys, and remove nothing."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.service import until
from tests.support.web import refusal, web_server

FULL = (413, "storage_limit")


def second_key(host, account):
    return {"Authorization": f"Bearer {host.admin.create_key(account.name).key}"}


def test_waiting_jobs_and_requests_are_counted_over_all_keys(host, customer):
    capped, rated = customer(max_waiting_jobs=1), customer(requests_per_minute=2)
    capped.script(needs=["a miracle"])

    submit = host.service.post_job(headers=second_key(host, capped), jobType="scripted")
    replies = [rated.http.get("/api/jobs", headers=second_key(host, rated)) for _ in range(3)]

    assert refusal(submit) == (429, "too_many_jobs")
    assert [reply.status_code for reply in replies] == [200, 200, 429]


def test_an_event_stream_that_closes_makes_way_for_another(host, customer):
    shop = customer(max_event_streams=1)
    other_key = second_key(host, shop)

    def open_another():
        with shop.http.stream("GET", "/api/jobs/events", headers=other_key) as reply:
            return reply.status_code

    with shop.http.stream("GET", "/api/jobs/events") as first:
        assert (first.status_code, open_another()) == (200, 429)
    until(lambda: open_another() == 200, "the first stream to stop counting")


def test_uploads_count_at_their_stated_length_however_many_begin_at_once(customer):
    shop = customer(max_stored_bytes=1000)

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(shop.begin_upload, [300] * 8))

    assert [refusal(reply) for reply in replies if not reply.is_success] == [FULL] * 5
    assert shop.usage().stored_bytes == 900
    shop.client.delete_upload(next(shop.client.uploads()).id)
    assert shop.begin_upload(400).status_code == 201


def test_results_count_and_a_full_account_keeps_them_until_it_deletes_them(customer):
    shop = customer(max_stored_bytes=1000)
    once = {"headers": {"Idempotency-Key": "once"}}
    assert refusal(shop.echo(b"x" * 1001)) == FULL

    job = shop.client.wait(shop.echo(b"x" * 1000, **once).json()["data"]["id"])

    assert (job.status, shop.usage().stored_bytes) == ("COMPLETED", 2000)
    assert refusal(shop.echo(b"x")) == FULL
    again = {"jobType": "echo", "payload": {"input": {"jobId": str(job.id)}}}
    assert refusal(shop.http.post("/api/jobs", json=again)) == FULL
    assert shop.echo(b"x" * 1000, **once).json()["data"]["id"] == str(job.id)
    assert len(shop.http.get(f"/api/jobs/{job.id}/download").content) == 1000
    shop.client.delete(job)
    assert shop.usage().stored_bytes == 0


def test_a_url_that_is_too_large_fails_its_job_until_the_limit_is_raised(host, customer):
    shop = customer(max_stored_bytes=1000)
    with web_server(lambda request: request.reply(body=b"x" * 1001)) as web:
        job = shop.client.wait(shop.client.submit(f"{web.url}/a.bin", job_type="echo"))

        assert (job.status, job.failure_code) == ("FAILED", "storage_limit")
        assert shop.usage().stored_bytes == 0
        host.admin.change_account(shop.name, max_stored_bytes=1001)
        assert shop.client.wait(shop.client.retry(job)).status == "COMPLETED"
