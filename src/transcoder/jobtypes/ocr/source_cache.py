"""Caches a remote document on disk, so that a worker downloads it once for all its pages."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import anyio

from transcoder.plugin import Context

_IDLE_SECONDS = 30


@dataclass
class _Entry:
    path: Path
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    references: int = 0
    removal: asyncio.TimerHandle | None = None


class SourceCache:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    @asynccontextmanager
    async def local_path(self, context: Context[Any]) -> AsyncIterator[Path]:
        location, key = await context.locate(context.input_file), context.input_file.key
        if location.startswith("/"):
            yield Path(location)
            return
        # Kept in the worker's scratch directory, which outlives the task but not the worker.
        entry = self._entries.setdefault(key, _Entry(context.scratch.with_name(uuid4().hex)))
        entry.references += 1
        if entry.removal is not None:
            entry.removal.cancel()
        try:
            async with entry.lock:
                if not await anyio.Path(entry.path).exists():
                    await anyio.Path(await context.fetch(context.input_file)).rename(entry.path)
            yield entry.path
        finally:
            entry.references -= 1
            if not entry.references:
                loop = asyncio.get_running_loop()
                entry.removal = loop.call_later(_IDLE_SECONDS, self._remove, key)

    def _remove(self, key: str) -> None:
        unlink = partial(self._entries.pop(key).path.unlink, missing_ok=True)
        asyncio.get_running_loop().run_in_executor(None, unlink)
