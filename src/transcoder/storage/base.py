"""The interface of a storage back end, and the helpers that the back ends share."""

from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from pathlib import Path
from typing import Protocol

import anyio

from transcoder.domain.storage_keys import is_key
from transcoder.domain.work import StoredFile

CHUNK = 1 << 20
READ_CHUNK = 128 << 10  # Each slow download holds one.


class Storage(Protocol):
    """Immutable files by key. A write is durable when it returns, and is seen whole or not at all.

    Methods raise `StorageUnavailable` (or `StorageFull`), `FileMissing`, and `ValueError` for
    text that is not a key. An error of the caller's `chunks` passes through unchanged.
    """

    async def write(self, key: str, chunks: AsyncIterable[bytes]) -> int: ...

    async def put(self, key: str, path: Path) -> int:
        """Store a local file, which stays where it is, and return its size."""

    def read(self, key: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes]:
        """The bytes from `start` up to, and not including, `end`."""

    async def size(self, key: str) -> int: ...

    async def local_path(self, key: str) -> Path | None:
        """Where another program can open the file, if the store is a directory."""

    async def signed_url(self, key: str, seconds: int) -> str | None:
        """A URL from which anyone can read the file for a few minutes at most, if the store can."""

    def list(self, prefix: str, after: str = "") -> AsyncGenerator[StoredFile]:
        """In key order, the files under a prefix that ends in a slash, or under "" for all."""

    async def delete(self, keys: Sequence[str]) -> None:
        """Missing keys are ignored."""

    async def delete_prefix(self, prefix: str) -> None:
        """Remove all under a prefix that ends in a slash, unfinished writes too."""

    async def delete_temp_files(self, prefix: str) -> None:
        """Remove the unfinished writes under a prefix that have had no byte for a day."""

    async def free_bytes(self) -> int | None:
        """None where the store has no limit that we can see."""

    async def aclose(self) -> None: ...


def checked_key(key: str) -> str:
    """Every back end calls this before a name reaches a path or a URL."""
    if not is_key(key):
        raise ValueError(f"Not a storage key: {key!r}")
    return key


def checked_prefix(prefix: str) -> str:
    if not (prefix.endswith("/") and is_key(prefix[:-1])):
        raise ValueError(f"Not a storage prefix: {prefix!r}")
    return prefix


async def one_chunk(content: bytes) -> AsyncGenerator[bytes]:
    yield content


async def file_chunks(path: Path) -> AsyncGenerator[bytes]:
    file = await anyio.open_file(path, "rb")
    try:
        while chunk := await file.read(CHUNK):
            yield chunk
    finally:
        file.wrapped.close()  # Not awaited, so that a cancellation cannot skip it.
