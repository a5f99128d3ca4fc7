"""Uploads that need a service of their own: one with keys, and one that is stopped."""

import json

from tests.support import tus
from tests.support.service import until
from tests.support.web import refusal


def test_an_overriding_method_needs_its_own_scope(cluster):
    service = cluster.serve(0, api_key="a-key-for-the-upload-tests")
    reader = cluster.run("keys", "create", "reader", "--scope", "read", "--json")
    key = json.loads(reader.stdout)["key"]
    headers = tus.TUS | {"Authorization": f"Bearer {key}", "Upload-Length": "1"}

    def send(sent, meant, path="/api/uploads"):
        return service.http.request(sent, path, headers=headers | {"X-HTTP-Method-Override": meant})

    assert refusal(send("GET", "POST")) == (403, "forbidden")
    assert refusal(send("GET", "DELETE", tus.create(service, 1))) == (403, "forbidden")
    assert send("POST", "GET").status_code == 200
    assert refusal(send("POST", "GET", "/api/jobs")) == (403, "forbidden")


def test_stopping_during_uploads_logs_no_error_and_keeps_what_can_be_resumed(cluster):
    service = cluster.serve(0)
    path = tus.create(service, 2000)
    headers = tus.BYTES | {"Upload-Offset": 0}
    sources = cluster.data.path / "storage" / "sources"

    with (
        tus.begun(service, "PATCH", path, headers, bytes(1500), bytes(500)),
        tus.begun_form(service, bytes(100_000)),
    ):
        until(lambda: len(list(sources.rglob("*.part"))) == 2, "both uploads to be written")
        assert service.stop() == 0

    assert "Traceback" not in service.log
    assert "ERROR" not in service.log
    assert [file.stat().st_size for file in sources.rglob("*") if file.is_file()] == [1500]
    assert cluster.serve(0).http.head(path, headers=tus.TUS).headers["Upload-Offset"] == "1500"
