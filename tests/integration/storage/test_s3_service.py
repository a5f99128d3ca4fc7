"""The service on S3, when the bucket and the database disagree."""

import asyncio
import json
from contextlib import contextmanager
from uuid import uuid4

import httpx
import pytest

from tests.integration.storage.streams import chunks, joined, listed
from tests.support import internals, tus
from tests.support.web import refusal
from transcoder.storage.backends import open_storage


@pytest.fixture
def bucket(cluster, s3):
    cluster.settings["storage_url"] = url = f"{s3.url}/{uuid4()}"
    return open_storage(url)


def keys(bucket):
    return set(asyncio.run(listed(bucket, "")))


@contextmanager
def emptied(bucket):
    content = {key: asyncio.run(joined(bucket.read(key))) for key in keys(bucket)}
    asyncio.run(bucket.delete(list(content)))
    yield
    for key in sorted(content):  # The marker sorts last.
        asyncio.run(bucket.write(key, chunks(content[key])))


def test_an_empty_bucket_in_place_of_the_store_gives_503(cluster, bucket, small_clip):
    api = cluster.serve()
    job = api.complete(api.submit(small_clip, jobType="echo"))
    upload = tus.create(api, 4)

    with tus.begun_form(api, b"form") as finish_form, emptied(bucket):
        assert refusal(api.post_job(small_clip)) == (503, "storage_unavailable")
        assert api.http.get(f"/api/jobs/{job['id']}/download").status_code == 503
        tus.patch(api, upload, 0, b"1234", expect=503)
        assert finish_form() == 503

    assert api.download(job, cluster.folder / "copy").read_bytes() == small_clip.read_bytes()
    api.complete(api.submit(small_clip, jobType="echo"))


def test_a_restore_removes_nothing_from_the_bucket(cluster, bucket, small_clip):
    api = cluster.serve()
    known, dump = keys(bucket), internals.dump(cluster)
    api.complete(api.submit(small_clip, jobType="echo"))
    everything = keys(bucket)
    api.stop()
    with internals.database_alone(cluster):
        internals.restore(cluster, dump)

    api = cluster.serve(0, stray_sweep_seconds=0.2)

    api.wait_for_log("2 files that the database does not know")
    assert "Unknown files: 2" in cluster.run("doctor", storage_url=api.url).stdout
    assert keys(bucket) == everything
    removed = json.loads(cluster.run("orphans", "--remove", "--json").stdout)["files"]
    assert ({file["key"] for file in removed}, keys(bucket)) == (everything - known, known)


def test_an_input_cannot_name_the_services_own_files(cluster, bucket, s3, small_clip):
    api = cluster.serve(0, allowed_s3_prefixes=s3.url)
    api.submit(small_clip)
    (source,) = keys(bucket) - {"store-id"}

    own = api.post_job(payload={"input": {"url": f"{cluster.settings['storage_url']}/{source}"}})

    assert refusal(own) == (400, "url_not_allowed")
    api.submit(payload={"input": {"url": f"{s3.url}/sources/talk.mov"}})


def test_a_links_segments_are_redirected_to_the_bucket(cluster, bucket, s3, small_clip):
    api = cluster.serve(segment_delivery="redirect")
    job = api.complete(
        api.submit(small_clip, payload={"outputs": [{"kind": "hls"}, {"kind": "video"}]})
    )
    route, path = f"/api/jobs/{job['id']}", "hls/160x90/00001.m4s"
    link, of_file = (
        api.call("POST", f"{route}/links", 201, json={"outputs": [name]})
        for name in ("hls", "video")
    )

    redirect = httpx.get(link["baseUrl"] + path)

    assert (redirect.status_code, redirect.headers["Cache-Control"]) == (307, "no-store")
    target = httpx.URL(redirect.headers["Location"])
    assert (str(target).startswith(s3.env["AWS_ENDPOINT_URL"]), target.params["X-Amz-Expires"]) == (
        True,
        "60",
    )
    assert httpx.get(target).content == api.http.get(f"{route}/files/{path}").content
    for each in (link, of_file):
        assert httpx.get(each["baseUrl"] + "thumbnail.jpg?time=0.5").status_code == 200
    api.call("DELETE", f"{route}/links/{link['id']}")
    assert refusal(httpx.get(link["baseUrl"] + path)) == (403, "link_revoked")
