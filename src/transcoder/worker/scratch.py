"""Working directories. A process locks its own, so that a dead one's can be removed."""

import asyncio
import fcntl
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from uuid import uuid4

import anyio
from anyio.to_thread import run_sync

_SPARE_SECONDS = 0.1


class Scratch:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._own: tuple[Path, int] | None = None
        self._opening = anyio.Lock()
        self._spares: dict[Path, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def directory(self) -> AsyncIterator[Callable[[], Path]]:
        """Gives a function that returns the path. If nobody calls it, the next task may have the
        directory, which spares a run of short tasks two calls in a thread for each."""
        if self._spares:
            path, removal = self._spares.popitem()
            removal.cancel()
        else:
            async with self._opening:
                path = await run_sync(self._make)
        is_used = False

        def use() -> Path:
            nonlocal is_used
            is_used = True
            return path

        try:
            yield use
        finally:
            if is_used:
                with anyio.CancelScope(shield=True):
                    await run_sync(shutil.rmtree, path, True)
            else:
                loop = asyncio.get_running_loop()
                self._spares[path] = loop.call_later(_SPARE_SECONDS, self._remove_spare, path)

    async def free_bytes(self) -> int:
        """Raises `OSError` if the directory cannot be used."""
        async with self._opening:
            return await run_sync(lambda: shutil.disk_usage(self._open()).free)

    async def remove_abandoned(self) -> None:
        with suppress(OSError):
            await run_sync(self._remove_abandoned)

    async def aclose(self) -> None:
        while self._spares:
            self._spares.popitem()[1].cancel()
        if self._own is not None:
            path, lock = self._own
            await run_sync(shutil.rmtree, path, True)
            os.close(lock)

    def _remove_spare(self, path: Path) -> None:
        del self._spares[path]
        asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, path, True)

    def _make(self) -> Path:
        path = self._open() / uuid4().hex
        path.mkdir()
        return path

    def _open(self) -> Path:
        # A loop, since another process may take it for abandoned just before we lock it.
        while self._own is None or not self._own[0].is_dir():
            if self._own is not None:
                os.close(self._own[1])
                self._own = None
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = Path(tempfile.mkdtemp(prefix="worker-", dir=self._root))
            with suppress(FileNotFoundError):
                self._own = path, os.open(path, os.O_RDONLY)
                fcntl.flock(self._own[1], fcntl.LOCK_EX)
        return self._own[0]

    def _remove_abandoned(self) -> None:
        for path in self._root.glob("worker-*"):
            with suppress(BlockingIOError, FileNotFoundError):
                lock = os.open(path, os.O_RDONLY)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path, ignore_errors=True)
                finally:
                    os.close(lock)
