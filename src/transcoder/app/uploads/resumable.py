"""Resumable uploads. Each piece is a separate file, recorded once it is stored.

That works the same on a disk and in S3. Of two writers at one offset only one gets its piece
recorded, so they cannot corrupt an upload.
"""

import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from uuid import UUID, uuid4

import anyio

from transcoder.app.accounts.limits import reserve_storage
from transcoder.app.uploads.receive import store
from transcoder.domain.access import OPERATOR, Caller
from transcoder.domain.errors import Refused
from transcoder.domain.sources import Received, ResumableUpload, SourceState
from transcoder.domain.storage_keys import pieces_prefix, source_prefix
from transcoder.postgres.database import Database, UnitOfWork
from transcoder.storage.base import Storage

# A crash loses the piece that was being written, so a new one starts every few seconds.
_PIECE_SECONDS = 3


@dataclass(frozen=True)
class Checksum:
    algorithm: str
    hexdigest: str


async def find_upload(work: UnitOfWork, caller: Caller, upload_id: UUID) -> ResumableUpload:
    upload = await work.uploads.get(upload_id)
    if upload is None or not caller.can_see(upload.owner_id):
        raise Refused("upload_not_found", f"Upload not found with id: {upload_id}")
    return upload


async def create_upload(
    db: Database,
    storage: Storage,
    caller: Caller,
    upload_id: UUID,
    *,
    length: int,
    metadata: str | None,
    filename: str | None,
    expires_in: float,
) -> ResumableUpload:
    """Asking again for the same upload gives it as it is now."""
    # A minted URL has a fixed id, which a restored database may not know to be used.
    has_files = bool([file async for file in storage.list(source_prefix(upload_id))])
    async with db.unit_of_work() as work:
        await work.advisory_lock(f"upload {upload_id}")
        if await work.sources.get(upload_id) is None:
            await work.sources.add(
                SourceState.RECEIVING,
                source_id=upload_id,
                owner_id=caller.id,
                filename=filename,
                expires_in=expires_in,
            )
            await reserve_storage(work, caller.account, upload_id, length)
            await work.uploads.add(upload_id, length, metadata)
            if has_files:
                await work.sources.mark_stale(upload_id)
        upload = await work.uploads.get(upload_id)
        if upload is None or (upload.length, upload.metadata) != (length, metadata):
            raise Refused("upload_url_used", "This upload URL was used for another file.")
        return upload


async def append(
    db: Database,
    storage: Storage,
    upload: ResumableUpload,
    chunks: AsyncIterator[bytes],
    *,
    checksum: Checksum | None,
    expires_in: float,
) -> ResumableUpload:
    """What arrived before a broken connection is kept, unless a checksum covers the whole body."""
    body = _Body(chunks, upload.length - upload.received)
    while await body.has_more():
        key = f"{pieces_prefix(upload.id)}{uuid4()}"
        try:
            if checksum:
                piece = await _store_checked(storage, key, body, checksum)
            else:
                piece = await store(storage, key, body.read_for(_PIECE_SECONDS))
            upload = await _record(db, upload, piece, expires_in)
        except Refused:
            await storage.delete([key])
            raise
    if body.error:
        raise body.error
    return upload


async def terminate_upload(db: Database, caller: Caller, upload_id: UUID) -> None:
    async with db.unit_of_work() as work:
        await work.sources.lock(upload_id)
        await find_upload(work, caller, upload_id)
        if not await work.sources.is_unused(upload_id):
            raise Refused("upload_in_use", "A job uses this upload. Delete the job instead.")
        await work.sources.start_removing(upload_id)


def offset_mismatch(upload: ResumableUpload) -> Refused:
    return Refused("offset_mismatch", f"The upload's offset is {upload.received}.")


def overrun() -> Refused:
    return Refused("upload_overrun", "The body runs past the upload's Upload-Length.")


async def _store_checked(storage: Storage, key: str, body: "_Body", checksum: Checksum) -> Received:
    chunks = body.read_for(float("inf"))
    if checksum.algorithm == "sha256":  # Which storing computes anyway.
        piece = await store(storage, key, chunks)
        found = piece.sha256
    else:
        digest = hashlib.new(checksum.algorithm)
        piece = await store(storage, key, chunks, digest.update)
        found = digest.hexdigest()
    if body.error or found != checksum.hexdigest:
        raise body.error or Refused("checksum_mismatch", "The body has another checksum.")
    return piece


async def _record(
    db: Database, before: ResumableUpload, piece: Received, expires_in: float
) -> ResumableUpload:
    async with db.unit_of_work() as work:
        await work.sources.lock(before.id)
        now = await find_upload(work, OPERATOR, before.id)
        if now.received != before.received:
            raise offset_mismatch(now)
        await work.uploads.append(now.id, now.received, piece.file)
        if piece.file.bytes == now.length:
            await work.sources.make_ready(now.id, piece)
        elif now.received + piece.file.bytes == now.length:
            await work.sources.mark_pending(now.id)
        await work.sources.expire_in(now.id, expires_in)
        return await find_upload(work, OPERATOR, now.id)


class _Body:
    """A request's body, read in pieces. If the request breaks off, it ends and sets `error`."""

    def __init__(self, chunks: AsyncIterator[bytes], remaining: int) -> None:
        self._chunks = chunks
        self._remaining = remaining
        self._next = b""
        self.error: Refused | None = None

    async def has_more(self) -> bool:
        if not self._next:
            try:
                self._next = await anext(self._chunks, b"")
            except Refused as error:
                self.error = error
            self._remaining -= len(self._next)
            if self._remaining < 0:
                raise overrun()
        return bool(self._next)

    async def read_for(self, seconds: float) -> AsyncIterator[bytes]:
        deadline = anyio.current_time() + seconds
        while await self.has_more():
            chunk, self._next = self._next, b""
            yield chunk
            if anyio.current_time() >= deadline:
                return
