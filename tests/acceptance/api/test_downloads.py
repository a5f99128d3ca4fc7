import io
import json
import random
import re
import time
import zipfile

import httpx
import pytest

from tests.support.service import until
from tests.support.web import refusal

CONTENT = random.Random(1).randbytes(2_500_000)


@pytest.fixture(scope="module")
def job(service):
    parts = {"file": ('ré"sumé;.bin', CONTENT), "jobType": (None, "echo")}
    return service.complete(service.call("POST", "/api/jobs", 201, files=parts))


@pytest.fixture(params=["download", "files/copy.bin"])
def url(request, job):
    return f"/api/jobs/{job['id']}/{request.param}"


@pytest.mark.parametrize(
    ("wanted", "start", "end"),
    [
        ("0-0", 0, 1),
        ("1048570-2097160", 1048570, 2097161),
        ("2499990-", 2499990, 2500000),
        ("-10", 2499990, 2500000),
        ("2499990-9999999", 2499990, 2500000),
    ],
)
def test_a_range_gives_those_bytes(service, url, wanted, start, end):
    reply = service.http.get(url, headers={"Range": f"bytes={wanted}"})

    assert (reply.status_code, reply.content) == (206, CONTENT[start:end])
    assert reply.headers["Content-Range"] == f"bytes {start}-{end - 1}/2500000"


def test_a_range_past_the_end_is_416(service, url):
    reply = service.http.get(url, headers={"Range": "bytes=2500000-"})

    assert refusal(reply) == (416, "range_not_satisfiable")
    assert reply.headers["Content-Range"] == "bytes */2500000"


def test_head_and_validators_work(service, url):
    head = service.http.head(url)
    etag = head.headers["ETag"]

    def get(**headers):
        return service.http.get(url, headers={k.replace("_", "-"): v for k, v in headers.items()})

    assert (head.content, head.headers["Content-Length"]) == (b"", "2500000")
    assert head.headers["Content-Type"] == "application/x-copy"
    assert get(If_None_Match=f'"other", W/{etag}').status_code == 304
    assert get(Range="bytes=0-9", If_Range=etag).content == CONTENT[:10]
    assert get(Range="bytes=0-9", If_Range='"stale"').content == CONTENT


def test_a_download_is_named_after_the_upload(service, job):
    header = service.http.head(f"/api/jobs/{job['id']}/download").headers["Content-Disposition"]

    assert header.startswith('attachment; filename="r__sum__.bin"; ')
    assert header.endswith("filename*=UTF-8''r%C3%A9%22sum%C3%A9%3B.bin")


@pytest.mark.parametrize("path", ["nothing.bin", "..%2F..%2Fstore-id", "%2Fetc%2Fpasswd", "a%00"])
def test_a_path_outside_the_published_files_is_404(service, job, path):
    assert service.http.get(f"/api/jobs/{job['id']}/files/{path}").status_code == 404


def test_the_zip_has_every_file_and_the_job(service, job):
    archive = zipfile.ZipFile(
        io.BytesIO(service.http.get(f"/api/jobs/{job['id']}/download/zip").content)
    )

    assert archive.namelist() == ["copy.bin", "metadata.json"]
    assert archive.read("copy.bin") == CONTENT
    assert json.loads(archive.read("metadata.json")) == job


def test_a_zip_download_can_be_resumed(service, job):
    url = f"/api/jobs/{job['id']}/download/zip"
    whole = service.http.get(url)

    rest = service.http.get(
        url, headers={"Range": "bytes=1500000-", "If-Range": whole.headers["ETag"]}
    )

    assert (rest.status_code, rest.content) == (206, whole.content[1_500_000:])
    assert service.http.head(url).headers["Content-Length"] == str(len(whole.content))


def test_files_are_409_until_the_job_is_playable_or_completed(service, tmp_path):
    gate = str(tmp_path / "{name}")
    job = service.submit(jobType="scripted", payload={"parts": 2, "wait_for": gate})
    base = f"/api/jobs/{job['id']}"
    for path in ("download", "download/zip", "files/part0.txt"):
        assert refusal(service.http.get(f"{base}/{path}")) == (409, "job_not_completed")

    (tmp_path / "part0.txt").touch()
    early = service.http.get(service.wait(job, lambda job: job["playable"])["playbackUrl"])

    assert (early.text[:7], early.headers["Cache-Control"]) == ("#EXTM3U", "private, no-cache")
    assert service.http.get(f"{base}/files/part0.txt").text == "done"
    assert service.http.get(f"{base}/files/part1.txt").status_code == 404
    assert service.http.get(f"{base}/download").status_code == 409

    (tmp_path / "part1.txt").touch()
    service.complete(job)
    final = service.http.get(f"{base}/files/index.txt")

    assert (final.text, final.headers["Cache-Control"]) == ("0,1", "private, no-cache")


def test_only_segments_are_reused_from_a_cache_without_a_check(service, small_clip):
    job = service.complete(service.submit(small_clip, preset="stream"))
    own = f"/api/jobs/{job['id']}"
    link = service.call("POST", f"{own}/links", 201, json={"ttlSeconds": 600})
    paths = zipfile.ZipFile(io.BytesIO(httpx.get(link["zipUrl"]).content)).namelist()
    segments = [path for path in paths if path.endswith(".m4s")]
    others = set(paths) - {*segments, "metadata.json"}
    assert segments
    assert {"hls/master.m3u8", "poster.jpg"} < others

    for path in segments:
        keyed = service.http.head(f"{own}/files/{path}").headers
        linked = service.http.head(link["baseUrl"] + path).headers["Cache-Control"]
        assert keyed["Cache-Control"] == "private, max-age=31536000, immutable"
        assert keyed["Vary"] == "Authorization"
        assert 0 < int(re.fullmatch(r"public, max-age=(\d+), immutable", linked)[1]) <= 600
    checked = {link["baseUrl"] + path: "public, no-cache" for path in others}
    private = [link["zipUrl"], f"{own}/download", *(f"{own}/files/{path}" for path in others)]
    checked |= dict.fromkeys(private, "private, no-cache")
    etags = {}
    for url, caching in checked.items():
        headers = service.http.head(url).headers
        assert headers["Cache-Control"] == caching, url
        etags[url] = {"If-None-Match": headers["ETag"]}
        assert service.http.get(url, headers=etags[url]).status_code == 304

    assert service.http.delete(own).is_success

    for url, etag in etags.items():
        assert refusal(service.http.get(url, headers=etag)) == (404, "job_not_found")


@pytest.mark.parametrize(
    "path", ["/api/jobs", "/api/webhooks/secret", "/metrics", "/api/links/wrong/a.mp4", "/nothing"]
)
def test_no_cache_may_store_data_or_an_error(service, path):
    assert service.http.get(path).headers["Cache-Control"] == "no-store"


def test_a_signed_link_opens_one_job_and_nothing_else(cluster):
    service = cluster.serve(api_key="secret")
    job, other = (
        service.complete(service.submit(jobType="scripted", payload={"parts": n})) for n in (2, 3)
    )
    link = service.call("POST", f"/api/jobs/{job['id']}/links", 201, json={"ttlSeconds": 600})
    base = link["baseUrl"]
    root, token, _ = base.rsplit("/", 2)
    others = service.call("POST", f"/api/jobs/{other['id']}/links", 201)["baseUrl"].split("/")[-2]
    subject, expires, signature = token.split(".")

    reply = httpx.get(base + "index.txt", headers={"Origin": "https://app.example"})

    assert (reply.text, reply.headers["Access-Control-Allow-Origin"]) == ("0,1", "*")
    assert httpx.get(base + "part2.txt").status_code == 404
    assert (
        zipfile.ZipFile(io.BytesIO(httpx.get(link["zipUrl"]).content)).read("index.txt") == b"0,1"
    )
    for misused in (
        f"{root}/{subject}.{int(expires) + 1}.{signature}/index.txt",
        f"{root}/{others.split('.')[0]}.{expires}.{signature}/index.txt",
        f"{root}/{token[:-1]}/index.txt",
        f"{root}/{token}",
        f"{service.url}/api/storage/signed?token={token}",
    ):
        assert refusal(httpx.get(misused)) == (403, "invalid_link")

    service.stop()
    cluster.serve(api_key="secret")

    assert httpx.get(base + "index.txt").text == "0,1"


def test_a_link_expires(service, job):
    link = service.call("POST", f"/api/jobs/{job['id']}/links", 201, json={"ttlSeconds": 1})
    expires = int(link["baseUrl"].split(".")[-2])

    until(lambda: time.time() > expires)

    assert refusal(httpx.get(link["baseUrl"] + "copy.bin")) == (403, "link_expired")


def test_cors_opens_the_api_to_the_configured_origins_alone(cluster):
    service = cluster.serve(0, cors_origins="https://a.example, https://b.example")

    def allowed(origin):
        asking = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "range"}
        preflight = service.http.options("/api/jobs", headers={"Origin": origin, **asking})
        reply = service.http.get("/api/jobs", headers={"Origin": origin})
        names = [each.headers.get("Access-Control-Allow-Origin") for each in (preflight, reply)]
        return *names, reply.status_code

    assert allowed("https://b.example") == ("https://b.example", "https://b.example", 200)
    assert allowed("https://c.example") == (None, None, 403)
