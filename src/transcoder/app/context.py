"""All that a running task may see and do."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar
from uuid import UUID, uuid4

import anyio
import msgspec

from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.errors import AttemptFailed, StorageUnavailable
from transcoder.domain.storage_keys import attempt_prefix
from transcoder.domain.work import StoredFile
from transcoder.storage.base import Storage
from transcoder.storage.marker import try_writing

P = TypeVar("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Records:
    """A job's plan, and the parts recorded so far."""

    shared: bytes = b"null"
    values: Sequence[tuple[str, bytes]] = ()  # Kind and value, in the order of the plan's steps.

    def plan(self, type: type[T]) -> T:
        return msgspec.json.decode(self.shared, type=type)

    def parts(self, kind: str, type: type[T]) -> list[T]:
        """The values of the finished steps of one kind. While their stage runs, some are absent."""
        return [msgspec.json.decode(value, type=type) for of, value in self.values if of == kind]


@dataclass(kw_only=True)
class Context(Generic[P]):
    job_id: UUID
    attempt_id: UUID
    payload: P
    storage: Storage
    scratch: Path  # An empty directory, removed when the task ends.
    source: StoredFile | None = None
    filename: str | None = None  # The uploader's text: never a path or an argument.
    records: Records = field(default_factory=Records)  # Has the parts of all earlier stages.
    raw_params: bytes = b"null"
    threads: Callable[[], int] = lambda: 1  # This task's fair share of the cores, right now.
    # Takes how much of this task is done, from 0 to 1. A task that only plans reports nothing.
    progress: Callable[[float], None] = lambda fraction: None
    # Takes a command and the end of its log, without secrets. The attempt keeps the last.
    record: Callable[[str, str], None] = lambda command, log: None
    save_failed: Callable[[], None] = lambda: None  # Called before each wait for storage.
    save_seconds: float = math.inf  # How long storage that takes other files may refuse one.

    has_saved: bool = field(default=False, init=False)

    @property
    def input(self) -> StoredFile:
        if self.source is None:
            raise TypeError("This job type takes no input.")
        return self.source

    def params(self, type: type[T]) -> T:
        return msgspec.json.decode(self.raw_params, type=type)

    async def locate(self, file: StoredFile) -> str:
        """An absolute path, or a signed URL that honours ranges. Keep the URL out of logs."""
        return await retry_outages(self.storage.locate, file.key)

    async def fetch(self, file: StoredFile) -> Path:
        """The file on this machine, to be read and not changed."""
        location = await self.locate(file)
        if location.startswith("/"):
            return Path(location)
        copy = self.scratch / uuid4().hex
        await retry_outages(self._download, file, copy)
        return copy

    async def save(self, path: Path, name: str) -> StoredFile:
        """Store a finished file under this attempt. It must not be written to afterwards."""
        key = attempt_prefix(self.job_id, self.attempt_id) + name
        self.has_saved = True
        deadline = math.inf

        async def put() -> int:
            nonlocal deadline
            try:
                return await self.storage.put(key, path)
            except StorageUnavailable as error:
                self.save_failed()
                if not await self._can_write():  # An outage, which is waited out however long.
                    deadline = math.inf
                elif anyio.current_time() < deadline:
                    deadline = min(deadline, anyio.current_time() + self.save_seconds)
                else:
                    reason = "Storage takes other files, and refuses this job's."
                    raise AttemptFailed("save_failed", reason) from error
                raise

        return StoredFile(key, await retry_outages(put))

    async def _can_write(self) -> bool:
        try:
            await try_writing(self.storage)
        except StorageUnavailable:
            return False
        return True

    async def _download(self, file: StoredFile, path: Path) -> None:
        async with await anyio.open_file(path, "wb") as copy:
            async for chunk in self.storage.read(file.key):
                await copy.write(chunk)
