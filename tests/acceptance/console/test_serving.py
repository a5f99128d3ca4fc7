"""The console's files, as a browser or a proxy sees them."""

import re

import psutil
import pytest

pytestmark = pytest.mark.usefixtures("built_console")


@pytest.mark.parametrize("path", ["/", "/jobs", "/jobs/any", "/operations", "/docs", "/embed"])
def test_a_page_runs_only_our_own_files_and_is_never_cached(service, path):
    reply = service.http.get(path)
    assert reply.status_code == 200
    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    assert reply.headers["cache-control"] == "no-cache"
    policy = reply.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self';")
    assert not re.search(r"unsafe|\*|http", policy)
    assert ("frame-ancestors 'none'" in policy) == (path != "/embed")
    assert service.http.head(path).status_code == 200


def test_a_script_is_cached_for_good_and_compressed_for_those_who_ask(service):
    script = re.search(r'src="(/assets/[^"]+\.js)"', service.http.get("/").text)[1]
    packed = service.http.get(script, headers={"Accept-Encoding": "br, gzip"})
    assert packed.headers["content-encoding"] == "gzip"
    assert packed.headers["content-type"].startswith("text/javascript")
    assert "immutable" in packed.headers["cache-control"]
    for accepted in ("identity", "gzip;q=0, deflate"):
        plain = service.http.get(script, headers={"Accept-Encoding": accepted})
        assert "content-encoding" not in plain.headers
        assert plain.content == packed.content


def test_readers_of_an_uncompressed_script_share_one_copy(service):
    script = re.search(r'src="(/assets/[^"]+\.js)"', service.http.get("/docs").text)[1]
    counters = psutil.Process(service.pid).io_counters
    before = counters().read_chars

    for _ in range(20):
        reply = service.http.get(script, headers={"Accept-Encoding": "identity"})

    assert counters().read_chars - before < 10 * len(reply.content)


@pytest.mark.parametrize(
    "path",
    [
        "/api/nothing",
        "/assets/gone.js",
        "/assets/..%2Findex.html",
        "/assets/a%00.js",
        f"/assets/{'long' * 100}.js",
    ],
    ids=lambda path: path[:30],
)
def test_what_is_not_there_is_a_json_404(service, path):
    reply = service.http.get(path)
    assert (reply.status_code, reply.json()["code"]) == (404, "not_found")
