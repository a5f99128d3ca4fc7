"""The `email` job type: sends one message over SMTP."""

import asyncio
import os
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from typing import Annotated
from urllib.parse import unquote, urlsplit

from msgspec import Meta, Struct

from transcoder.plugin import Context, JobFailed, job_type

_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}
_TIMEOUT_SECONDS = 30

_ADDRESS = r'^[^\s\x00-\x1f@<>(),;:"\[\]\\]+@[^\s\x00-\x1f@<>(),;:"\[\]\\]+$'


class Message(Struct):
    to: Annotated[str, Meta(pattern=_ADDRESS, max_length=254, description="One address.")]
    subject: Annotated[str, Meta(max_length=998, description="One line.")]
    body: Annotated[str, Meta(description="Plain text.")] = ""

    def __post_init__(self) -> None:
        """Runs at submit, where a ValueError refuses the job."""
        for name, text in (("to", self.to), ("subject", self.subject)):
            if "".join(text.splitlines()) != text:
                raise ValueError(f"`{name}` cannot have a line break")


@job_type(
    "email", Message, takes_input=False, settings=("TRANSCODER_SMTP_URL", "TRANSCODER_SMTP_FROM")
)
async def send(context: Context[Message]) -> dict[str, str]:
    """Sends a plain-text message over SMTP."""
    sender = os.environ.get("TRANSCODER_SMTP_FROM") or "transcoder@localhost"
    # A task may run twice. Both copies then have one id, by which the receiver can drop the second.
    message_id = f"<{context.job_id}@{parseaddr(sender)[1].rpartition('@')[2]}>"

    message = EmailMessage()
    message["From"] = sender
    message["To"] = context.payload.to
    message["Subject"] = context.payload.subject
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = message_id
    message.set_content(context.payload.body, cte="quoted-printable")

    await asyncio.to_thread(_deliver, message)  # smtplib blocks, and the event loop is shared.
    return {"messageId": message_id, "to": context.payload.to}


def _deliver(message: EmailMessage) -> None:
    """Only a permanent refusal of this message fails the job. Every other error is retried."""
    url = urlsplit(os.environ.get("TRANSCODER_SMTP_URL") or "smtp://localhost")
    if url.scheme not in _PORTS or not url.hostname:
        raise ValueError("TRANSCODER_SMTP_URL must be an smtp, smtp+starttls or smtps URL.")
    address = url.hostname, url.port or _PORTS[url.scheme]
    if url.scheme == "smtps":
        tls = ssl.create_default_context()
        server: smtplib.SMTP = smtplib.SMTP_SSL(*address, timeout=_TIMEOUT_SECONDS, context=tls)
    else:
        server = smtplib.SMTP(*address, timeout=_TIMEOUT_SECONDS)
    with closing(server):
        if url.scheme == "smtp+starttls":
            server.starttls(context=ssl.create_default_context())
        if url.username:
            server.login(unquote(url.username), unquote(url.password or ""))
        try:
            server.send_message(message)
        except smtplib.SMTPRecipientsRefused as error:
            _fail_if_permanent("recipient_refused", *next(iter(error.recipients.values())))
            raise
        except smtplib.SMTPDataError as error:
            _fail_if_permanent("message_refused", error.smtp_code, error.smtp_error)
            raise
        with suppress(OSError):  # It is sent: a failed goodbye must not send it again.
            server.quit()


def _fail_if_permanent(code: str, status: int, reply: bytes | str) -> None:
    if status >= 500:
        text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
        raise JobFailed(code, f"The mail server answered {status} {text}")
