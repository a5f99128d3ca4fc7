"""Both clients really call every route of the OpenAPI document."""

import inspect
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from uuid import uuid4

import httpx
import pytest

from tests.support.service import ROOT, Cluster, until
from tests.support.web import web_server
from transcoder.client import AsyncClient, Client, DeletedJob

ROUTES = json.loads((ROOT / "docs/openapi.json").read_text())["paths"]
del ROUTES["/api/storage/signed"]  # Only nginx or a CDN is given its token.


@pytest.fixture(scope="module")
def own_service(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("routes"), template=migrated) as cluster:
        yield cluster.serve(api_key="secret", allow_private_urls=True)


class Awaited:
    """Lets one script drive either client. An iteration gives its first `limit` items."""

    def __init__(self, client):
        self.client, self.used = client, set()

    def __getattr__(self, name):
        async def call(*arguments, limit=None, **options):
            self.used.add(name)
            returned = getattr(self.client, name)(*arguments, **options)
            assert isinstance(self.client, AsyncClient) == (
                inspect.iscoroutine(returned) or inspect.isasyncgen(returned)
            )
            if inspect.isgenerator(returned):
                with closing(returned):
                    return [next(returned)] if limit else list(returned)
            if inspect.isasyncgen(returned):
                async with aclosing(returned):
                    return [await anext(returned)] if limit else [x async for x in returned]
            return await returned if inspect.iscoroutine(returned) else returned

        return call


def route_of(method, path):
    """As in the router, a literal segment goes before a parameter."""

    def pattern(template):
        rest = re.sub(r"(?<=files/)\{(path|key)\}|\{path\}", ".+", template)
        return re.sub(r"\{\w+\}", "[^/]+", rest)

    matching = [each for each in ROUTES if re.fullmatch(pattern(each), path)]
    return method.lower(), min(matching, key=lambda template: template.count("{"))


@pytest.fixture
def answered(monkeypatch):
    """The routes that gave one of our clients a success."""
    routes = set()

    def note(reply):
        if reply.is_success and reply.request.headers.get("Authorization") == "Bearer secret":
            routes.add(route_of(reply.request.method, reply.request.url.path))

    async def note_async(reply):
        note(reply)

    for name, hook in (("Client", note), ("AsyncClient", note_async)):
        real = getattr(httpx, name)
        monkeypatch.setattr(
            httpx, name, lambda r=real, h=hook, **o: r(event_hooks={"response": [h]}, **o)
        )
    return routes


async def uploads(client, clip):
    upload_id = await client.create_upload(clip)
    await client.resume_upload(upload_id, clip)
    assert [each.received for each in await client.uploads()] == [clip.stat().st_size]
    await client.delete_upload(upload_id)
    assert await client.max_upload_bytes() > 10**9

    minted = await client.upload_url(max_bytes=10**6)
    assert await client.max_upload_bytes(to=minted) == 10**6
    await client.delete_upload(await client.create_upload(clip, to=minted))
    minted = await client.upload_url()
    assert await client.upload(clip, to=minted.url) == str(minted.upload_id)
    return {"uploadId": minted.upload_id}


async def results(client, job, folder):
    link = await client.link(job, lasting=True)
    video = (await client.download(job, folder / "first.mp4")).read_bytes()
    assert (await client.file_info(job)).bytes == len(video)
    for source in (job, link):
        path = (await client.player(source)).videos[0].path
        assert (await client.download(source, folder / "a.mp4", file=path)).read_bytes() == video
        assert (await client.file_info(source, file=path)).content_type == "video/mp4"
        archive = await client.download_zip(source, folder / "all.zip")
        assert (await client.zip_info(source)).bytes == archive.stat().st_size
    assert folder / "all/metadata.json" in await client.download_all(job, folder / "all")
    assert (await client.thumbnail(link, time=0.5, width=32, format="png")).startswith(b"\x89PNG")
    assert await client.tracks(job) == []

    await client.link(job, viewer="ada")
    assert len(await client.links(job)) == 2
    assert await client.revoke_viewer("ada") == 1
    assert (await client.revoke_link(job, link)).revoked_at

    addition = await client.add_outputs(job, [{"kind": "poster", "name": "cover"}])
    assert (await client.watch(addition))[-1].status == "COMPLETED"
    assert len((await client.remove_output(job, "cover")).result["outputs"]) == 1


async def failures(client, folder):
    (folder / "fail").touch()
    script = {"fail_while": str(folder / "fail")}
    job = await client.wait(await client.submit(job_type="scripted", payload=script, max_retries=0))
    assert [each.id for each in (await client.dead_letters()).items] == [job.id]
    assert (await client.attempts(job))[0].failure_code == "scripted"
    (folder / "fail").unlink()
    assert await client.retry_dead_letters("scripted") == 1
    assert (await client.retry_dead_letters_report()).retried == 0

    job = await client.submit(job_type="scripted", payload={"needs": ["luck"]}, external_id="x")
    assert (await client.cancel(job)).status == "CANCELLED"
    assert (await client.retry(job.id)).status == "QUEUED"
    assert await client.cancel_jobs(external_id="x") == 1
    assert (await client.job(str(job.id))).status == "CANCELLED"
    assert (await client.jobs(external_id="x")).total == 1
    await client.delete(job)


async def all_events(client, service):
    """The stream has only what changes after it opens, so jobs go on changing until it is read."""
    is_read = threading.Event()

    def change():
        job = service.submit(jobType="scripted", payload={"needs": ["luck"]})
        service.call("DELETE", f"/api/jobs/{job['id']}")
        return is_read.is_set()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(until, change)
        try:
            (event,) = await client.watch_all(limit=1)
        finally:
            is_read.set()
    assert isinstance(event, DeletedJob) or event.job_type


async def accounts(client):
    shop = await client.create_account("a.shop", weight=2)
    other = await client.change_account(await client.create_account("b"), name="other")
    assert await client.accounts() == [await client.account("a.shop"), other]
    key = await client.create_key(shop, f"key-{shop.id}", scopes=["read"])
    assert (await client.revoke_key(shop, key)).id == (await client.keys(shop))[0].id
    assert await client.webhook_secret(shop) != await client.rotate_webhook_secret(shop)
    await client.remove_account(await client.merge_account(other, into=shop))
    assert "admin" in (await client.caller()).scopes
    assert len((await client.usage_csv()).splitlines()) == len(await client.usage()) + 1


async def operations(client):
    assert [each.lost for each in await client.workers(include_lost=True)] == [False]
    assert "stream" in [preset["name"] for preset in await client.presets()]
    assert "ocr" in [each.name for each in await client.job_types()]
    assert (await client.stats(minutes=5)).counts
    assert "transcoder_" in await client.metrics()
    assert (await client.health()).postgres == "ok"
    assert await client.is_healthy()


async def storage(client, clip, folder):
    prefix = f"probes/{uuid4()}/"
    stored = await client.store(f"{prefix}clip.mp4", clip)
    assert await client.stored_files(prefix) == [stored]
    assert (await client.stored_info(stored.key)).bytes == stored.bytes
    saved = await client.download_stored(stored.key, folder / "stored")
    assert saved.read_bytes() == clip.read_bytes()
    await client.delete_stored(prefix=prefix)
    assert await client.storage_free_bytes() > 0


@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_every_route_has_a_method(kind, own_service, answered, small_clip, tmp_path):
    client = Awaited(kind(own_service.url, "secret"))

    with web_server(lambda request: request.reply()) as receiver:
        payload = {"input": await uploads(client, small_clip)}
        job = await client.submit(payload=payload, preset="360p", webhook_url=receiver.url)
        job = await client.wait(job)
        sent = (await client.webhooks(job))[0]
        assert (await client.resend_webhook(job, sent)).id == sent.id
        assert (await client.webhook_secret()).secret.startswith("whsec_")
    await results(client, job, tmp_path)
    await failures(client, tmp_path)
    await all_events(client, own_service)
    assert await client.delete_jobs(all=True) == 3
    await accounts(client)
    await operations(client)
    await storage(client, small_clip, tmp_path)
    await client.close()

    assert {(method, path) for path in ROUTES for method in ROUTES[path]} - answered == set()
    methods = {name: each for name, each in inspect.getmembers(Client, callable) if name[0] != "_"}
    assert methods.keys() == client.used
    assert all(each.__doc__ for each in methods.values())
