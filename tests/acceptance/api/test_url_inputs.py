import base64
import gzip
import os
import random
import shutil
import ssl
import subprocess
import threading

import pytest

from tests.support.service import Cluster, free_port, until
from tests.support.web import refusal, web_server

CONTENT = random.Random(3).randbytes(200_000)


@pytest.fixture(scope="module")
def limited(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("limited"), retry_delay=0, template=migrated) as cluster:
        yield cluster.serve(
            allow_private_urls=True, max_upload_bytes="1MB", max_redirects=2, download_seconds=5
        )


def fetch(service, url, **fields):
    return service.wait(service.submit(jobType="echo", payload={"input": {"url": url}}, **fields))


def downloaded(service, job):
    return service.http.get(f"/api/jobs/{job['id']}/download").content


def ending(job):
    return job["status"], job["failureCode"], job["retryCount"]


def test_a_url_is_downloaded_once_and_its_credentials_are_shown_nowhere(limited):
    with web_server(lambda request: request.reply(body=CONTENT)) as origin:
        url = origin.url.replace("//", "//ann:hunter2@") + "/a%20talk.mov?token=sesame"
        job = fetch(limited, url)
        again = limited.submit(jobType="echo", payload={"input": {"jobId": job["id"]}})

        assert downloaded(limited, job) == downloaded(limited, limited.complete(again)) == CONTENT
    (received,) = origin.received
    assert received.headers["authorization"] == "Basic " + base64.b64encode(b"ann:hunter2").decode()
    assert (received.path, job["filename"]) == ("/a%20talk.mov?token=sesame", "a talk.mov")
    everything = f"{job} {limited.attempts(job)} {limited.log}"
    assert "hunter2" not in everything
    assert "sesame" not in everything


def test_credentials_do_not_follow_a_redirect_to_another_origin(limited):
    with (
        web_server(lambda request: request.reply(body=CONTENT)) as target,
        web_server(lambda request: request.reply(302, headers={"Location": target.url})) as origin,
    ):
        job = fetch(limited, origin.url.replace("//", "//ann:hunter2@"))

    assert downloaded(limited, job) == CONTENT
    assert "authorization" not in target.received[0].headers


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ({"status": 404}, "input_unreachable"),
        ({"status": 302, "headers": {"Location": "/again"}}, "input_unreachable"),
        ({"status": 302, "headers": {"Location": "ftp://127.0.0.1/a"}}, "url_not_allowed"),
        ({"body": b"x", "headers": {"Content-Encoding": "gzip, gzip"}}, "input_unreachable"),
        ({"length": 2_000_000}, "input_too_large"),
        ({"body": b""}, "empty_file"),
    ],
)
def test_a_permanent_error_fails_at_once(limited, reply, code):
    with web_server(lambda request: request.reply(**reply)) as origin:
        assert ending(fetch(limited, origin.url)) == ("FAILED", code, 0)


def test_a_file_that_is_served_gzipped_is_unpacked(limited):
    packed = {"body": gzip.compress(CONTENT), "headers": {"Content-Encoding": "gzip"}}
    with web_server(lambda request: request.reply(**packed)) as origin:
        assert downloaded(limited, fetch(limited, origin.url)) == CONTENT


def test_a_body_of_unstated_length_is_held_to_the_limit(limited):
    before = limited.stored()

    def endless(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(3_000_000))

    with web_server(endless) as origin:
        assert ending(fetch(limited, origin.url)) == ("FAILED", "input_too_large", 0)
    until(lambda: limited.stored() <= before)


def test_a_download_that_takes_too_long_is_ended(limited):
    over = threading.Event()
    with web_server(lambda request: (request.reply(length=10), over.wait())) as origin:
        job = fetch(limited, origin.url)
        over.set()

    assert ending(job) == ("FAILED", "input_unreachable", 0)
    assert "5 seconds" in job["failureReason"]


@pytest.mark.parametrize("first", [{"status": 503}, {"body": CONTENT[:9], "length": len(CONTENT)}])
def test_a_busy_server_or_a_cut_transfer_is_retried(limited, first):
    replies = iter([first, {"body": CONTENT}])
    with web_server(lambda request: request.reply(**next(replies))) as origin:
        job = fetch(limited, origin.url)

    assert ending(job) == ("COMPLETED", None, 1)
    assert downloaded(limited, job) == CONTENT


def test_a_server_that_is_down_uses_up_the_retries(limited):
    job = fetch(limited, f"http://127.0.0.1:{free_port()}/", maxRetries=1)

    assert ending(job) == ("DEAD_LETTER", "input_unreachable", 1)


def test_a_cut_transfer_resumes_where_the_server_allows(limited):
    def in_thirds(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        headers = {"ETag": '"v1"', "Content-Range": f"bytes {start}-199999/200000"}
        request.reply(206 if start else 200, CONTENT[start:][:70_000], headers, 200_000 - start)

    with web_server(in_thirds) as origin:
        job = fetch(limited, origin.url)

    assert ending(job) == ("COMPLETED", None, 0)
    assert downloaded(limited, job) == CONTENT
    assert [received.headers.get("if-range") for received in origin.received] == [
        None,
        '"v1"',
        '"v1"',
    ]


def test_halves_of_two_versions_are_never_joined(limited):
    old = {"body": bytes(1000), "headers": {"ETag": '"v1"'}, "length": 5000}
    replies = iter([old, *[{"body": CONTENT, "headers": {"ETag": '"v2"'}}] * 2])
    with web_server(lambda request: request.reply(**next(replies))) as origin:
        assert downloaded(limited, fetch(limited, origin.url)) == CONTENT


def test_by_default_no_call_goes_to_this_machine(cluster):
    service = cluster.serve(retry_delay=0)
    with web_server() as origin:
        port = origin.server_port
        for url in (origin.url, f"http://localhost:{port}", f"http://[::ffff:127.0.0.1]:{port}"):
            as_input = service.post_job(jobType="echo", payload={"input": {"url": url}})
            as_webhook = service.post_job(jobType="scripted", webhookUrl=url)
            assert refusal(as_input) == refusal(as_webhook) == (400, "url_not_allowed")

        # Only resolving shows that this spelling is loopback.
        disguised = f"http://127.1:{port}/"
        job = fetch(service, disguised, webhookUrl=disguised)
        (tried, *_) = until(
            lambda: service.call("GET", f"/api/jobs/{job['id']}/webhooks")[0]["attempts"]
        )

    assert ending(job) == ("FAILED", "url_not_allowed", 0)
    assert "private" in tried["error"]
    assert origin.received == []


@pytest.fixture
def trusting(cluster):
    """A service, and a server's TLS context for `localhost` that it trusts."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    key, certificate = cluster.folder / "key.pem", cluster.folder / "certificate.pem"
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
        f" -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout {key.name}"
        f" -out {certificate.name}".split(),
        cwd=cluster.folder,
        capture_output=True,
        check=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return cluster.serve(allow_private_urls=True, SSL_CERT_FILE=certificate), tls


def test_a_certificate_is_checked_against_the_name_not_the_address(trusting):
    service, tls = trusting
    with web_server(lambda request: request.reply(body=CONTENT), tls=tls) as origin:
        by_name = fetch(service, f"https://localhost:{origin.server_port}/")
        by_address = fetch(service, f"https://127.0.0.1:{origin.server_port}/", maxRetries=0)

    assert downloaded(service, by_name) == CONTENT
    assert origin.received[0].headers["host"] == f"localhost:{origin.server_port}"
    assert "certificate" in by_address["failureReason"]


def test_tls_that_breaks_after_its_handshake_counts_as_a_failed_try(trusting):
    service, tls = trusting

    def answer_without_tls(request):
        os.write(request.connection.fileno(), b"HTTP/1.0 200 OK\r\n\r\n")

    with web_server(answer_without_tls, tls=tls) as origin:
        url = f"https://localhost:{origin.server_port}/"
        job = fetch(service, url, maxRetries=0, webhookUrl=url)
        webhooks = f"/api/jobs/{job['id']}/webhooks"
        tries = until(lambda: service.call("GET", webhooks)[0]["attempts"])

    assert job["failureCode"] == "input_unreachable"
    assert "connection broke" in tries[0]["error"]


def test_a_download_stops_before_it_fills_the_disk(cluster):
    service = cluster.serve(0, allow_private_urls=True)
    cluster.worker(allow_private_urls=True, min_free_bytes="1000TB")

    with web_server(lambda request: request.reply(body=bytes(20 << 20))) as origin:
        job = fetch(service, origin.url, maxRetries=0)

    assert ending(job) == ("DEAD_LETTER", "storage_full", 0)
    assert not service.stored("sources/")
