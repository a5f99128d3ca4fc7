"""S3 as others implement it, and as networks and roles offer it."""

import json
import os
import random
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.integration.storage.streams import chunks, joined, listed
from tests.support.egress import egress_proxy
from tests.support.imitation_s3 import error, imitation_s3
from tests.support.service import until
from transcoder.cli.diagnostics.storage import check_storage
from transcoder.cli.runtime import Runtime
from transcoder.domain.errors import SetupError, StorageFull, StorageUnavailable
from transcoder.storage.backends import open_storage
from transcoder.storage.self_test import try_writing

DENIED = error(403, "AccessDenied")
MIB = 1 << 20


@pytest.fixture
def use(monkeypatch):
    """Sets these variables, in place of all that say how S3 is reached."""

    def use(variables):
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "SSL_CERT_")) or name.upper().endswith("_PROXY"):
                monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture
def other(use):
    with imitation_s3() as s3:
        use(s3.env)
        yield s3


def doctor(cluster, **settings):
    checks = json.loads(cluster.run("doctor", "--json", **settings).stdout)["checks"]
    return next(check for check in checks if check["name"] == "storage")


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "NotImplemented"),  # Google Cloud Storage.
        error(400, "InvalidArgument", "Cannot create buckets using a POST."),  # It too, earlier.
        error(405, "MethodNotAllowed"),  # Alibaba Cloud OSS.
        error(501, "NotImplemented"),
    ],
)
async def test_files_are_deleted_singly_where_deleteobjects_is_refused(other, refusal):
    other.replies["DeleteObjects"] = refusal
    other.files = {f"a/{number}": b"x" for number in range(20)} | {"b/kept": b"x"}
    storage = open_storage(other.url)

    await storage.delete(["a/0", "a/absent"])
    other.operations.clear()
    await storage.delete_prefix("a/")

    assert list(other.files) == ["b/kept"]
    assert "DeleteObjects" not in other.operations


async def test_deleteobjects_is_tried_again_after_a_passing_failure(other):
    other.replies["DeleteObjects"] = error(409, "OperationAborted")
    storage = open_storage(other.url)
    for _ in range(2):
        await storage.delete(["absent"])
    assert other.operations.count("DeleteObjects") == 2


async def test_uneven_chunks_make_equal_parts_and_pages_make_one_listing(other):
    content = random.Random(1).randbytes(17 * MIB)
    storage = open_storage(f"{other.url}?part_mib=5")
    await storage.write("f", chunks(content[:7], content[7 : 6 * MIB], content[6 * MIB :]))
    await storage.write("empty", chunks())
    assert await joined(storage.read("f", 3)) == content[3:]
    assert await joined(storage.read("f", 17 * MIB - 5, 18 * MIB)) == content[-5:]
    assert await joined(storage.read("empty", 0, 10)) == b""

    other.files = {f"a/{number:03}": b"" for number in range(250)}
    assert await listed(storage, "a/", "a/009") == list(other.files)[10:]


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (error(507, "XMinioStorageFull"), StorageFull, "is full"),
        (error(400, "XMinioAdminBucketQuotaExceeded"), StorageFull, "is full"),
        (error(403, "AccessDenied", "storage cap exceeded"), StorageFull, "is full"),
        (error(403, "RequestTimeTooSkewed"), StorageUnavailable, "clock"),
        (error(400, "ExpiredToken"), StorageUnavailable, "expired"),
    ],
)
async def test_a_refused_write_names_its_cause_and_leaves_no_parts(other, reply, kind, words):
    other.replies |= {"PutObject": reply, "UploadPart": reply}
    for size in (1, 6 * MIB):
        with pytest.raises(kind, match=words):
            await open_storage(f"{other.url}?part_mib=5").write("f", chunks(bytes(size)))
    assert (other.files, other.uploads) == ({}, {})


@pytest.mark.parametrize("operation", ["DeleteObject", "ListObjects"])
async def test_a_failing_self_test_leaves_no_growing_pile(other, operation):
    other.replies[operation] = DENIED
    storage = open_storage(other.url)
    for _ in range(12):
        with pytest.raises(StorageUnavailable, match="policy"):
            await try_writing(storage)
    assert len(other.files) <= 8

    del other.replies[operation]
    await try_writing(storage)
    assert not other.files


@pytest.mark.parametrize(
    ("operation", "reply"),
    [
        ("GetObject", DENIED),
        ("GetObject", error(404, "NoSuchKey")),
        ("GetObject", (200, b"a range that is ignored")),
        ("CreateMultipartUpload", DENIED),
        ("ListObjects", (200, b"<ListBucketResult></ListBucketResult>")),
    ],
)
async def test_doctor_finds_what_would_fail_a_job(other, monkeypatch, tmp_path, operation, reply):
    monkeypatch.setenv("TRANSCODER_STORAGE_URL", other.url)
    other.replies[operation] = reply
    with pytest.raises(StorageUnavailable):
        await check_storage(Runtime(tmp_path))
    assert not other.files


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_ENDPOINT_URL", "127.0.0.1:1"), ("AWS_CA_BUNDLE", "/absent.pem")]
)
def test_a_bad_variable_is_refused_at_start(other, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match="AWS_"):
        open_storage(other.url)


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "SSL_CERT_FILE"])
async def test_a_private_ca_is_refused_until_it_is_named(other, use, tmp_path, variable):
    with egress_proxy(tmp_path, other.server.server_port) as proxy:
        variables = other.env | proxy.env | {"AWS_ENDPOINT_URL": proxy.url}
        use(variables)
        with pytest.raises(StorageUnavailable, match="not trusted"):
            await try_writing(open_storage(other.url))
        use(variables | {variable: proxy.ca})
        await try_writing(open_storage(other.url))


async def test_a_signed_url_ends_before_the_roles_credentials(other, use, tmp_path):
    use(other.role_env(tmp_path))
    storage = open_storage(other.url)
    other.credential_seconds = 200
    await storage.signed_url("f", 60)
    other.credential_seconds = 1800

    # obstore asks for new ones at most every 100 ms.
    while len(other.credentials) < 2:
        query = httpx.URL(await storage.signed_url("f", 3600)).params

    ends = datetime.now(UTC) + timedelta(seconds=int(query["X-Amz-Expires"]))
    assert ends < other.credentials[query["X-Amz-Security-Token"]]


def test_jobs_run_on_a_role_through_a_proxy_with_a_private_ca(other, use, cluster, small_clip):
    """On `serve`, and then on a worker that reaches the API in the same way."""
    use({})
    other.credential_seconds = 290  # So they are renewed all the time.
    other.files["inbox/clip.mp4"] = small_clip.read_bytes()
    key = "a-key-for-the-storage-tests"
    with egress_proxy(cluster.folder, other.server.server_port) as proxy:
        settings = other.role_env(cluster.folder) | proxy.env
        settings |= {"AWS_ENDPOINT_URL": proxy.url, "AWS_CA_BUNDLE": proxy.ca}
        settings |= {"storage_url": f"{other.url}/store", "api_key": key}
        assert doctor(cluster, **settings)["state"] == "ok"
        api = cluster.serve(1, allowed_s3_prefixes=f"{other.url}/inbox/", **settings)

        job = api.complete(api.submit(payload={"input": {"url": f"{other.url}/inbox/clip.mp4"}}))

        link = api.call("POST", f"/api/jobs/{job['id']}/links", 201, json={})
        assert api.http.get(link["baseUrl"] + "thumbnail.jpg?time=0.5").status_code == 200
        api.http.delete(f"/api/jobs/{job['id']}").raise_for_status()
        until(lambda: set(other.files) == {"inbox/clip.mp4", "store/store-id"}, "the files to go")
        api.stop()
        api = cluster.serve(0, **settings)
        (folder := cluster.folder / "api").mkdir()
        with egress_proxy(folder, api.port) as front:
            settings = front.env | {"storage_url": front.url, "SSL_CERT_FILE": front.ca}
            worker = cluster.worker(api_key=key, **settings)
            api.complete(api.submit(small_clip))
            worker.stop()
        api.stop()
    assert len(other.credentials) > 2
    assert not any("X-Amz-Signature" in request.path for request in other.server.received)
