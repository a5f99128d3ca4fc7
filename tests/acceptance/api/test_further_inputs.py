"""Inputs inside a payload. The `echo` job type publishes each one that `also` lists."""

import json

import pytest

from tests.support import internals, tus
from tests.support.service import Cluster, until
from tests.support.web import refusal, web_server


@pytest.fixture(scope="module")
def shared(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("inputs"), template=migrated) as cluster:
        settings = {"max_upload_bytes": 100_000, "max_inputs": 7, "api_key": "the-operators-key"}
        yield cluster, cluster.serve(allow_private_urls=True, **settings)


@pytest.fixture
def api(shared):
    return shared[1]


def post(api, also, headers=None, **parts):
    files = {name: (f"{name}.bin", content) for name, content in ({"file": b"own"} | parts).items()}
    data = {"jobType": "echo", "payload": json.dumps({"also": also})}
    return api.http.post("/api/jobs", data=data, files=files, headers=headers)


def echoed(api, reply):
    assert reply.status_code == 201, reply.text
    job = api.complete(reply.json()["data"])
    paths = (f"/api/jobs/{job['id']}/files/also/{n}" for n in range(len(job["payload"]["also"])))
    return job, [api.http.get(path).content for path in paths]


def uploaded(api, *pieces):
    path = tus.create(api, sum(map(len, pieces)))
    for at, piece in enumerate(pieces):
        tus.patch(api, path, sum(map(len, pieces[:at])), piece)
    return tus.as_input(path)["input"]


def test_inputs_come_by_every_way_and_go_with_their_last_job(shared):
    cluster, api = shared
    before = api.stored()
    other, _ = echoed(api, post(api, [], file=b"other"))
    upload = uploaded(api, b"in ", b"pieces")
    with web_server(lambda request: request.reply(body=request.path[1:2].encode())) as web:
        urls = [{"url": f"{web.url}/{name}.srt?token=secret"} for name in "ab"]
        also = [{"part": "logo"}, upload, *urls, {"jobId": other["id"]}, {"part": "file"}, urls[0]]
        job, files = echoed(api, post(api, also, logo=b"logo"))

    assert files == [
        *(b"logo.bin:logo", b"None:in pieces", b"a.srt:a", b"b.srt:b"),
        *(b"file.bin:other", b"file.bin:own", b"a.srt:a"),
    ]
    assert len(web.received) == 2
    rows = internals.sql(
        cluster, "SELECT j::text FROM jobs j UNION SELECT i::text FROM job_inputs i"
    )
    assert "secret" not in str([row[0] for row in rows])

    # The payload can be sent again as it is shown, and the first jobs are then not needed.
    again = api.post_job(jobType="echo", payload=job["payload"] | {"input": {"jobId": job["id"]}})
    for earlier in (job, other):
        api.call("DELETE", f"/api/jobs/{earlier['id']}")
    again, same = echoed(api, again)
    assert same == files

    api.call("DELETE", f"/api/jobs/{again['id']}")
    until(lambda: len(api.stored() - before) == 1, "all but the upload to go")
    last, files = echoed(api, post(api, [upload]))
    assert files == [b"None:in pieces"]
    api.call("DELETE", f"/api/jobs/{last['id']}")
    assert api.http.delete(f"/api/uploads/{upload['uploadId']}", headers=tus.TUS).status_code == 204
    until(lambda: api.stored() <= before, "the upload to go")


@pytest.mark.parametrize(
    ("also", "parts", "status", "code", "named"),
    [
        ([{"part": "logo"}], {}, 400, "missing_input", "payload.also[0].part"),
        ([], {"logo": b"x"}, 400, "invalid_request", "logo"),
        ([{"part": "logo"}], {"logo": b""}, 400, "empty_file", "logo"),
        ([{"part": "logo"}], {"logo": bytes(100_001)}, 413, "input_too_large", "100 kB"),
        ([{}], {}, 400, "invalid_payload", "payload.also[0]"),
        ([{"part": "file", "url": "http://a.test/"}], {}, 400, "invalid_payload", "one of"),
        ([{"path": "logo.png"}], {}, 400, "invalid_payload", "presets file"),
        ([{"url": "file:logo.png"}], {}, 400, "invalid_url", "payload.also[0].url"),
        ([{"part": f"p{n}"} for n in range(7)], {}, 400, "invalid_payload", "7 inputs"),
    ],
)
def test_a_bad_input_is_refused_by_its_place_and_leaves_nothing(
    api, also, parts, status, code, named
):
    before = api.stored()

    reply = post(api, also, **parts)

    assert refusal(reply) == (status, code)
    assert named in reply.json()["data"]
    until(lambda: api.stored() <= before)


def test_a_failed_download_names_its_input_and_a_retry_keeps_the_others(api):
    with web_server(lambda request: request.reply(404)) as web:
        reply = post(api, [{"part": "logo"}, {"url": f"{web.url}/a"}], logo=b"logo")
        job = api.wait(reply.json()["data"])
        assert (job["status"], job["failureCode"]) == ("FAILED", "input_unreachable")
        assert job["failureReason"].startswith("`payload.also[1]`: ")

        web.answer = lambda request: request.reply(body=b"late")
        api.call("POST", f"/api/jobs/{job['id']}/retry")

        assert echoed(api, reply)[1] == [b"logo.bin:logo", b"a:late"]


def test_an_idempotency_key_covers_every_file(api):
    def send(logo):
        return post(api, [{"part": "logo"}], {"Idempotency-Key": "logo"}, logo=logo)

    assert send(b"a").json()["data"]["id"] == send(b"a").json()["data"]["id"]
    assert refusal(send(b"b")) == (409, "idempotency_key_reused")


def test_another_owners_job_or_upload_is_no_input(shared):
    cluster, api = shared
    secret = json.loads(cluster.run("keys", "create", "other", "--json").stdout)["key"]
    headers = {"Authorization": f"Bearer {secret}"}
    job, _ = echoed(api, post(api, [{"part": "logo"}], logo=b"logo"))
    again = {"jobType": "echo", "payload": job["payload"] | {"input": {"jobId": job["id"]}}}

    assert refusal(post(api, [{"jobId": job["id"]}], headers)) == (404, "job_not_found")
    assert refusal(post(api, [uploaded(api, b"x")], headers)) == (404, "upload_not_found")
    assert refusal(api.post_job(headers=headers, **again)) == (404, "job_not_found")


def test_further_inputs_expire_as_sources_do_but_an_upload_can_be_used_again(cluster):
    api = cluster.serve(keep_sources_seconds=0)
    upload = uploaded(api, b"logo")
    with web_server() as web:
        assert refusal(post(api, [{"url": web.url}])) == (400, "url_not_allowed")
    echoed(api, post(api, [{"part": "intro"}, upload], intro=b"intro"))

    until(lambda: len(api.stored("sources/")) == 1)
    until(lambda: internals.sql(cluster, "SELECT FROM sources WHERE expires_at > now()"))

    assert echoed(api, post(api, [upload]))[1] == [b"None:logo"]
