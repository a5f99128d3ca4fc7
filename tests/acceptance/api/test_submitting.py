import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import Cluster, until
from tests.support.web import begun_request, refusal, status_of

FILE = {"file": ("a.mp4", b"bytes")}
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "multipart/form-data; boundary=x"}
FILE_HEAD = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
FORM_END = b"\r\n--x--\r\n"


@pytest.fixture(scope="module")
def strict(tmp_path_factory, migrated):
    """No workers and small limits, so that whatever is in storage came from the test."""
    with Cluster(tmp_path_factory.mktemp("strict"), template=migrated) as cluster:
        yield cluster.serve(0, max_upload_bytes="2MB", max_json_bytes=5000, upload_idle_seconds=3)


@pytest.fixture
def leaves_nothing(strict):
    before = strict.stored(), strict.call("GET", "/api/jobs")["total"]
    yield
    until(lambda: (strict.stored(), strict.call("GET", "/api/jobs")["total"]) == before)


@pytest.mark.usefixtures("leaves_nothing")
@pytest.mark.parametrize(
    ("request_", "status", "code", "named"),
    [
        ({"files": {"file": ("a.mp4", b"")}}, 400, "empty_file", "empty"),
        ({"files": {"preset": (None, "720p")}}, 400, "missing_input", "`file`"),
        ({"files": {"file": (None, "a.mp4")}}, 400, "invalid_request", "@PATH"),
        ({"files": [*FILE.items(), *FILE.items()]}, 400, "invalid_request", "twice"),
        ({"files": FILE | {"colour": (None, "red")}}, 400, "invalid_request", "colour"),
        ({"files": FILE | {"job_type": (None, "ocr")}}, 400, "invalid_request", "mean `jobType`"),
        ({"files": FILE | {"speed": (None, "fast")}}, 400, "invalid_request", "inside `payload`"),
        ({"files": FILE | {"preset": (None, "721p")}}, 400, "unknown_preset", "721p"),
        ({"files": FILE | {"jobType": (None, "knit")}}, 400, "unknown_job_type", "knit"),
        ({"files": FILE | {"jobType": (None, "scripted")}}, 400, "invalid_request", "no `file`"),
        ({"files": FILE | {"maxRetries": (None, "-1")}}, 400, "invalid_request", "maxRetries"),
        ({"files": FILE | {"priority": (None, "asap")}}, 400, "invalid_request", "priority"),
        ({"files": FILE | {"payload": (None, "{")}}, 400, "malformed_json", "`payload`"),
        ({"files": FILE | {"payload": (None, '{"x": 1}')}}, 400, "invalid_payload", "`payload.x`"),
        ({"files": FILE | {"externalId": (None, b"\xff")}}, 400, "invalid_request", "UTF-8"),
        ({"files": FILE | {"metadata": (None, "1" * 6000)}}, 413, "request_too_large", "5 kB"),
        ({"files": {"file": ("a", bytes(2_000_001))}}, 413, "input_too_large", "2 MB"),
        ({"content": FILE_HEAD + b"cut", "headers": FORM}, 400, "malformed_form", "multipart"),
        ({"content": b"{", "headers": JSON}, 400, "malformed_json", "JSON"),
        ({"content": b"[" * 100 + b"]" * 100, "headers": JSON}, 400, "malformed_json", "deep"),
        ({"content": b"file=a"}, 415, "unsupported_content_type", "multipart"),
        ({"files": FILE, "params": {"preset": "stream"}}, 400, "invalid_request", "preset"),
        ({"json": {}}, 400, "missing_input", "payload.input"),
        ({"json": {"colour": 1}}, 400, "invalid_request", "colour"),
        ({"json": {"preset": "720p"}}, 400, "invalid_request", "inside `payload`"),
        ({"json": []}, 400, "invalid_request", "must be an object"),
        ({"json": {"externalId": "a\0"}}, 400, "invalid_request", "externalId"),
        ({"json": {"payload": {"input": {"jobId": "1"}}}}, 400, "invalid_payload", "input.jobId"),
        (
            {"json": {"payload": {"input": {"jobId": str(uuid.uuid4())}}}},
            404,
            "job_not_found",
            "id",
        ),
    ],
)
def test_a_bad_submit_is_refused_by_name(strict, request_, status, code, named):
    reply = strict.http.post("/api/jobs", **request_)

    assert refusal(reply) == (status, code)
    assert named in reply.json()["data"]


def test_fields_may_follow_the_file(strict):
    fields = {
        "preset": "360p",
        "priority": "low",
        "maxRetries": "1",
        "metadata": '{"a": "\\u0000"}',
    }
    parts = FILE | {name: (None, value) for name, value in fields.items()}

    job = strict.call("POST", "/api/jobs", 201, files=parts)

    assert (job["payload"], job["priority"], job["maxRetries"]) == ({"preset": "360p"}, "low", 1)
    assert strict.job(job)["metadata"] == {"a": "\0"}


@pytest.mark.parametrize("charset", ["utf-8", "cp1252"])
def test_a_file_name_may_be_in_a_windows_code_page(strict, charset):
    head = FILE_HEAD.replace(b'"a"', '"café à.mov"'.encode(charset))

    job = strict.call("POST", "/api/jobs", 201, content=head + b"x" + FORM_END, headers=FORM)

    assert job["filename"] == "café à.mov"


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ("filename*=utf-8''caf%C3%A9%20%C3%A0.mov", "café à.mov"),
        ("filename=\"=?utf-8?B?w6kubW92?=\"; filename*=UTF-8'fr'%C3%A9.mov", "é.mov"),
        ("filename*=utf-8''..%2Fa%00%FF.mov; size=1", "a\ufffd.mov"),
        ("filename=\"a; filename*=utf-8''b\"", "a; filename*=utf-8''b"),
        ('filename="a\\"; filename*=utf-8\'\'b"', "a\"; filename*=utf-8''b"),
        ("filename=\"my film.mov\"; filename*=utf-8''my film.mov", "my film.mov"),
    ],
)
def test_a_file_name_may_be_percent_encoded(strict, parameters, name):
    head = FILE_HEAD.replace(b'filename="a"', parameters.encode())

    job = strict.call("POST", "/api/jobs", 201, content=head + b"x" + FORM_END, headers=FORM)

    assert job["filename"] == name


def test_json_may_be_nested_64_deep_and_no_more(strict):
    def status(depth):
        metadata = '{"a":' * depth + "1" + "}" * depth
        return strict.http.post("/api/jobs", files=FILE, data={"metadata": metadata}).status_code

    assert (status(64), status(65)) == (201, 400)


def test_a_file_of_exactly_the_limit_is_accepted(strict):
    strict.call("POST", "/api/jobs", 201, files={"file": ("a", bytes(2_000_000))})


def test_an_upload_that_is_too_large_is_refused_before_its_body_is_sent(strict):
    with begun_request(strict, "POST", "/api/jobs", FORM | {"Content-Length": 10**9}) as connection:
        assert status_of(connection) == 413


@pytest.mark.usefixtures("leaves_nothing")
def test_an_aborted_upload_leaves_no_job_and_no_file(strict):
    before = strict.stored()
    head = FORM | {"Content-Length": 1_900_000}
    with begun_request(strict, "POST", "/api/jobs", head, FILE_HEAD + bytes(1_500_000)):
        until(lambda: strict.stored() - before, "the upload to reach storage")


@pytest.mark.usefixtures("leaves_nothing")
def test_only_idle_time_times_an_upload_out(strict):
    head = FORM | {"Content-Length": 1000}
    with (
        begun_request(strict, "POST", "/api/jobs", head, FILE_HEAD) as silent,
        begun_request(strict, "POST", "/api/jobs", head, FILE_HEAD) as slow,
    ):
        silent.settimeout(0.2)
        left = 1000 - len(FILE_HEAD) - len(FORM_END)
        status = None
        while status is None:
            slow.sendall(b"x")
            left -= 1
            try:
                status = status_of(silent)
            except TimeoutError:
                continue
        slow.sendall(b"x" * left + FORM_END)

        assert (status, status_of(slow)) == (408, 201)
    (job,) = strict.call("GET", "/api/jobs?size=1")["items"]
    strict.call("DELETE", f"/api/jobs/{job['id']}")


def test_an_upload_cut_off_by_a_crash_is_swept_away(cluster):
    service = cluster.serve(0, lease_seconds=1)
    with begun_request(service, "POST", "/api/jobs", FORM | {"Content-Length": 10**6}, FILE_HEAD):
        until(cluster.stored, "the upload to reach storage")
        service.kill()

    service = cluster.serve(0)

    until(lambda: not cluster.stored(), "the sweeper")
    assert service.call("GET", "/api/jobs")["total"] == 0


def test_low_disk_space_refuses_uploads_while_other_work_goes_on(cluster):
    service = cluster.serve(min_free_bytes="1000TB", allow_private_urls=True)
    tus = {"Tus-Resumable": "1.0.0", "Upload-Length": "1"}

    assert refusal(service.http.post("/api/jobs", files=FILE)) == (507, "storage_full")
    assert refusal(service.http.post("/api/uploads", headers=tus)) == (507, "storage_full")
    by_url = {"input": {"url": f"{service.url}/healthz"}}
    assert refusal(service.post_job(payload=by_url)) == (507, "storage_full")
    service.complete(service.submit(jobType="scripted"))


@pytest.mark.parametrize("form", [{"files": FILE}, {"json": {"jobType": "scripted"}}])
def test_fifty_concurrent_submits_under_one_key_make_one_job(strict, form):
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    jobs, files = strict.call("GET", "/api/jobs")["total"], len(strict.stored())

    with ThreadPoolExecutor(50) as pool:
        posts = [
            pool.submit(strict.http.post, "/api/jobs", headers=headers, **form) for _ in range(50)
        ]
    replies = [post.result() for post in posts]

    assert {reply.status_code for reply in replies} == {201}
    assert len({reply.json()["data"]["id"] for reply in replies}) == 1
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 49
    assert strict.call("GET", "/api/jobs")["total"] == jobs + 1
    assert len(strict.stored()) == files + ("files" in form)


def test_an_idempotency_key_stands_for_one_request(strict):
    def post(content, metadata):
        return strict.http.post(
            "/api/jobs",
            headers={"Idempotency-Key": "one"},
            files={"file": ("a", content), "metadata": (None, json.dumps(metadata))},
        )

    first = post(b"same", {"a": 1, "b": 2}).json()["data"]

    assert post(b"same", {"b": 2, "a": 1}).json()["data"]["id"] == first["id"]
    assert refusal(post(b"other", {"a": 1, "b": 2})) == (409, "idempotency_key_reused")
    assert refusal(post(b"same", {"a": 2})) == (409, "idempotency_key_reused")
