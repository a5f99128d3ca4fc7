import json
import threading

import pytest
from standardwebhooks import Webhook

from tests.support.service import free_port, until
from tests.support.web import web_server
from transcoder.client import InvalidWebhook, verify_webhook

SECRET = "whsec_" + "c2VjcmV0" * 4


def deliveries(service, job):
    return service.call("GET", f"/api/jobs/{job['id']}/webhooks")


def settled(service, job):
    return until(lambda: [each for each in deliveries(service, job) if each["state"] != "pending"])


def test_a_delivery_is_signed_as_standard_webhooks_says(service):
    secret = service.call("GET", "/api/webhooks/secret")["secret"]
    with web_server() as receiver:
        job = service.submit(jobType="scripted", webhookUrl=receiver.url + "/hook?token=sesame")
        (received,) = until(lambda: receiver.received)

    event = Webhook(secret).verify(received.body, received.headers)

    assert (event["type"], event["data"]) == ("job.completed", service.job(job))
    assert received.path == "/hook?token=sesame"
    assert "sesame" not in f"{job} {deliveries(service, job)} {service.log}"
    assert str(verify_webhook(secret, received.body, received.headers).data.id) == job["id"]
    with pytest.raises(InvalidWebhook):
        verify_webhook(secret, received.body + b" ", received.headers)


def test_each_ending_has_its_event_and_playable_comes_once(service, tmp_path):
    with web_server() as receiver:

        def submit(**script):
            return service.submit(
                jobType="scripted", payload=script, webhookUrl=receiver.url, maxRetries=0
            )

        jobs = [submit(parts=3), submit(refuse=True), submit(fail_while=str(tmp_path))]
        jobs.append(submit(needs=["a miracle"]))
        service.call("POST", f"/api/jobs/{jobs[-1]['id']}/cancel")
        until(lambda: len(receiver.received) == 5)

    assert [[each["type"] for each in deliveries(service, job)] for job in jobs] == [
        ["job.playable", "job.completed"],
        ["job.failed"],
        ["job.dead_letter"],
        ["job.cancelled"],
    ]


def test_a_failed_delivery_is_retried_listed_and_can_be_sent_again(service):
    statuses = iter([500, 302, 204, 200])
    with web_server(lambda request: request.reply(next(statuses))) as receiver:
        job = service.submit(jobType="scripted", webhookUrl=receiver.url)
        (delivery,) = settled(service, job)
        service.call("POST", f"/api/jobs/{job['id']}/webhooks/{delivery['id']}/resend")
        until(lambda: len(receiver.received) == 4)

    assert delivery["state"] == "delivered"
    assert [attempt["statusCode"] for attempt in delivery["attempts"]] == [500, 302, 204]
    assert {received.headers["webhook-id"] for received in receiver.received} == {delivery["id"]}
    assert len({received.body for received in receiver.received}) == 1


def test_a_receiver_that_is_gone_is_not_asked_again(service):
    with web_server(lambda request: request.reply(410)) as receiver:
        (delivery,) = settled(service, service.submit(jobType="scripted", webhookUrl=receiver.url))

    assert (delivery["state"], len(receiver.received)) == ("failed", 1)


def test_an_event_survives_a_receiver_that_is_down_a_crash_and_its_jobs_deletion(cluster):
    cluster.settings |= {"allow_private_urls": True, "webhook_secret": SECRET, "retry_delay": 0.5}
    service, port = cluster.serve(webhook_timeout_seconds=1), free_port()
    job = service.submit(jobType="scripted", webhookUrl=f"http://127.0.0.1:{port}/")
    until(lambda: any(each["attempts"] for each in deliveries(service, job)))
    service.call("DELETE", f"/api/jobs/{job['id']}")
    service.kill()

    with web_server(port=port) as receiver:
        cluster.serve()
        received = until(lambda: receiver.received)[0]

    assert Webhook(SECRET).verify(received.body, received.headers)["data"]["id"] == job["id"]


def test_a_slow_receiver_delays_nobody_else(cluster):
    service = cluster.serve(allow_private_urls=True, webhook_timeout_seconds=1000)
    over = threading.Event()
    with web_server(lambda request: over.wait()) as slow, web_server() as quick:
        try:
            for job in [service.submit(jobType="scripted", webhookUrl=slow.url) for _ in range(12)]:
                service.complete(job)
            job = service.submit(jobType="scripted", webhookUrl=quick.url)
            (received,) = until(lambda: quick.received)

            assert json.loads(received.body)["data"]["id"] == job["id"]
            assert len(slow.received) <= 8
        finally:
            over.set()
