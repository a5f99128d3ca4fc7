import re

from tests.support.metrics import scrape
from tests.support.service import ROOT, free_port, until


def test_the_api_reports_the_whole_cluster(cluster, small_clip):
    service = cluster.serve(0, allow_private_urls=True, retry_delay=600)
    cluster.worker(3)
    nobody = f"http://127.0.0.1:{free_port()}/"
    service.complete(service.submit(small_clip, webhookUrl=nobody))
    service.wait(service.submit(jobType="scripted", payload={"refuse": True}))
    service.submit(jobType="scripted", payload={"needs": ["a miracle"]}, priority="low")
    expected = {
        ("jobs_ended_total", "", "COMPLETED", "transcode"): 1,
        ("jobs_ended_total", "FAILED", "refused", "scripted"): 1,
        ("attempts_ended_total", "failed", "scripted"): 1,
        ("job_duration_seconds_count", "transcode"): 1,
        ("job_wait_seconds_bucket", "+Inf", "transcode"): 1,
        ("encode_speed_count", "transcode"): 1,
        ("jobs", "QUEUED", "scripted"): 1,
        ("queue_depth", "low"): 1,
        ("queue_depth", "high"): 0,
        ("unmatched_tasks",): 1,
        ("workers", "true"): 1,
        ("slots", "idle"): 3,
        ("webhook_backlog",): 1,
        ("webhook_attempts_total", "failed"): 1,
        ("up", "storage"): 1,
    }

    until(lambda: expected.items() <= scrape(service).items(), f"{expected}", timeout=30)

    found = scrape(service)
    assert found["queue_oldest_seconds", "low"] > 0
    alerted_on = set(re.findall(r"transcoder_(\w+)", (ROOT / "docker/alerts.yml").read_text()))
    assert alerted_on <= {name for name, *_ in found}
