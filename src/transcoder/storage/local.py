"""Storage in a directory."""

import errno
import os
import re
import shutil
import stat
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import anyio
from anyio.to_thread import run_sync

from transcoder.concurrency.durability import flush
from transcoder.domain.errors import FileMissing, StorageFull, StorageUnavailable, is_disk_full
from transcoder.domain.storage_keys import is_key
from transcoder.domain.work import StoredFile
from transcoder.storage.base import READ_CHUNK, checked_key, checked_prefix

_WRITE_BEHIND = 4 << 20
_DELETE_TRIES = 100
_FOLDERS_AT_ONCE = 100

_ABANDONED_SECONDS = 24 * 3600
_TEMP_NAME = re.compile(r"\.[0-9a-f]{32}\.part")


class LocalStorage:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    async def write(self, key: str, chunks: AsyncIterable[bytes]) -> int:
        target = self._path(key)
        temp = _temp_path(target)
        async with self._errors():
            file, folder = await run_sync(self._create, temp)
        try:
            size = 0
            async for chunk in chunks:
                async with self._errors():
                    await run_sync(_append, file, size, chunk)
                size += len(chunk)
            async with self._errors():
                await run_sync(_finish, file, temp, target)
            return size
        except BaseException:
            with anyio.CancelScope(shield=True):
                await run_sync(_abandon, file, folder, temp)
            raise
        finally:
            os.close(folder)

    async def put(self, key: str, path: Path) -> int:
        size = (await anyio.Path(path).stat()).st_size
        async with self._errors():
            await run_sync(self._put, path, self._path(key))
        return size

    async def read(self, key: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes]:
        async with self._errors(reading=key):
            descriptor = await run_sync(os.open, self._path(key), os.O_RDONLY)
        try:
            while end is None or start < end:
                wanted = READ_CHUNK if end is None else min(READ_CHUNK, end - start)
                async with self._errors(reading=key):
                    chunk = await _read(descriptor, wanted, start)
                if not chunk:
                    return
                start += len(chunk)
                yield chunk
        finally:
            os.close(descriptor)

    async def size(self, key: str) -> int:
        async with self._errors(reading=key):
            status = await anyio.Path(self._path(key)).stat()
        if stat.S_ISDIR(status.st_mode):
            raise FileMissing(key)
        return status.st_size

    async def local_path(self, key: str) -> Path | None:
        await self.size(key)
        return self._path(key)

    async def signed_url(self, key: str, seconds: int) -> str | None:
        return None

    async def list(self, prefix: str, after: str = "") -> AsyncGenerator[StoredFile]:
        ahead: deque[StoredFile | str] = deque([prefix and checked_prefix(prefix)])
        while ahead:
            entry = ahead.popleft()
            if isinstance(entry, StoredFile):
                yield entry
                continue
            async with self._errors():
                ahead.extendleft(reversed(await run_sync(self._scan, entry, after)))

    async def delete(self, keys: Sequence[str]) -> None:
        paths = [self._path(key) for key in keys]
        async with self._errors():
            await run_sync(self._delete, paths)

    async def delete_prefix(self, prefix: str) -> None:
        async with self._errors():
            await run_sync(self._delete_tree, self._root / checked_prefix(prefix))

    async def delete_temp_files(self, prefix: str) -> None:
        folders = os.walk(self._root / checked_prefix(prefix))
        while await run_sync(_delete_next_temp_files, folders):
            pass

    async def free_bytes(self) -> int | None:
        async with self._errors():
            return (await run_sync(shutil.disk_usage, self._root)).free

    async def aclose(self) -> None:
        pass

    def _path(self, key: str) -> Path:
        return self._root / checked_key(key)

    @asynccontextmanager
    async def _errors(self, reading: str | None = None) -> AsyncIterator[None]:
        try:
            yield
        except OSError as error:
            if is_disk_full(error):
                raise StorageFull("The storage directory's disk is full.") from error
            absent = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
            # An unmounted store must be reported as unavailable, not as a missing file.
            if reading and absent and await run_sync(self._root.is_dir):
                raise FileMissing(reading) from error
            raise StorageUnavailable(f"The storage directory failed: {error.strerror}.") from error

    def _make_folders(self, folder: Path) -> None:
        """Never makes the root: files written where a mount has gone would be lost."""
        if folder != self._root and not folder.is_dir():
            self._make_folders(folder.parent)
            folder.mkdir(exist_ok=True)
            flush(folder.parent)

    def _create(self, temp: Path) -> tuple[BinaryIO, int]:
        """With a descriptor of its folder, which reaches the draft even if the store is moved."""
        self._make_folders(temp.parent)
        folder = os.open(temp.parent, os.O_RDONLY)
        try:
            return temp.open("xb"), folder
        except OSError:
            os.close(folder)
            raise

    def _put(self, path: Path, target: Path) -> None:
        self._make_folders(target.parent)
        temp = _temp_path(target)
        try:
            try:
                temp.hardlink_to(path)
            except OSError:  # Another file system, or one without links.
                shutil.copyfile(path, temp)
            _commit(temp, target)
        finally:
            temp.unlink(missing_ok=True)

    def _scan(self, prefix: str, after: str) -> Sequence[StoredFile | str]:
        """One folder's files and the prefixes of its folders, in key order."""
        self._root.stat()
        found: dict[str, StoredFile | str] = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self._root / prefix) as it:
            for entry in it:
                key = prefix + entry.name
                if not is_key(key):
                    continue
                if entry.is_dir():
                    if (below := f"{key}/") > after or after.startswith(below):
                        found[below] = below
                elif key > after:
                    with suppress(FileNotFoundError):
                        found[key] = StoredFile(key, entry.stat().st_size)
        return [found[name] for name in sorted(found)]

    def _delete(self, paths: Sequence[Path]) -> None:
        self._root.stat()
        for path in paths:
            if path.is_file():
                path.unlink(missing_ok=True)

    def _delete_tree(self, folder: Path) -> None:
        self._root.stat()
        for tries_left in reversed(range(_DELETE_TRIES)):
            try:
                if folder.is_dir():
                    shutil.rmtree(folder)
                return
            except OSError as error:
                # Another process is removing it too, or still writing into it.
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY) or not tries_left:
                    raise


def _delete_next_temp_files(folders: Iterator[tuple[str, list[str], list[str]]]) -> bool:
    """Takes a few folders at a time, so that a shutdown need not wait for the whole walk."""
    batch = list(islice(folders, _FOLDERS_AT_ONCE))
    for folder, _, names in batch:
        for temp in (Path(folder, name) for name in names if _TEMP_NAME.fullmatch(name)):
            with suppress(OSError):
                if temp.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    temp.unlink()
    return bool(batch)


async def _read(descriptor: int, size: int, offset: int) -> bytes:
    """From the page cache if it can: a hop to a thread takes longer than a small chunk does."""
    if hasattr(os, "RWF_NOWAIT"):
        await anyio.lowlevel.checkpoint()
        with suppress(OSError):  # Not cached, or the file system cannot tell.
            buffer = bytearray(size)
            if os.preadv(descriptor, [buffer], offset, os.RWF_NOWAIT) == size:
                return bytes(buffer)
    return await run_sync(os.pread, descriptor, size, offset)


def _temp_path(target: Path) -> Path:
    return target.with_name(f".{uuid4().hex}.part")


def _append(file: BinaryIO, offset: int, chunk: bytes) -> None:
    """Keeps a large file from filling the page cache, and then the disk's queue all at once."""
    file.write(chunk)
    if offset % _WRITE_BEHIND + len(chunk) >= _WRITE_BEHIND and hasattr(os, "posix_fadvise"):
        with suppress(OSError):  # Linux starts to write what is dirty, and drops what is written.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _finish(file: BinaryIO, temp: Path, target: Path) -> None:
    file.close()
    _commit(temp, target)


def _abandon(file: BinaryIO, folder: int, temp: Path) -> None:
    with suppress(OSError):
        file.close()
    with suppress(OSError):
        os.unlink(temp.name, dir_fd=folder)


def _commit(temp: Path, target: Path) -> None:
    flush(temp)
    temp.replace(target)
    flush(target.parent)
