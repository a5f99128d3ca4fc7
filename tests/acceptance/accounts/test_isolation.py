"""Every route of the OpenAPI document, called by one account with the ids of another."""

import json
import socket
import uuid

from tests.support.service import until
from tests.support.tus import BYTES
from tests.support.web import refusal, web_server

# The token in these paths is the whole credential, and stands for its own account.
_SIGNED = "{token}"
_STREAM_OF_ALL = "/api/jobs/events"


def operations(service):
    for path, methods in service.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if _SIGNED not in path and path != _STREAM_OF_ALL:
                yield method.upper(), path, operation


def calls(path, operation, ids):
    """The route with every id in place: once bare, and once for each query and body."""
    parameters = operation.get("parameters", [])
    known = ids | ({"id": ids["uploadId"]} if path.startswith("/api/uploads") else {})
    if "/outputs/" in path:
        known["name"] = "hls"
    # A new kind of path parameter raises here, until this test is given such an id.
    url = path.format(**{p["name"]: known[p["name"]] for p in parameters if p["in"] == "path"})
    yield url, {}
    for name in (p["name"] for p in parameters if p["in"] == "query" and p["name"] in ids):
        yield url, {"params": {name: ids[name]}}
    if "application/json" in operation.get("requestBody", {}).get("content", {}):
        for name in ("account", "externalId", "search", "failureCode", "into"):
            yield url, {"json": {name: ids[name]}}
        for name in ("jobId", "uploadId"):
            theirs = {name: ids[name]}
            yield url, {"json": {"jobType": "echo", "payload": {"input": theirs}}}
            further = {"watermark": {"input": theirs}, "input": {"url": ids["ownUrl"]}}
            yield url, {"json": {"payload": further}}


def test_no_route_shows_or_changes_anything_of_another_account(
    host, customer, small_clip, tmp_path
):
    victim, caller = customer(), customer()
    with web_server() as web:
        job = victim.client.submit(
            small_clip, preset="stream", external_id="their-order", webhook_url=web.url
        )
        victim.client.wait(job)
        hooks = f"/api/jobs/{job.id}/webhooks"
        until(lambda: [e["state"] for e in host.service.call("GET", hooks)] == ["delivered"] * 2)
        dead = victim.client.wait(victim.script(fail_while=str(tmp_path), max_retries=0))
        waiting = victim.script(needs=["a miracle"], external_id="their-order")
        link = victim.client.link(job, viewer="their-viewer")
        ids = {
            **dict.fromkeys(("id", "jobId", "parentId"), str(job.id)),
            **dict.fromkeys(("account", "name", "into"), victim.name),
            **dict.fromkeys(("externalId", "search"), "their-order"),
            "linkId": str(link.id),
            "uploadId": victim.client.upload(small_clip),
            "key": str(victim.key.id),
            "webhook": host.service.call("GET", hooks)[0]["id"],
            "after": str(victim.client.attempts(job)[0].id),
            "failureCode": dead.failure_code,
            "viewer": "their-viewer",
            "path": "hls/master.m3u8",
            "ownUrl": f"{web.url}/own.mp4",
        }
        secrets = [str(each) for each in (job.id, dead.id, waiting.id, victim.account.id, link.id)]
        secrets += [ids["uploadId"], f'"{victim.name}"', small_clip.name, str(host.cluster.folder)]
        unknown = {name: str(uuid.uuid4()) for name in ids} | {"ownUrl": ids["ownUrl"]}

        def state():
            paths = ["/api/jobs", "/api/uploads", "/api/caller", hooks, f"/api/jobs/{job.id}/links"]
            return [victim.http.get(path).json() for path in paths]

        def answer(method, url, request):
            headers = {} if "json" in request else BYTES | {"Upload-Offset": "0"}
            return caller.http.request(method, url, headers=headers, **request)

        before, tried = state(), set()
        for method, path, operation in operations(host.service):
            pairs = zip(calls(path, operation, ids), calls(path, operation, unknown), strict=True)
            for theirs, nobodys in pairs:
                reply = answer(method, *theirs)
                # It answers as it does for an id that does not exist.
                assert reply.status_code == answer(method, *nobodys).status_code, (method, theirs)
                assert reply.status_code < 500, (method, theirs)
                if "{" in path:
                    assert reply.status_code in (400, 403, 404, 415), (method, theirs)
                shown = [s for s in secrets if s in reply.text and s.strip('"') not in str(theirs)]
                assert shown == [], (method, theirs)
                if reply.is_success and "json" in reply.headers.get("Content-Type", ""):
                    assert '"items":[{"id"' not in reply.text, (method, theirs)
                tried.add((method, path))

        assert state() == before
    assert len(tried) > 40
    assert caller.client.jobs().total == 0


def test_host_names_and_server_paths_are_for_admin_and_metrics(host, customer, small_clip):
    shop = customer()
    job = shop.client.wait(shop.client.submit(small_clip))
    watcher = host.admin.create_key(shop.name, scopes=["read", "metrics"])

    def seen(headers):
        paths = ("/api/jobs/workers", f"/api/jobs/{job.id}", f"/api/jobs/{job.id}/attempts")
        text = json.dumps([shop.http.get(path, headers=headers).json()["data"] for path in paths])
        return f'"{socket.gethostname()}' in text, str(host.cluster.folder) in text

    assert seen({}) == (False, False)
    assert refusal(shop.http.get("/metrics")) == (403, "forbidden")
    assert seen({"Authorization": f"Bearer {watcher.key}"}) == (True, True)
