"""The queue's own first task: making one stored file of a URL, or of an upload's pieces."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from transcoder.app.accounts.limits import STORAGE_LIMIT, account_of, reserving
from transcoder.app.services import Services
from transcoder.app.uploads.disk_space import checking_disk_space
from transcoder.app.uploads.receive import store
from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.errors import AttemptFailed, FileMissing, JobFailed, Refused
from transcoder.domain.sources import Received, Source
from transcoder.domain.storage_keys import fetch_prefix, pieces_prefix
from transcoder.domain.tasks import Claim, fetch_params
from transcoder.domain.work import StoredFile


async def fetch_input(services: Services, claim: Claim) -> Received:
    """`fetch_source`, with a failure that says which of the payload's inputs it is about."""
    try:
        return await fetch_source(services, claim)
    except (JobFailed, AttemptFailed) as fault:
        if further := fetch_params(claim.task.params):
            raise type(fault)(fault.code, f"`{further.place}`: {fault.reason}") from fault
        raise


async def fetch_source(services: Services, claim: Claim) -> Received:
    source = claim.source
    assert source is not None
    if received := _fetched_by_another_job(source):
        return received
    chunks = services.download(source.url) if source.url else _joined(services, source)
    key = fetch_prefix(source.id, claim.attempt_id) + "original"
    # An upload's length was reserved when it began.
    limited = await account_of(services.db, claim.job.owner_id if source.url else None)
    kept = reserving(services.db, limited, source.id, checking_disk_space(services, chunks))
    try:
        async with aclosing(chunks), aclosing(kept):
            received = await store(services.storage, key, kept)
    except Refused as refusal:  # Disk space may be freed before the retries run out.
        fault = JobFailed if refusal.code == STORAGE_LIMIT else AttemptFailed
        raise fault(refusal.code, refusal.reason) from None
    except FileMissing:  # The pieces go as soon as any job has joined them.
        if received := _fetched_by_another_job(await retry_outages(_reread, services, source)):
            return received
        raise
    if not received.file.bytes:
        raise JobFailed("empty_file", "The file at the input's URL is empty.")
    return received


def _fetched_by_another_job(source: Source) -> Received | None:
    return Received(source.file, source.sha256) if source.file and source.sha256 else None


async def _reread(services: Services, source: Source) -> Source:
    async with services.db.autocommit() as work:
        return await work.sources.get(source.id) or source


async def _joined(services: Services, source: Source) -> AsyncGenerator[bytes]:
    async def pieces() -> list[StoredFile]:
        async with services.db.autocommit() as work:
            return await work.uploads.pieces(source.id)

    if not (found := await retry_outages(pieces)):
        raise FileMissing(pieces_prefix(source.id))
    for piece in found:
        async with aclosing(services.storage.read(piece.key)) as chunks:
            async for chunk in chunks:
                yield chunk
