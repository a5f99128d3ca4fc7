"""Working directories. A process locks its own, so that a dead one's can be removed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync


class Scratch:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._own: tuple[Path, int] | None = None
        self._opening = anyio.Lock()

    @asynccontextmanager
    async def directory(self, name: str) -> AsyncIterator[Path]:
        async with self._opening:
            path = await run_sync(self._make, name)
        try:
            yield path
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(shutil.rmtree, path, True)

    async def free_bytes(self) -> int:
        """Raises `OSError` if the directory cannot be used."""
        async with self._opening:
            return await run_sync(lambda: shutil.disk_usage(self._open()).free)

    async def remove_abandoned(self) -> None:
        with suppress(OSError):
            await run_sync(self._remove_abandoned)

    async def aclose(self) -> None:
        if self._own is not None:
            path, lock = self._own
            await run_sync(shutil.rmtree, path, True)
            os.close(lock)

    def _make(self, name: str) -> Path:
        path = self._open() / name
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
