"""Limits on headers and on the number of connections."""

import resource
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.support.service import Cluster, free_port, until
from tests.support.sockets import Clients, is_closed, request_head

UNFINISHED = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Slow: "
SOON = 30  # Well before the 75 s after which any silent connection is closed.


@pytest.fixture(scope="module")
def ports(tmp_path_factory, migrated):
    folder, health = tmp_path_factory.mktemp("limits"), free_port()
    with Cluster(folder, template=migrated, header_timeout_seconds=1) as cluster:
        service = cluster.serve(0, api_key="operator")
        cluster.worker(health_port=health)
        yield {"api": service.port, "health": health}


@pytest.fixture(params=["api", "health"])
def clients(request, ports):
    with Clients(ports[request.param]) as clients:
        yield clients


def drip_until_closed(client, data):
    def drip():
        with suppress(ConnectionError):
            client.sendall(data)
        return is_closed(client)

    until(drip, "the connection to be closed", SOON)


@pytest.mark.parametrize(
    "head",
    [
        lambda: request_head("/healthz", "X-Large: " + "x" * 32_000_000),
        lambda: request_head("/healthz", *["X-Many: x"] * 10_000),
        lambda: request_head("/healthz?" + "x" * 100_000),
    ],
    ids=["one header", "many headers", "the URL"],
)
def test_large_headers_get_431(clients, head):
    request = head()  # Before the connection's deadline starts: 32 MB take a while to build.
    client = clients.connect()
    with suppress(ConnectionError):  # On a busy machine, the deadline can pass first.
        client.sendall(request)

    assert clients.refusal(client) == (431, "headers_too_large")


def test_the_limit_on_headers_is_exact_and_holds_for_each_request(clients):
    spare = 65_536 - len(request_head("/healthz", "Cookie: "))
    client = clients.connect()
    for _ in range(3):
        client.sendall(request_head("/healthz", "Cookie: " + "x" * spare))
        assert b'"postgres":"ok"' in clients.reply(client).read()

    client.sendall(request_head("/healthz", "Cookie: " + "x" * (spare + 1)))

    assert clients.refusal(client) == (431, "headers_too_large")


def test_a_connection_that_never_ends_its_headers_is_closed(clients):
    silent, stalled = clients.connect(), clients.connect(UNFINISHED)
    dripping = clients.connect(UNFINISHED)

    drip_until_closed(dripping, b"x")

    assert clients.refusal(dripping) == clients.refusal(stalled) == (408, "request_timeout")
    assert silent.recv(1) == b""


@pytest.mark.parametrize(("start", "drip"), [(UNFINISHED, b"x"), (b"", b"\r\n")])
def test_the_deadline_holds_for_a_later_request(clients, start, drip):
    client = clients.get("/healthz")
    clients.reply(client).read()
    client.sendall(start)

    drip_until_closed(client, drip)


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_a_body_that_is_never_read_does_not_hold_the_connection(clients, method):
    client = clients.connect(request_head("/api/jobs", "Content-Length: 1000000000", method=method))

    assert clients.reply(client).status in (401, 404)
    drip_until_closed(client, b"x" * 1000)


def test_trailers_count_as_headers(cluster):
    service = cluster.serve(0)
    framing = ("Content-Type: application/json", "Transfer-Encoding: chunked")
    with Clients(service.port) as clients:
        client = clients.connect(request_head("/api/jobs", *framing, method="POST") + b"0\r\nX: ")

        drip_until_closed(client, b"x" * 50_000)


def test_a_few_requests_can_be_pipelined_but_not_thousands(clients):
    last = request_head("/healthz", "Connection: close")
    with clients.connect(request_head("/healthz") * 9 + last).makefile("rb") as replies:
        assert replies.read().count(b'"postgres":"ok"') == 10

    flood = clients.connect(request_head("/healthz") * 1000)

    until(lambda: is_closed(flood), "the connection to be closed", SOON)


def test_a_stream_ends_with_its_connection_though_a_request_waits_behind_it(cluster):
    service = cluster.serve(0, max_connections=1)
    path = f"/api/jobs/{service.submit(jobType='scripted')['id']}/events"
    with Clients(service.port) as clients:
        client = clients.connect(request_head(path) + request_head("/healthz"))
        assert clients.reply(client).status == 200

    until(lambda: service.http.get("/api/jobs").is_success, "the stream to end", SOON)
    assert "Exception" not in service.log


def test_a_request_may_outlast_the_deadline_for_its_headers(ports):
    body = b'{"jobType": "scripted"}'
    headers = ("Authorization: Bearer operator", "Content-Type: application/json")
    head = request_head("/api/jobs", *headers, f"Content-Length: {len(body)}", method="POST")
    with Clients(ports["api"]) as clients:
        client = clients.connect(head + body[:5])
        assert clients.connect().recv(1) == b""  # A later connection's deadline has passed.
        client.sendall(body[5:])

        assert clients.reply(client).status == 201


def open_streams(clients, job, count):
    streams = [clients.get(f"/api/jobs/{job['id']}/events") for _ in range(count)]
    return [clients.reply(stream) for stream in streams]


def test_the_soft_limit_on_open_files_is_raised(cluster):
    service = cluster.serve(0, wrapper=["prlimit", "--nofile=1024:4096"])
    with Clients(service.port) as clients:
        replies = open_streams(clients, service.submit(jobType="scripted"), 1100)

        assert {reply.status for reply in replies} == {200}
        assert service.http.get("/healthz").status_code == 200
    assert psutil.Process(service.pid).rlimit(resource.RLIMIT_NOFILE) == (4096, 4096)


@pytest.mark.parametrize(("files", "admitted"), [(1024, 261), (256, 37)])
def test_under_a_low_hard_limit_surplus_streams_get_503_and_jobs_run(
    cluster, small_clip, files, admitted
):
    service = cluster.serve(wrapper=["prlimit", f"--nofile={files}"])
    waiting = service.submit(jobType="scripted", payload={"needs": ["nobody"]})
    with Clients(service.port) as clients:
        replies = open_streams(clients, waiting, 1100)
        for _ in range(1100):
            clients.connect()

        assert Counter(reply.status for reply in replies) == {200: admitted, 503: 1100 - admitted}
        assert replies[-1].headers["Retry-After"] == "2"
        assert b'"too_many_connections"' in replies[-1].read()
        assert service.http.get("/healthz").json()["status"] == "ok"
        job = service.submit(small_clip)
        until(lambda: service.job(job)["finishedAt"], "the job")
        assert service.job(job)["status"] == "COMPLETED"
        assert {attempt["failureCode"] for attempt in service.attempts(job)} == {None}

    assert service.complete(service.submit(jobType="scripted"))


def test_health_and_workers_storage_answer_when_every_connection_is_taken(cluster):
    service = cluster.serve(0, max_connections=2)
    with Clients(service.port) as clients:
        open_streams(clients, service.submit(jobType="scripted"), 2)

        assert clients.refusal(clients.get("/api/jobs")) == (503, "too_many_connections")
        assert service.http.get("/healthz").status_code == 200
        assert service.http.get("/api/storage").status_code == 200
