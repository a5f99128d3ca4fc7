"""Storage in a directory."""

import errno
import os
import shutil
from collections.abc import AsyncGenerator, AsyncIterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import anyio
from anyio.to_thread import run_sync

from transcoder.domain.errors import FileMissing, StorageFull, StorageUnavailable
from transcoder.domain.keys import is_key
from transcoder.domain.work import StoredFile

_BATCH = 1 << 20


class LocalStorage:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    async def write(self, key: str, chunks: AsyncIterable[bytes]) -> int:
        target = self._path(key)
        draft = _draft_of(target)
        with self._errors():
            file = await run_sync(self._create, draft)
        try:
            batch, size = bytearray(), 0
            async for chunk in chunks:
                batch += chunk
                size += len(chunk)
                if len(batch) >= _BATCH:
                    with self._errors():
                        await run_sync(file.write, batch)
                    batch.clear()
            with self._errors():
                await run_sync(_finish, file, batch, draft, target)
            return size
        except BaseException:
            with anyio.CancelScope(shield=True):
                await run_sync(_abandon, file, draft)
            raise

    async def put(self, key: str, path: Path) -> int:
        size = (await anyio.Path(path).stat()).st_size
        with self._errors():
            await run_sync(self._put, path, self._path(key))
        return size

    async def read(self, key: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes]:
        with self._errors(reading=key):
            descriptor = await run_sync(os.open, self._path(key), os.O_RDONLY)
        try:
            while end is None or start < end:
                wanted = _BATCH if end is None else min(_BATCH, end - start)
                with self._errors(reading=key):
                    chunk = await run_sync(os.pread, descriptor, wanted, start)
                if not chunk:
                    return
                start += len(chunk)
                yield chunk
        finally:
            os.close(descriptor)

    async def size(self, key: str) -> int:
        with self._errors(reading=key):
            return (await anyio.Path(self._path(key)).stat()).st_size

    async def locate(self, key: str) -> str:
        await self.size(key)
        return str(self._path(key))

    async def list(self, prefix: str) -> AsyncGenerator[StoredFile]:
        folders = [self._folder(prefix) if prefix else self._root]
        while folders:
            with self._errors():
                files, below = await run_sync(self._scan, folders.pop())
            folders += below
            for file in files:
                yield file

    async def delete(self, keys: Sequence[str]) -> None:
        paths = [self._path(key) for key in keys]
        with self._errors():
            await run_sync(self._delete, paths)

    async def delete_prefix(self, prefix: str) -> None:
        with self._errors():
            await run_sync(self._delete_tree, self._folder(prefix))

    async def free_bytes(self) -> int | None:
        with self._errors():
            return (await run_sync(shutil.disk_usage, self._root)).free

    async def aclose(self) -> None:
        pass

    def _path(self, key: str) -> Path:
        if not is_key(key):
            raise ValueError(f"Not a storage key: {key!r}")
        return self._root / key

    def _folder(self, prefix: str) -> Path:
        return self._path(prefix.removesuffix("/"))

    @contextmanager
    def _errors(self, reading: str | None = None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StorageFull("The storage directory's disk is full.") from error
            absent = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
            # An unmounted store must not pass for one that has lost a file.
            if reading and absent and self._root.is_dir():
                raise FileMissing(reading) from error
            raise StorageUnavailable(f"The storage directory failed: {error.strerror}.") from error

    def _make_folders(self, folder: Path) -> None:
        """Never makes the root: files written where a mount has gone would be lost."""
        if folder != self._root and not folder.is_dir():
            self._make_folders(folder.parent)
            folder.mkdir(exist_ok=True)
            _sync(folder.parent)

    def _create(self, draft: Path) -> BinaryIO:
        self._make_folders(draft.parent)
        return draft.open("xb")

    def _put(self, path: Path, target: Path) -> None:
        self._make_folders(target.parent)
        draft = _draft_of(target)
        try:
            try:
                draft.hardlink_to(path)
            except OSError:  # Another file system, or one without links.
                shutil.copyfile(path, draft)
            _commit(draft, target)
        finally:
            draft.unlink(missing_ok=True)

    def _scan(self, folder: Path) -> tuple[Sequence[StoredFile], Sequence[Path]]:
        self._root.stat()
        files, folders = [], []
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in sorted(folder.iterdir()):
                key = path.relative_to(self._root).as_posix()
                if not is_key(key):
                    continue
                if path.is_dir():
                    folders.append(path)
                else:
                    with suppress(FileNotFoundError):
                        files.append(StoredFile(key, path.stat().st_size))
        return files, folders

    def _delete(self, paths: Sequence[Path]) -> None:
        self._root.stat()
        for path in paths:
            path.unlink(missing_ok=True)

    def _delete_tree(self, folder: Path) -> None:
        self._root.stat()
        while folder.exists():
            with suppress(FileNotFoundError):  # Another process is removing it too.
                shutil.rmtree(folder)


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{uuid4().hex}.part")


def _finish(file: BinaryIO, rest: bytearray, draft: Path, target: Path) -> None:
    with file:
        file.write(rest)
    _commit(draft, target)


def _abandon(file: BinaryIO, draft: Path) -> None:
    with suppress(OSError):
        file.close()
    with suppress(OSError):
        draft.unlink()


def _commit(draft: Path, target: Path) -> None:
    _sync(draft)
    draft.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
