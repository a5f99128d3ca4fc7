"""A database and a store belong together. A marker file in the store says whose it is."""

from collections.abc import AsyncIterator
from uuid import uuid4

from transcoder.app.ports import Database, Storage
from transcoder.domain.errors import FileMissing, SetupError
from transcoder.domain.keys import STORE_ID_KEY, probe_prefix

_FACT = "store_id"


async def adopt_store(db: Database, storage: Storage) -> str:
    """For `serve`. The wrong pair would lose files, or sweep another database's away."""
    async with db.unit_of_work() as work:
        ours = await work.facts.establish(_FACT, str(uuid4()))
        has_files = await work.sources.any_stored()
    found = await _marker(storage)
    if found is None and has_files:
        raise SetupError(
            "The storage does not hold this database's files: point TRANSCODER_STORAGE_URL at the"
            f" one that does, or go on without them by writing {ours} to its file `{STORE_ID_KEY}`."
        )
    if found not in (None, ours):
        raise SetupError(
            "The storage belongs to another database: use that database or another storage, or"
            f" give up the files in it by removing its file `{STORE_ID_KEY}`."
        )
    if found is None:
        await storage.write(STORE_ID_KEY, _once(ours.encode()))
    return ours


async def is_our_store(db: Database, storage: Storage) -> bool:
    async with db.autocommit() as work:
        ours = await work.facts.get(_FACT)
    return ours is not None and await has_marker(storage, ours)


async def has_marker(storage: Storage, store_id: str) -> bool:
    return await _marker(storage) == store_id


async def try_writing(storage: Storage) -> None:
    prefix = probe_prefix(uuid4())
    try:
        await storage.write(prefix + "probe", _once(bytes(1 << 20)))
    finally:
        await storage.delete_prefix(prefix)


async def _marker(storage: Storage) -> str | None:
    try:
        content = b"".join([chunk async for chunk in storage.read(STORE_ID_KEY)])
    except FileMissing:
        return None
    return content.decode(errors="replace").strip()


async def _once(chunk: bytes) -> AsyncIterator[bytes]:
    yield chunk
