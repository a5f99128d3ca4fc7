"""A backup's directory: its lock, its snapshots and its copies of files.

Nothing that the manifest's snapshot needs is changed or removed until the manifest names a new one.
Methods that are not `async` block, and are called in a thread.
"""

import fcntl
import gzip
import hashlib
import os
import shutil
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Self
from uuid import UUID

import msgspec
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.app.backups.format import (
    FORMAT,
    INDEX,
    MANIFEST,
    SNAPSHOT,
    Entry,
    Latest,
    Manifest,
    Snapshot,
    Versioned,
)
from transcoder.concurrency.durability import flush
from transcoder.domain.errors import SetupError, StorageFull, StorageUnavailable, is_disk_full
from transcoder.domain.storage_keys import OWNED_PREFIXES, folder_of
from transcoder.postgres.dump import Sink
from transcoder.storage.base import CHUNK
from transcoder.storage.local import LocalStorage

_LOCK = "transcoder-backup.lock"
_DRAFT = f"{MANIFEST}.part"
# A directory with only these is empty: ours, and what a new file system or a Mac puts there.
_IGNORED = {_LOCK, _DRAFT, "lost+found", ".DS_Store"}
_FOLDERS_A_PASS = 50_000


class DamagedSnapshot(SetupError):
    pass


class BackupDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = LocalStorage(path / "files")
        self._snapshots = path / "snapshots"
        self.manifest = Manifest(FORMAT, "")

    @classmethod
    @asynccontextmanager
    async def for_writing(cls, path: Path, store_id: str) -> AsyncIterator[Self]:
        self = cls(path)
        umask = os.umask(0o077)  # It holds secrets, and every user's files.
        with ExitStack() as stack:
            stack.callback(os.umask, umask)
            with self.errors():
                await run_sync(self._claim, stack, store_id)
            yield self

    @classmethod
    @asynccontextmanager
    async def for_reading(cls, path: Path) -> AsyncIterator[Self]:
        """Writes nothing, so the directory may be read-only."""
        self = cls(path)
        with ExitStack() as stack:
            with self.errors():
                with suppress(FileNotFoundError):
                    await run_sync(self._lock, stack, "rb", fcntl.LOCK_SH)
                if (manifest := await run_sync(self._read_manifest)) is None:
                    raise SetupError(
                        f"{path} holds no backup: give the directory that has `{MANIFEST}`."
                    )
            self.manifest = manifest
            yield self

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Around any use of the directory, so that its faults are not taken for the service's."""
        try:
            yield
        except (OSError, StorageUnavailable) as error:
            if isinstance(error, StorageFull) or is_disk_full(error):
                raise SetupError(
                    f"The disk of {self.path} is full: make room, and run this again."
                    " An earlier backup there is still whole."
                ) from error
            cause = getattr(error.__cause__ or error, "strerror", error)
            raise SetupError(f"{self.path} cannot be used for a backup ({cause}).") from error

    def latest(self, only: str | None = None) -> Snapshot | None:
        """With every file beside it checked, or `only` that one."""
        if (latest := self.manifest.latest) is None:
            return None
        self._require(latest.id, SNAPSHOT, latest.sha256)
        text = self.part(latest.id, SNAPSHOT).read_bytes()
        snapshot = msgspec.json.decode(text, type=Snapshot)
        for name, sha256 in snapshot.checksums.items():
            if only in (None, name):
                self._require(snapshot.id, name, sha256)
        return snapshot

    def part(self, snapshot_id: UUID, name: str) -> Path:
        return self._snapshots / str(snapshot_id) / name

    def lines(self, snapshot_id: UUID, name: str) -> Iterator[bytes]:
        with self.errors(), gzip.open(self.part(snapshot_id, name)) as file:
            yield from file

    def entries(self, snapshot_id: UUID) -> Iterator[Entry]:
        return map(msgspec.json.Decoder(Entry).decode, self.lines(snapshot_id, INDEX))

    async def chunks(self, snapshot_id: UUID, name: str) -> AsyncGenerator[bytes]:
        with self.errors(), await run_sync(gzip.GzipFile, self.part(snapshot_id, name)) as file:
            while chunk := await run_sync(file.read, CHUNK):
                yield chunk

    @asynccontextmanager
    async def writing(self, snapshot_id: UUID, name: str) -> AsyncIterator[Sink]:
        async def write(data: bytes) -> None:
            with self.errors():
                await run_sync(file.write, data)

        path = self.part(snapshot_id, name)
        with self.errors():
            await run_sync(lambda: path.parent.mkdir(exist_ok=True))
            file = await run_sync(gzip.GzipFile, path, "wb", 1)
        try:
            yield write
        finally:
            with self.errors():
                file.close()  # Not awaited, so that a cancellation cannot skip it.

    def copies(self, folder: str) -> dict[str, os.stat_result]:
        """By key, what is under a job's or a source's folder, unfinished writes too."""
        root = self.path / "files"
        paths = (Path(at, name) for at, _, names in os.walk(root / folder) for name in names)
        return {path.relative_to(root).as_posix(): path.stat() for path in paths}

    def modified_ns(self, key: str) -> int:
        return (self.path / "files" / key).stat().st_mtime_ns

    def commit(self, snapshot: Snapshot) -> None:
        """The copies of its files are on the disk already."""
        path = self.part(snapshot.id, SNAPSHOT)
        checksums = {each.name: _sha256(each) for each in sorted(path.parent.iterdir())}
        path.write_bytes(_json(replace(snapshot, checksums=checksums)))
        for each in (*path.parent.iterdir(), path.parent, self._snapshots):
            flush(each)
        self._write_manifest(replace(self.manifest, latest=Latest(snapshot.id, _sha256(path))))

    def remove_other_snapshots(self) -> None:
        # From the disk: a commit that failed may have failed after it replaced the manifest.
        latest = (self._read_manifest() or self.manifest).latest
        for each in self._snapshots.iterdir():
            if each.is_dir() and not (latest and each.name == str(latest.id)):
                shutil.rmtree(each)

    def remove_other_files(self, snapshot_id: UUID) -> int:
        """Those that the snapshot does not name. Returns their number.

        A lost file's copy stays: it is all that is left, and its fault may be slight or pass.
        """
        removed = 0

        def kept_folders() -> Iterator[str]:
            nonlocal removed
            for folder, entries in groupby(self.entries(snapshot_id), lambda e: folder_of(e.key)):
                for key in self.copies(folder).keys() - {e.key for e in entries}:
                    self._remove_copy(key)
                    removed += 1
                yield folder

        # A directory is not listed in order, so each pass decides on one range of names.
        folders, after = kept_folders(), ""
        while after != "~":
            kept = set(islice(folders, _FOLDERS_A_PASS))
            last = max(kept) if len(kept) == _FOLDERS_A_PASS else "~"
            for folder in self._folders():
                if after < folder <= last and folder not in kept:
                    removed += len(self.copies(folder))
                    shutil.rmtree(self.path / "files" / folder)
            after = last
        return removed

    def _folders(self) -> Iterator[str]:
        for prefix in OWNED_PREFIXES:
            with suppress(FileNotFoundError), os.scandir(self.path / "files" / prefix) as found:
                yield from (f"{prefix}{each.name}/" for each in found if each.is_dir())

    def _remove_copy(self, key: str) -> None:
        (self.path / "files" / key).unlink()
        with suppress(OSError):  # Up to the first that is not empty.
            for folder in Path(key).parents[:-2]:
                (self.path / "files" / folder).rmdir()

    def _claim(self, stack: ExitStack, store_id: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self._require_ours(store_id)  # Before the lock, which is a file.
        self._lock(stack, "ab", fcntl.LOCK_EX)
        if manifest := self._require_ours(store_id):
            self.manifest = manifest
        else:
            with suppress(PermissionError):  # A mount point may be another user's.
                self.path.chmod(0o700)
            self._write_manifest(Manifest(FORMAT, store_id))
            with suppress(PermissionError):
                flush(self.path.parent)
        self._snapshots.mkdir(exist_ok=True)
        (self.path / "files").mkdir(exist_ok=True)
        flush(self.path)

    def _require_ours(self, store_id: str) -> Manifest | None:
        is_empty = all(each.name in _IGNORED for each in self.path.iterdir())
        manifest = self._read_manifest()
        if manifest is None and not is_empty:
            raise SetupError(
                f"{self.path} holds other files, and no backup: give an empty or a new directory."
            )
        if manifest is not None and manifest.store_id != store_id:
            raise SetupError(
                f"{self.path} holds the backup of another installation: give another directory,"
                " or check --data-dir."
            )
        return manifest

    def _lock(self, stack: ExitStack, mode: str, kind: int) -> None:
        try:
            fcntl.flock(stack.enter_context((self.path / _LOCK).open(mode)), kind | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another backup, check or restore is using {self.path}: wait until it has ended."
            ) from None

    def _read_manifest(self) -> Manifest | None:
        try:
            text = (self.path / MANIFEST).read_bytes()
            if msgspec.json.decode(text, type=Versioned).format > FORMAT:
                raise newer_release(self.path)
            return msgspec.json.decode(text, type=Manifest)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise SetupError(f"{self.path / MANIFEST} is damaged: use another backup.") from None

    def _write_manifest(self, manifest: Manifest) -> None:
        draft = self.path / _DRAFT
        draft.write_bytes(_json(manifest))
        flush(draft)
        draft.replace(self.path / MANIFEST)
        flush(self.path)
        self.manifest = manifest

    def _require(self, snapshot_id: UUID, name: str, sha256: str) -> None:
        path = self.part(snapshot_id, name)
        if not path.exists() or _sha256(path) != sha256:
            raise DamagedSnapshot(
                f"{path} is {'damaged' if path.exists() else 'missing'}, so this backup cannot be"
                " restored: use another, or take it again."
            )


def newer_release(path: Path) -> SetupError:
    return SetupError(f"The backup in {path} was made by a newer Transcoder: upgrade this one.")


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
