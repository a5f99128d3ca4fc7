import hashlib
import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import MagicMock

import httpx
import pytest

from tests.support.service import Cluster
from tests.support.web import refusal
from transcoder.api.application import routes

OPEN = re.compile(
    r"/healthz|/openapi.json|/docs"
    r"|/api/links/.*|/api/upload-urls/.*|/api/storage/signed"  # Their token is checked instead.
    r"|/|/jobs|/jobs/\{id\}|/operations|/embed|/assets/.*"  # The console.
    r"|/usage|/accounts|/accounts/\{id\}"
)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("keyed"), template=migrated) as cluster:
        service = cluster.serve(api_key="operator")

        def key(*options):
            made = json.loads(cluster.run("keys", "create", "--json", *options).stdout)
            return SimpleNamespace(**made, headers={"Authorization": f"Bearer {made['key']}"})

        yield SimpleNamespace(
            cluster=cluster, service=service, http=service.http, key=key, ann=key(), bob=key()
        )


def submit(keyed, key, **payload):
    return keyed.service.post_job(headers=key.headers, jobType="scripted", payload=payload)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9", "Origin": "http://localhost:5173"}, 200),
        ({"Host": "video.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://video.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "127.0.0.1"}, 403),
        ({"Forwarded": "for=unknown"}, 403),
    ],
)
def test_with_no_key_only_direct_local_callers_are_answered(service, headers, status):
    assert service.http.get("/api/jobs", headers=headers).status_code == status
    assert service.http.get("/healthz", headers=headers).status_code == 200


def test_every_route_is_closed_without_a_key_but_the_open_ones(keyed):
    table = [
        (method, route.path_format)
        for route in routes(MagicMock(), None).routes
        for method, (handler, _) in route.route_handler_map.items()
        if handler.handler_name != "options_handler"  # Litestar's own, which only lists methods.
    ]
    closed = [(method, path) for method, path in table if not OPEN.fullmatch(path)]
    assert {("POST", "/api/jobs"), ("GET", "/metrics"), ("OPTIONS", "/api/uploads")} <= set(closed)

    with httpx.Client(base_url=keyed.service.url) as anonymous:
        for method, path in table:
            url = re.sub(r"\{\w+\}", str(uuid.uuid4()), path)
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                status = anonymous.request(method, url, headers=headers).status_code
                if (method, path) in closed:
                    assert status == 401, (method, path)
                elif path.startswith("/api/"):
                    assert status == 403, (method, path)


def test_a_key_sees_only_its_own_jobs_and_uploads(keyed):
    ann, bob = keyed.ann, keyed.bob
    job = keyed.service.complete(submit(keyed, ann).json()["data"])
    tus = {"Tus-Resumable": "1.0.0"}
    upload = keyed.http.post("/api/uploads", headers=ann.headers | tus | {"Upload-Length": "1"})
    location = upload.headers["Location"]
    reads = [
        "",
        "/events",
        "/attempts",
        "/webhooks",
        "/download",
        "/download/zip",
        "/files/out.txt",
    ]
    calls = [("GET", path) for path in reads] + [("DELETE", "")]
    calls += [("POST", path) for path in ("/links", "/cancel", "/retry")]

    for method, path in calls:
        reply = keyed.http.request(method, f"/api/jobs/{job['id']}{path}", headers=bob.headers)
        assert refusal(reply) == (404, "job_not_found"), path
    for method in ("HEAD", "PATCH", "DELETE"):
        assert keyed.http.request(method, location, headers=bob.headers | tus).status_code == 404
    for theirs in ({"jobId": job["id"]}, {"uploadId": location.split("/")[-1]}):
        reply = keyed.service.post_job(headers=bob.headers, payload={"input": theirs})
        assert reply.status_code == 404
    for key, is_listed in ((ann, True), (bob, False), (keyed.key("--scope", "admin"), True)):
        assert (job["id"] in keyed.http.get("/api/jobs", headers=key.headers).text) == is_listed


def test_the_stream_of_all_jobs_shows_a_key_only_its_own(keyed):
    with keyed.http.stream("GET", "/api/jobs/events", headers=keyed.bob.headers) as reply:
        lines = reply.iter_lines()
        next(lines)
        keyed.service.complete(submit(keyed, keyed.ann).json()["data"])
        own = submit(keyed, keyed.bob).json()["data"]

        assert own["id"] in next(line for line in lines if line.startswith("data: "))


@pytest.mark.parametrize("route", ["", "/events"])
def test_requests_that_are_concurrent_each_get_their_own_job_or_a_refusal(keyed, route):
    keys = (keyed.ann, keyed.bob)
    owners = {keyed.service.complete(submit(keyed, key).json()["data"])["id"]: key for key in keys}
    wrong = SimpleNamespace(headers={"Authorization": "Bearer wrong"})
    calls = [(key, job_id) for key in (*keys, wrong) for job_id in (*owners, str(uuid.uuid4()))] * 6

    def follow(call):
        return keyed.http.get(f"/api/jobs/{call[1]}{route}", headers=call[0].headers)

    with ThreadPoolExecutor(len(calls)) as pool:
        replies = list(pool.map(follow, calls))

    for (key, job_id), reply in zip(calls, replies, strict=True):
        if key is wrong:
            assert refusal(reply) == (401, "unauthorized")
        elif owners.get(job_id) is key:
            body = json.loads(reply.text.removeprefix("data: "))
            assert (body if route else body["data"])["id"] == job_id
        else:
            assert refusal(reply) == (404, "job_not_found")


def test_idempotency_keys_of_different_keys_do_not_collide(keyed):
    made = {
        keyed.service.submit(jobType="scripted", headers=key.headers | {"Idempotency-Key": "k"})[
            "id"
        ]
        for key in (keyed.ann, keyed.bob)
    }

    assert len(made) == 2


@pytest.mark.parametrize(
    ("scope", "allowed"),
    [
        ("read", "/api/jobs"),
        ("submit", "submit"),
        ("worker", "/api/storage"),
        ("metrics", "/metrics"),
    ],
)
def test_a_scope_opens_only_its_own_routes(keyed, scope, allowed):
    key = keyed.key("--scope", scope)
    paths = ("/api/jobs", "/api/storage", "/api/webhooks/secret", "/metrics", "/api/accounts")
    replies = {path: keyed.http.get(path, headers=key.headers) for path in paths}
    replies["submit"] = submit(keyed, key)

    assert replies.pop(allowed).is_success
    assert {refusal(reply) for reply in replies.values()} == {(403, "forbidden")}


def test_revoking_ends_a_keys_requests_streams_and_upload_urls(keyed):
    key = keyed.key("doomed")
    job = submit(keyed, key, needs=["a miracle"]).json()["data"]
    url = keyed.service.call("POST", "/api/upload-urls", 201, headers=key.headers)["url"]

    with keyed.http.stream("GET", f"/api/jobs/{job['id']}/events", headers=key.headers) as stream:
        assert keyed.cluster.run("keys", "revoke", "doomed").returncode == 0
        assert refusal(keyed.http.get("/api/jobs", headers=key.headers)) == (401, "unauthorized")
        stream.read()

    assert refusal(httpx.options(url)) == (403, "invalid_link")
    listing = keyed.cluster.run("keys", "list").stdout
    assert key.id in listing
    assert key.key not in listing


@pytest.mark.parametrize("operator_key", [{}, {"api_key": "the operator's own key"}])
def test_the_first_key_ends_the_streams_that_had_none(cluster, operator_key):
    service = cluster.serve(0, **operator_key)

    with service.events({"id": "."}) as everything:
        key = json.loads(cluster.run("keys", "create", "first", "--json").stdout)["key"]
        job = service.submit(jobType="scripted", headers={"Authorization": f"Bearer {key}"})

        assert next(everything, {}).get("id") == (job["id"] if operator_key else None)


def test_a_keys_limits_answer_429_with_a_time_to_wait(keyed):
    rated, capped = keyed.key("--requests-per-minute", 3), keyed.key("--max-waiting-jobs", 2)

    requests = [keyed.http.get("/api/jobs", headers=rated.headers) for _ in range(4)]
    submits = [submit(keyed, capped, needs=["a miracle"]) for _ in range(3)]

    assert [reply.status_code for reply in requests[:3] + submits[:2]] == [200] * 3 + [201] * 2
    assert refusal(requests[3]) == (429, "rate_limited")
    assert refusal(submits[2]) == (429, "too_many_jobs")
    assert all(0 < int(reply.headers["Retry-After"]) <= 60 for reply in (requests[3], submits[2]))
    first = f"/api/jobs/{submits[0].json()['data']['id']}"
    keyed.service.call("POST", f"{first}/cancel")
    assert submit(keyed, capped).status_code == 201
    retry = keyed.http.post(f"{first}/retry", headers=capped.headers)
    assert refusal(retry) == (429, "too_many_jobs")


def test_a_service_that_others_can_reach_makes_a_key_and_shows_it_once(cluster):
    service = cluster.serve(0, host="0.0.0.0")
    (key,) = re.findall(r"TRANSCODER_API_KEY=(\S+)", service.log)
    assert service.http.get("/api/jobs").status_code == 401
    service.stop()
    database = b"".join(p.read_bytes() for p in cluster.data.cluster.glob("base/*/[1-9]????"))

    service = cluster.serve(0, host="0.0.0.0")

    assert hashlib.sha256(key.encode()).hexdigest().encode() in database
    assert key.encode() not in database
    assert "TRANSCODER_API_KEY" not in service.log
    assert service.http.get("/api/jobs", headers={"Authorization": f"Bearer {key}"}).is_success


def test_a_service_that_others_can_reach_replaces_its_only_key_once_that_is_revoked(cluster):
    service = cluster.serve(0, host="0.0.0.0")
    assert cluster.run("keys", "revoke", "first").returncode == 0
    service.stop()

    service = cluster.serve(0, host="0.0.0.0")

    (key,) = re.findall(r"TRANSCODER_API_KEY=(\S+)", service.log)
    assert service.http.get("/api/jobs", headers={"Authorization": f"Bearer {key}"}).is_success
