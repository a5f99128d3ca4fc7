"""One download of a document for all the pages of it that a worker reads."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import anyio

from transcoder.app.context import Context

_IDLE_SECONDS = 30


@dataclass
class _Copy:
    path: Path
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    users: int = 0
    removal: asyncio.TimerHandle | None = None


class Copies:
    def __init__(self, idle_seconds: float = _IDLE_SECONDS) -> None:
        self._idle_seconds = idle_seconds
        self._copies: dict[str, _Copy] = {}

    @asynccontextmanager
    async def of_input(self, context: Context[Any]) -> AsyncIterator[Path]:
        location, key = await context.locate(context.input), context.input.key
        if location.startswith("/"):
            yield Path(location)
            return
        # Beside the tasks' directories, in the worker's own, which goes when the worker does.
        copy = self._copies.setdefault(key, _Copy(context.scratch.with_name(uuid4().hex)))
        copy.users += 1
        if copy.removal is not None:
            copy.removal.cancel()
        try:
            async with copy.lock:
                if not await anyio.Path(copy.path).exists():
                    await anyio.Path(await context.fetch(context.input)).rename(copy.path)
            yield copy.path
        finally:
            copy.users -= 1
            if not copy.users:
                loop = asyncio.get_running_loop()
                copy.removal = loop.call_later(self._idle_seconds, self._remove, key)

    def _remove(self, key: str) -> None:
        unlink = partial(self._copies.pop(key).path.unlink, missing_ok=True)
        asyncio.get_running_loop().run_in_executor(None, unlink)
