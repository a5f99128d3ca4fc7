import json
import time
from datetime import datetime

import httpx
import pytest

from tests.support.internals import frozen, redis_pid, sql
from tests.support.service import TIMEOUT, free_port, until
from tests.support.web import refusal
from transcoder.api.access.signing import Signer
from transcoder.client import Client

SEGMENT = "hls/128x72/00001.m4s"


def test_a_revocation_reaches_another_serve_while_redis_is_down(course):
    data = course.cluster.data
    other = course.cluster.serve(
        0,
        port=free_port(),
        api_key="secret",
        data_dir=course.cluster.folder / "other",
        database_url=data.database_url,
        redis_url=data.redis_url,
        storage_url=data.storage,
    )
    ann, ann_again, bob = (
        course.link(viewer=name)["baseUrl"].replace(course.service.url, other.url) + SEGMENT
        for name in ("ann & co", "ann & co", "bob")
    )
    redis = [each for each in course.service.descendants() if each.pid == redis_pid(data)]
    assert redis

    with frozen(redis):
        assert [course.get(url).status_code for url in (ann, ann_again, bob)] == [200] * 3
        answer = course.service.call("DELETE", "/api/links", params={"viewer": "ann & co"})
        time.sleep(1.1)  # The delay that is promised. A slower machine only waits longer.

        assert answer == {"revoked": 2}
        assert {refusal(course.get(url)) for url in (ann, ann_again)} == {(403, "link_revoked")}
        assert course.get(bob).status_code == 200
    other.stop()


def test_a_key_revokes_only_its_own_links_to_a_viewer(course):
    made = json.loads(course.cluster.run("keys", "create", "--json", "other-app").stdout)
    theirs = {"Authorization": f"Bearer {made['key']}"}
    link, call = course.link(viewer="42"), course.service.call

    assert call("DELETE", "/api/links?viewer=42", headers=theirs) == {"revoked": 0}
    call("DELETE", f"{course.route}/links/{link['id']}", 404, headers=theirs)
    call("GET", f"{course.route}/links", 404, headers=theirs)
    call("DELETE", "/api/links", 400)

    assert course.get(link["playbackUrl"]).status_code == 200


def test_the_client_and_the_command_make_list_and_revoke_links(course):
    job_id = course.job["id"]

    def run(*words):
        done = course.cluster.run(*words, api_key="secret")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    with Client(course.service.url, api_key="secret") as client:
        lasting = client.link(job_id, viewer="cy", lasting=True, end=4, max_resolution=72)
        url = run(
            "jobs", "link", job_id, "--viewer=cy", "--outputs=hls, poster", "--print=playback"
        )
        course.link(viewer="cy", listed=False)
        newer, older = client.links(job_id, viewer="cy")

        assert (older, older.expires_at, older.zip_url) == (lasting, None, None)
        assert (newer.playback_url, newer.outputs) == (url, ["hls", "poster"])
        assert len(newer.embed_url.removeprefix(course.service.url)) < 70
        page = course.service.call("GET", f"{course.route}/links?viewer=cy&size=1")
        rest = course.service.call(
            "GET", f"{course.route}/links?viewer=cy&cursor={page['nextCursor']}"
        )
        assert [each["id"] for each in page["items"] + rest["items"]] == [
            str(newer.id),
            str(older.id),
        ]

        assert client.revoke_link(job_id, newer).revoked_at
        assert "all to 72p until 4 s" in run("links", "list", job_id, "--viewer=cy")
        assert run("links", "revoke", "--viewer=cy") == "Revoked 2."
        assert list(client.links(job_id, viewer="cy")) == []


def test_revoking_or_deleting_ends_the_zip_and_a_download_that_has_begun(course, tmp_path):
    service = course.service
    (large := tmp_path / "large.bin").write_bytes(bytes(30_000_000))
    job = service.complete(service.submit(large, jobType="echo"))
    links = f"/api/jobs/{job['id']}/links"
    link, other = (service.call("POST", links, 201) for _ in range(2))
    earlier = len(service.log)  # Other tests share this service.

    def assert_cut_off(link, deleted):
        with httpx.stream("GET", link["baseUrl"] + "copy.bin", timeout=TIMEOUT) as download:
            assert download.status_code == 200
            service.call("DELETE", deleted)
            with pytest.raises((httpx.ReadError, httpx.RemoteProtocolError)):
                download.read()

    assert_cut_off(link, f"{links}/{link['id']}")

    assert refusal(course.get(link["zipUrl"])) == (403, "link_revoked")
    assert '"level":"error"' not in service.log[earlier:]

    assert_cut_off(other, f"/api/jobs/{job['id']}")
    until(lambda: not sql(course.cluster, "SELECT FROM links WHERE id = $1", other["id"]))

    assert refusal(course.get(other["baseUrl"] + "_player.json")) == (404, "job_not_found")


def test_a_link_of_an_earlier_release_works_until_it_expires(course):
    (row,) = sql(course.cluster, "SELECT value FROM metadata WHERE name = 'link_secret'")

    def get(seconds):
        subject = course.job["id"].replace("-", "")
        token = Signer(row[0]).sign("job files", subject, int(time.time()) + seconds)
        return course.get(f"{course.service.url}/api/links/{token}/{SEGMENT}")

    assert get(600).content == course.files[SEGMENT]
    assert refusal(get(-1)) == (403, "link_expired")


def test_a_lower_limit_on_a_links_life_forbids_lasting_links(cluster):
    service = cluster.serve(0, max_link_seconds=7200)
    job = service.submit(jobType="scripted")

    cause = service.call("POST", f"/api/jobs/{job['id']}/links", 400, json={"ttlSeconds": None})

    assert "7200 at most" in cause


@pytest.mark.parametrize(("limit", "life"), [(600, 600), (7200, 3600)])
def test_a_link_and_an_upload_url_last_an_hour_or_as_long_as_they_may(cluster, limit, life):
    service = cluster.serve(0, max_link_seconds=limit)
    job = service.submit(jobType="scripted")

    for path in (f"/api/jobs/{job['id']}/links", "/api/upload-urls"):
        before = time.time()
        expires_at = datetime.fromisoformat(service.call("POST", path, 201)["expiresAt"])
        assert before <= expires_at.timestamp() - life <= time.time() + 1
