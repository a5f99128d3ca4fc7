"""Streams jobs and attempts as JSON. Readers of a large job share its content, and a list is read
in small batches, so memory does not grow with its length."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterator

import msgspec
from msgspec import Raw

from transcoder.api.http.envelope import ok
from transcoder.api.lookups import Lookups
from transcoder.app.jobs.views import JobView
from transcoder.concurrency.backoff import retry_outages
from transcoder.documents import JobDocument, Page, attempt_document
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import JobContent
from transcoder.domain.tasks import Attempt

_CHUNK = 64 << 10
_NUL = b"\0"  # Never in JSON, so it marks where a value is to be inserted.


async def job_chunks(
    lookups: Lookups, view: JobView, prefix: bytes = b"", suffix: bytes = b""
) -> AsyncGenerator[bytes]:
    """Nothing if the job has been deleted since it was read."""
    if view.has_content:
        yield prefix + msgspec.json.encode(view.document) + suffix
        return
    try:
        content = await retry_outages(lookups.content, view.job)  # Too late for a 503.
    except Refused:
        return
    for chunk in _large_job(view.document, content, prefix, suffix):
        yield chunk


async def page_chunks(lookups: Lookups, page: Page[JobView]) -> AsyncGenerator[bytes]:
    envelope = ok(msgspec.structs.replace(page, items=[Raw(_NUL)]))
    head, tail = msgspec.json.encode(envelope).split(_NUL)
    yield head
    separator = b""
    for view in page.items:
        async for chunk in job_chunks(lookups, view, separator):
            separator = b","
            yield chunk
    yield tail


async def attempt_chunks(attempts: AsyncIterable[Attempt]) -> AsyncGenerator[bytes]:
    head, tail = msgspec.json.encode(ok([Raw(_NUL)])).split(_NUL)
    yield head
    separator = b""
    async for attempt in attempts:
        yield separator + msgspec.json.encode(attempt_document(attempt))
        separator = b","
    yield tail


def _large_job(
    document: JobDocument, content: JobContent, prefix: bytes, suffix: bytes
) -> Iterator[bytes]:
    marked = msgspec.structs.replace(
        document, **dict.fromkeys(content.__struct_fields__, Raw(_NUL))
    )
    *leads, tail = (prefix + msgspec.json.encode(marked) + suffix).split(_NUL)
    for lead, value in zip(leads, msgspec.structs.astuple(content), strict=True):
        yield lead
        text = memoryview(value)
        for start in range(0, len(text), _CHUNK):
            yield bytes(text[start : start + _CHUNK])
    yield tail
