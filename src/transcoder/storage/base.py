"""What every storage back end offers."""

from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from pathlib import Path
from typing import Protocol

from transcoder.domain.work import StoredFile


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

    async def locate(self, key: str) -> str:
        """An absolute path or a signed URL, from which another program can read by range."""

    def list(self, prefix: str, after: str = "") -> AsyncGenerator[StoredFile]:
        """In key order, the files under a prefix that ends in a slash, or under "" for all."""

    async def delete(self, keys: Sequence[str]) -> None:
        """Keys that are not there are passed over."""

    async def delete_prefix(self, prefix: str) -> None:
        """Remove all under a prefix that ends in a slash, unfinished writes too."""

    async def delete_temp_files(self, prefix: str) -> None:
        """Remove the unfinished writes under a prefix that have had no byte for a day."""

    async def free_bytes(self) -> int | None:
        """None where the store has no limit that we can see."""

    async def aclose(self) -> None: ...
