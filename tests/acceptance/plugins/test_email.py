"""The example plug-in, installed with pip, against an SMTP server on loopback."""

import email
import email.policy
import subprocess
import sys
from contextlib import contextmanager

import pytest
from aiosmtpd.controller import Controller

from tests.support.service import ROOT, Cluster, free_port

LETTER = {"to": "ada@example.com", "subject": "Grüße", "body": "Your film is ready.\n.\nEnjoy ✓"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", target]
    subprocess.run([*command, ROOT / "examples/email"], check=True, capture_output=True)
    return target


@pytest.fixture(scope="module")
def smtp_port():
    return free_port()


@pytest.fixture(scope="module")
def email_cluster(tmp_path_factory, installed, smtp_port, migrated):
    with Cluster(
        tmp_path_factory.mktemp("email"),
        PYTHONPATH=installed,
        smtp_url=f"smtp://127.0.0.1:{smtp_port}",
        smtp_from="Films <films@example.org>",
        retry_delay=0.05,
        template=migrated,
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def api(email_cluster):
    """With a worker that lacks the plug-in, and so must leave its jobs to the one that has it."""
    service = email_cluster.serve(workers=0)
    email_cluster.worker(PYTHONPATH="")
    job = service.submit(jobType="email", payload=LETTER)
    service.wait(job, lambda job: "email" in (job["waitingFor"] or ""))
    assert service.attempts(job) == []
    service.call("POST", f"/api/jobs/{job['id']}/cancel")
    email_cluster.worker()
    return service


class Mailbox:
    def __init__(self, replies):
        self.messages, self._replies = [], list(replies)

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return "550 No such user" if address.startswith("nobody@") else "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.SMTP))
        return self._replies.pop(0) if self._replies else "250 OK"


@contextmanager
def smtp_server(port, *replies):
    mailbox = Mailbox(replies)
    server = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    try:
        yield mailbox.messages
    finally:
        server.stop()


def test_a_message_is_delivered(api, smtp_port):
    with smtp_server(smtp_port) as messages:
        job = api.complete(api.submit(jobType="email", payload=LETTER))
    (message,) = messages
    assert (message["To"], message["Subject"]) == (LETTER["to"], LETTER["subject"])
    assert message.get_content().splitlines() == LETTER["body"].splitlines()
    assert job["result"]["messageId"] == message["Message-ID"] == f"<{job['id']}@example.org>"


def test_with_the_server_down_a_job_is_dead_lettered_and_completes_when_retried(api, smtp_port):
    job = api.wait(api.submit(jobType="email", payload={"to": "ada@example.com", "subject": "Hi"}))
    assert (job["status"], job["retryCount"]) == ("DEAD_LETTER", 3)
    with smtp_server(smtp_port) as messages:
        api.complete(api.call("POST", f"/api/jobs/{job['id']}/retry"))
    assert [message["Subject"] for message in messages] == ["Hi"]


def test_a_message_that_is_sent_twice_has_one_id(api, smtp_port):
    with smtp_server(smtp_port, "451 Try again") as messages:
        api.complete(api.submit(jobType="email", payload=LETTER))
    first, second = messages
    assert first["Message-ID"] == second["Message-ID"]


def test_a_recipient_that_is_refused_fails_the_job_for_good(api, smtp_port):
    with smtp_server(smtp_port):
        job = api.wait(api.submit(jobType="email", payload=LETTER | {"to": "nobody@example.com"}))
    assert (job["status"], job["failureCode"]) == ("FAILED", "recipient_refused")


@pytest.mark.parametrize(
    "field", [{"to": "ada"}, {"to": "ada@example.com\n"}, {"subject": "Hi\r\nBcc: eve@example.com"}]
)
def test_a_bad_address_or_a_second_header_is_refused_at_submit(api, field):
    assert api.post_job(jobType="email", payload=LETTER | field).json()["code"] == "invalid_payload"
