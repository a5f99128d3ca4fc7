"""The queue's own first task: making one stored file of a URL, or of an upload's pieces."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from transcoder.app.patience import patiently
from transcoder.app.receiving import store
from transcoder.app.services import Services
from transcoder.domain.errors import JobFailed
from transcoder.domain.keys import fetch_prefix
from transcoder.domain.sources import Received, Source
from transcoder.domain.tasks import Claim
from transcoder.domain.work import StoredFile


async def fetch_source(services: Services, claim: Claim) -> Received:
    source = claim.source
    assert source is not None
    if source.file is not None and source.sha256 is not None:  # Another job has fetched it.
        return Received(source.file, source.sha256)
    chunks = services.download(source.url) if source.url else _joined(services, source)
    key = fetch_prefix(source.id, claim.attempt_id) + "original"
    async with aclosing(chunks):
        received = await store(services.storage, key, chunks)
    if not received.file.bytes:
        raise JobFailed("empty_file", "The file at the input's URL is empty.")
    return received


async def _joined(services: Services, source: Source) -> AsyncGenerator[bytes]:
    async def pieces() -> list[StoredFile]:
        async with services.db.autocommit() as work:
            return await work.uploads.pieces(source.id)

    for piece in await patiently(pieces):
        async with aclosing(services.storage.read(piece.key)) as chunks:
            async for chunk in chunks:
                yield chunk
