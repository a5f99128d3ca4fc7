"""Jobs whose metadata, payload or result is as large as a request may be."""

import io
import json
import zipfile

import pytest

from tests.support import internals
from tests.support.service import Cluster, register_plugins, until
from tests.support.web import web_server

LARGE = {"lists": [[]] * 200_000, "text": 'é\0\n"😀' * 10_000}


@pytest.fixture(scope="module")
def api(tmp_path_factory, migrated):
    folder = tmp_path_factory.mktemp("large")
    plugins = register_plugins(
        folder / "samples",
        answer="tests.acceptance.plugins.samples:answer",
        scripted="tests.support.scripted:SCRIPTED",
    )
    with Cluster(folder, PYTHONPATH=plugins, template=migrated) as cluster:
        yield cluster.serve(allow_private_urls=True)


def test_every_way_of_paging_gives_every_job_whole(api):
    sent = [{"n": n, "text": "x" * (990_000 if n % 3 else 10)} for n in range(20)]
    for metadata in sent:
        api.submit(jobType="scripted", externalId="paged", metadata=metadata)

    def page(**query):
        return api.call("GET", "/api/jobs", params={"externalId": "paged", "size": 7} | query)

    by_cursor = [page()]
    while cursor := by_cursor[-1]["nextCursor"]:
        by_cursor.append(page(cursor=cursor))

    for pages in (by_cursor, [page(page=n) for n in range(3)], [page(size=500)]):
        assert [job["metadata"] for each in pages for job in each["items"]] == sent[::-1]
        assert {each["total"] for each in pages} == {20}


@pytest.mark.parametrize(
    "fields",
    [{"metadata": LARGE}, {"payload": {"value": LARGE}}],
    ids=["metadata", "payload and result"],
)
def test_a_large_job_is_the_same_wherever_it_is_shown(api, fields):
    with web_server() as receiver, api.events({"id": "."}) as everything:
        submitted = api.submit(jobType="answer", webhookUrl=receiver.url, **fields)
        followed = api.complete(submitted)
        (webhook,) = until(lambda: receiver.received)
        broadcast = next(job for job in everything if job["id"] == followed["id"] and job["result"])
    archive = api.http.get(f"/api/jobs/{submitted['id']}/download/zip").content

    job = api.job(submitted)
    assert submitted | fields == submitted
    assert job | fields == job
    assert job["result"] == {"outputs": [], **job["payload"].get("value", {})}
    assert followed == broadcast == json.loads(webhook.body)["data"] == job
    assert api.call("GET", "/api/jobs?size=1")["items"] == [job]
    assert json.loads(zipfile.ZipFile(io.BytesIO(archive)).read("metadata.json")) == job


def test_cancel_retry_and_a_replay_give_the_metadata_back(api):
    def submit(metadata):
        fields = {"jobType": "scripted", "payload": {"needs": ["nobody"]}, "metadata": metadata}
        return api.submit(headers={"Idempotency-Key": "large"}, **fields)

    job = submit(LARGE)
    replies = [api.call("POST", f"/api/jobs/{job['id']}/{verb}") for verb in ("cancel", "retry")]
    replies.append(submit(dict(reversed(LARGE.items()))))

    assert [(reply["id"], reply["metadata"]) for reply in replies] == [(job["id"], LARGE)] * 3


def test_nested_metadata_does_not_grow_in_a_zip(api):
    nested = [0] * 100_000
    for _ in range(60):
        nested = [nested]
    job = api.complete(api.submit(jobType="scripted", metadata={"nested": nested}))

    assert len(api.http.get(f"/api/jobs/{job['id']}/download/zip").content) < 210_000


def test_running_a_job_and_serving_its_files_read_no_json_that_they_do_not_need(cluster):
    def hide(*columns):
        for column in columns:
            internals.sql(cluster, f"ALTER TABLE jobs RENAME {column} TO hidden_{column}")

    service = cluster.serve(0)
    job = service.submit(jobType="scripted", payload={"parts": 2}, metadata=LARGE)
    hide("metadata", "payload")
    cluster.worker()
    until(lambda: internals.sql(cluster, "SELECT FROM jobs WHERE status = 'COMPLETED'"), "the job")
    link = service.call("POST", f"/api/jobs/{job['id']}/links", 201)  # It names the outputs.
    hide("request", "shared")
    assert service.http.get(f"/api/jobs/{job['id']}/download").text == "0,1"
    hide("result")

    assert service.http.get(f"/api/jobs/{job['id']}/files/part0.txt").text == "done"
    assert service.http.get(link["baseUrl"] + "part1.txt").text == "done"
