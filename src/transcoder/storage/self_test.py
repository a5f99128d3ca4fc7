"""Tests that storage can be written to, with a file that is removed again."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

import anyio

from transcoder.domain.errors import StorageUnavailable
from transcoder.domain.storage_keys import PROBES, is_probe, probe_prefix
from transcoder.storage.base import Storage, one_chunk

_PROBE = "probe"
_MAX_PROBES = 8  # Fewer may be those of tests that are running now.
_CLEANUP_SECONDS = 2


async def try_writing(storage: Storage) -> None:
    """Where files can be written and not removed, the tests stop writing once a few are left."""
    left = [f.key async for f in storage.list(PROBES) if is_probe(f.key) and f.key.endswith(_PROBE)]
    if len(left) >= _MAX_PROBES:
        await storage.delete(left[:_MAX_PROBES])
    async with probe_key(storage) as key:
        await storage.write(key, one_chunk(bytes(1 << 20)))


@asynccontextmanager
async def probe_key(storage: Storage) -> AsyncIterator[str]:
    """Its file is removed afterwards. A removal that fails also fails the test."""
    prefix = probe_prefix(uuid4())

    async def remove() -> None:
        await storage.delete([prefix + _PROBE])  # By name, since a listing may lag.
        await storage.delete_prefix(prefix)

    try:
        try:
            yield prefix + _PROBE
        finally:
            await remove()
    except anyio.get_cancelled_exc_class():  # A task that runs the test may be stopped at any time.
        with anyio.move_on_after(_CLEANUP_SECONDS, shield=True), suppress(StorageUnavailable):
            await remove()
        raise
