"""tus 1.0."""

import base64
import hashlib
import random
import time
from types import SimpleNamespace
from uuid import UUID, uuid4

import httpx
import pytest

from tests.support.service import until
from tests.support.web import begun_request, refusal, status_of
from transcoder.app.tasks.fetch import fetch_source
from transcoder.client import Client
from transcoder.postgres.database import connect
from transcoder.storage.local import LocalStorage

TUS = {"Tus-Resumable": "1.0.0"}
BYTES = TUS | {"Content-Type": "application/offset+octet-stream"}
CONTENT = random.Random(2).randbytes(300_000)


def create(service, length=300_000, **headers):
    headers = TUS | {"Upload-Length": str(length), **headers}
    reply = service.http.post("/api/uploads", headers=headers)
    assert reply.status_code == 201, reply.text
    return httpx.URL(reply.headers["Location"]).path


def patch(service, path, offset, content, **headers):
    headers = BYTES | {"Upload-Offset": str(offset), **headers}
    return service.http.patch(path, headers=headers, content=content)


def offset_of(service, path):
    return int(service.http.head(path, headers=TUS).headers["Upload-Offset"])


def job_of(service, path, **request):
    payload = {"input": {"uploadId": path.split("/")[-1]}}
    return service.post_job(jobType="echo", payload=payload, **request)


def stored_bytes(service, path):
    job = service.complete(job_of(service, path).json()["data"])
    return service.http.get(f"/api/jobs/{job['id']}/download").content


def test_the_server_names_its_extensions(service):
    headers = service.http.options("/api/uploads").headers

    assert (headers["Tus-Version"], headers["Tus-Max-Size"]) == ("1.0.0", "50000000000")
    extensions = {"creation", "creation-with-upload", "termination", "checksum", "expiration"}
    assert set(headers["Tus-Extension"].split(",")) == extensions


def test_pieces_become_one_source_under_the_uploaded_name(service):
    metadata = f"filename {base64.b64encode('é/talk.mov'.encode()).decode()},is_private"
    path = create(service, **{"Upload-Metadata": metadata})
    first = patch(service, path, 0, CONTENT[:1000])
    assert (first.status_code, first.headers["Upload-Offset"]) == (204, "1000")
    assert "GMT" in first.headers["Upload-Expires"]
    assert refusal(job_of(service, path)) == (409, "upload_incomplete")

    override = BYTES | {"Upload-Offset": "1000", "X-HTTP-Method-Override": "PATCH"}
    service.http.post(path, headers=override, content=CONTENT[1000:]).raise_for_status()

    head = service.http.head(path, headers=TUS).headers
    assert (head["Upload-Length"], head["Upload-Metadata"]) == (head["Upload-Offset"], metadata)
    assert (head["Cache-Control"], head["Tus-Resumable"]) == ("no-store", "1.0.0")
    assert job_of(service, path).json()["data"]["filename"] == "talk.mov"
    assert stored_bytes(service, path) == CONTENT
    until(lambda: len(service.stored(f"sources/{path.split('/')[-1]}")) == 1, "the pieces to go")
    assert refusal(service.http.delete(path, headers=TUS)) == (409, "upload_in_use")


async def test_a_job_that_is_overtaken_in_joining_an_upload_uses_the_joined_file(service):
    path = create(service)
    patch(service, path, 0, CONTENT[:1000])
    patch(service, path, 1000, CONTENT[1000:])
    async with connect(service.data.database_url, size=1) as db:
        async with db.autocommit() as work:
            unjoined = await work.sources.get(UUID(path.split("/")[-1]))
        assert stored_bytes(service, path) == CONTENT

        received = await fetch_source(
            SimpleNamespace(db=db, storage=LocalStorage(service.data.storage)),
            SimpleNamespace(source=unjoined, attempt_id=uuid4()),
        )

    assert (service.data.storage / received.file.key).read_bytes() == CONTENT


def test_the_client_takes_ids_as_it_gives_them(service, small_clip):
    with Client(service.url) as client:
        first = client.submit(small_clip, job_type="echo", resumable=True)
        second = client.submit(job_type="echo", payload={"input": {"jobId": first.id}})

        assert client.wait(second).status == "COMPLETED"


def test_the_first_request_may_bring_the_bytes(service):
    headers = BYTES | {"Upload-Length": str(len(CONTENT))}

    reply = service.http.post("/api/uploads", headers=headers, content=CONTENT)

    assert (reply.status_code, reply.headers["Upload-Offset"]) == (201, str(len(CONTENT)))
    assert stored_bytes(service, reply.headers["Location"]) == CONTENT


@pytest.mark.parametrize("algorithm", ["sha1", "sha256", "md5"])
def test_a_body_with_another_checksum_is_not_kept(service, algorithm):
    path = create(service)
    digest = base64.b64encode(hashlib.new(algorithm, CONTENT).digest()).decode()
    checksum = {"Upload-Checksum": f"{algorithm} {digest}"}

    assert refusal(patch(service, path, 0, CONTENT[::-1], **checksum)) == (460, "checksum_mismatch")
    assert offset_of(service, path) == 0
    assert patch(service, path, 0, CONTENT, **checksum).status_code == 204
    assert stored_bytes(service, path) == CONTENT


@pytest.mark.parametrize(
    ("headers", "content", "expected"),
    [
        ({"Upload-Offset": "1"}, b"x", (409, "offset_mismatch")),
        ({"Upload-Offset": "-1"}, b"x", (400, "invalid_request")),
        ({"Content-Type": "text/plain"}, b"x", (415, "unsupported_content_type")),
        ({"Tus-Resumable": "0.2.2"}, b"x", (412, "unsupported_tus_version")),
        ({"Upload-Checksum": "crc32 AAAA"}, b"x", (400, "invalid_request")),
        ({}, b"x" * 11, (413, "upload_overrun")),
        ({}, [b"x" * 11], (413, "upload_overrun")),
    ],
)
def test_a_bad_patch_changes_nothing(service, headers, content, expected):
    path = create(service, 10)

    reply = patch(
        service, path, 0, iter(content) if isinstance(content, list) else content, **headers
    )

    assert refusal(reply) == expected
    assert reply.headers["Tus-Resumable"] == "1.0.0"
    assert offset_of(service, path) == 0


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, (400, "invalid_request")),
        ({"Upload-Length": str(10**11)}, (413, "input_too_large")),
        ({"Upload-Length": "1", "Upload-Metadata": "filename !!"}, (400, "invalid_request")),
    ],
)
def test_a_bad_creation_is_refused(service, headers, expected):
    assert refusal(service.http.post("/api/uploads", headers=TUS | headers)) == expected


def test_an_empty_upload_is_complete_at_once_and_makes_no_job(service):
    path = create(service, 0)

    head = service.http.head(path, headers=TUS).headers
    assert (head["Upload-Length"], head["Upload-Offset"]) == ("0", "0")
    assert patch(service, path, 0, b"").status_code == 204
    assert refusal(patch(service, path, 0, b"x"))[1] == "upload_overrun"
    assert refusal(job_of(service, path)) == (400, "empty_file")
    assert service.http.delete(path, headers=TUS).status_code == 204


@pytest.mark.parametrize("sent", ["POST", "GET", "HEAD", "PUT", "DELETE"])
def test_any_method_can_be_overridden_by_any(service, sent):
    def send(method, path, headers, content=None):
        headers = headers | {"X-HTTP-Method-Override": method}
        return service.http.request(sent, path, headers=headers, content=content)

    assert "Tus-Version" in send("OPTIONS", "/api/uploads", {}).headers
    path = send("POST", "/api/uploads", TUS | {"Upload-Length": "9"}).headers["Location"]
    assert send("patch", path, BYTES | {"Upload-Offset": "0"}, b"1234").status_code == 204
    assert send("HEAD", path, TUS).headers["Upload-Offset"] == "4"
    assert send("BREW", path, TUS).status_code == 405
    assert send("DELETE", path, TUS).status_code == 204
    assert send("HEAD", path, TUS).status_code == 404


def test_what_arrived_before_the_connection_broke_is_kept(service):
    path = create(service)
    head = BYTES | {"Upload-Offset": 0, "Content-Length": len(CONTENT)}
    with begun_request(service, "PATCH", path, head, CONTENT[:1000]):
        until(lambda: service.stored(f"sources/{path.split('/')[-1]}"))

    until(lambda: offset_of(service, path) == 1000)
    patch(service, path, 1000, CONTENT[1000:])

    assert stored_bytes(service, path) == CONTENT


def test_two_patches_at_once_cannot_corrupt_an_upload(service):
    path = create(service, 2000)
    head = BYTES | {"Upload-Offset": 0, "Content-Length": 2000}
    with (
        begun_request(service, "PATCH", path, head, b"a" * 1000) as first,
        begun_request(service, "PATCH", path, head, b"b" * 1000) as second,
    ):
        until(lambda: len(service.stored(f"sources/{path.split('/')[-1]}")) == 2)
        first.sendall(b"a" * 1000)
        second.sendall(b"b" * 1000)
        winners = {status_of(first): b"a", status_of(second): b"b"}

    assert set(winners) == {204, 409}
    assert stored_bytes(service, path) == winners[204] * 2000


def test_terminated_and_abandoned_uploads_go_and_a_used_one_stays(cluster):
    service = cluster.serve(upload_expiry_seconds=4)
    used = create(service, 1)
    patch(service, used, 0, b"u")
    job_of(service, used).raise_for_status()
    ended, abandoned = create(service), create(service)
    for path in (ended, abandoned):
        patch(service, path, 0, b"some")

    assert service.http.delete(ended, headers=TUS).status_code == 204

    until(lambda: len(service.stored("sources/")) == 1)
    assert [service.http.head(p, headers=TUS).status_code for p in (ended, abandoned)] == [404, 404]
    assert stored_bytes(service, used) == b"u"


def test_a_minted_url_takes_one_file_of_limited_size_with_no_key(cluster):
    service = cluster.serve(api_key="secret")
    minted = service.call("POST", "/api/upload-urls", 201, json={"maxBytes": 10})
    url, origin = minted["url"], {"Origin": "https://app.example"}
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "upload-length",
    }

    def begin(length):
        return httpx.post(url, headers=TUS | origin | {"Upload-Length": str(length)})

    preflight = httpx.options(url, headers=origin | asking).headers
    assert preflight["Access-Control-Allow-Origin"] == "*"
    assert preflight["Access-Control-Allow-Headers"] == "upload-length"
    assert refusal(begin(11)) == (413, "input_too_large")
    created = begin(5)
    location = created.headers["Location"]
    assert "Location" in created.headers["Access-Control-Expose-Headers"]
    assert location.endswith(minted["uploadId"])
    assert refusal(begin(6)) == (409, "upload_url_used")
    another = create(service, 5).split("/")[-1]
    assert httpx.head(location.replace(minted["uploadId"], another), headers=TUS).status_code == 403

    httpx.patch(
        location, headers=BYTES | {"Upload-Offset": "0"}, content=b"hello"
    ).raise_for_status()

    assert stored_bytes(service, location) == b"hello"


def test_an_expired_upload_url_begins_nothing_and_a_begun_upload_goes_on(service):
    url = service.call("POST", "/api/upload-urls", 201, json={"ttlSeconds": 2})["url"]
    location = service.http.post(url, headers=TUS | {"Upload-Length": "1"}).headers["Location"]

    until(lambda: time.time() > int(url.split(".")[-2]))

    assert refusal(httpx.post(url, headers=TUS | {"Upload-Length": "1"})) == (403, "link_expired")
    assert patch(service, location, 0, b"x").status_code == 204
