import json
import uuid
from datetime import datetime

import pytest

from tests.support.service import until
from tests.support.web import refusal


def test_the_list_is_paged_and_filtered_newest_first(service):
    tag = f"it's {uuid.uuid4()}"
    jobs = [
        service.submit(jobType="scripted", externalId=tag, payload={"refuse": number == 0})
        for number in range(5)
    ]
    newest_first = [service.wait(job)["id"] for job in reversed(jobs)]

    def page(**params):
        return service.call("GET", "/api/jobs", params={"externalId": tag, "size": 2, **params})

    def ids(**params):
        return [job["id"] for job in page(**params)["items"]]

    assert [ids(page=n) for n in range(4)] == [newest_first[n : n + 2] for n in (0, 2, 4, 6)]
    assert [page(page=n)["total"] for n in range(4)] == [5] * 4
    assert ids(cursor=page()["nextCursor"]) == newest_first[2:4]
    assert page(page=2)["nextCursor"] is None
    assert ids(status="FAILED") == ids(failureCode="refused") == [jobs[0]["id"]]
    assert ids(jobType="transcode") == []


def test_attempts_come_whole_or_in_pages(service):
    job, other = (
        service.complete(service.submit(jobType="scripted", payload={"parts": parts}))
        for parts in (28, 0)
    )
    path = f"/api/jobs/{job['id']}/attempts"

    def page(**params):
        return service.call("GET", path, params=params)

    whole = page()
    assert len({attempt["id"] for attempt in whole}) == len(whole) == 30  # More than one batch.
    assert whole == sorted(whole, key=lambda attempt: datetime.fromisoformat(attempt["startedAt"]))
    assert page(limit=10**30) == whole
    assert page(limit=27) == whole[:27]
    assert page(limit=27, after=whole[26]["id"]) == whole[27:]
    assert page(after=whole[-1]["id"]) == []
    for query in ("limit=0", "after=x", f"after={service.attempts(other)[0]['id']}"):
        assert refusal(service.http.get(f"{path}?{query}")) == (400, "invalid_request")


@pytest.mark.parametrize(
    ("path", "status", "code", "named"),
    [
        ("/api/jobs/17", 400, "invalid_request", "UUID"),
        (f"/api/jobs/{uuid.UUID(int=1)}", 404, "job_not_found", str(uuid.UUID(int=1))),
        ("/api/jobs?size=0", 400, "invalid_request", "size"),
        ("/api/jobs?status=done", 400, "invalid_request", "`status` must be one of "),
        ("/api/jobs?cursor=x", 400, "invalid_request", "`cursor` must be the `nextCursor`"),
        ("/api/jobs?externalId=%00", 400, "invalid_request", "externalId"),
        ("/api/jobs?colour=red", 400, "invalid_request", "colour"),
        ("/api/nothing", 404, "not_found", "route"),
        ("/api/jobs/dlq/retry", 405, "method_not_allowed", "GET"),
    ],
)
def test_a_bad_request_names_its_cause(service, path, status, code, named):
    reply = service.http.get(path)

    assert refusal(reply) == (status, code)
    assert named in reply.json()["data"]


def test_delete_removes_the_job_and_its_files_and_at_last_the_shared_source(cluster, small_clip):
    service = cluster.serve()
    first = service.complete(service.submit(small_clip, jobType="echo"))
    second = service.submit(jobType="echo", payload={"input": {"jobId": first["id"]}})
    service.complete(second)

    service.call("DELETE", f"/api/jobs/{first['id']}")

    assert refusal(service.http.get(f"/api/jobs/{first['id']}")) == (404, "job_not_found")
    until(lambda: not service.stored(f"jobs/{first['id']}"))
    assert len(service.stored("sources/")) == 1

    service.call("DELETE", f"/api/jobs/{second['id']}")

    until(lambda: not service.stored())
    assert service.call("GET", "/api/jobs")["total"] == 0


def test_an_event_stream_says_when_its_job_is_deleted(service):
    job = service.submit(jobType="scripted", payload={"needs": ["a miracle"]})

    with service.http.stream("GET", f"/api/jobs/{job['id']}/events") as reply:
        lines = filter(None, reply.iter_lines())
        assert json.loads(next(lines)[6:])["waitingFor"] == "capability a miracle"
        service.call("DELETE", f"/api/jobs/{job['id']}")
        rest = [line for line in lines if not line.startswith(":")]

    assert rest == ["event: deleted", f'data: {{"id":"{job["id"]}"}}']


def test_one_stream_follows_every_job(service):
    with service.http.stream("GET", "/api/jobs/events") as reply:
        lines = reply.iter_lines()
        next(lines)
        awaited = {service.submit(jobType="scripted")["id"] for _ in range(3)}
        for line in lines:
            if line.startswith("data: ") and json.loads(line[6:]).get("status") == "COMPLETED":
                awaited.discard(json.loads(line[6:])["id"])
            if not awaited:
                break

    assert not awaited


def test_health_and_presets_describe_the_service(service):
    health = service.http.get("/healthz").json()
    presets = {preset["name"] for preset in service.call("GET", "/api/presets")}

    assert {health[part] for part in ("status", "postgres", "redis", "storage")} == {"ok"}
    assert service.http.head("/healthz").status_code == 200
    assert {"360p", "480p", "720p", "1080p", "2160p", "audio", "stream"} <= presets
