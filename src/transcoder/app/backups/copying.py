"""Brings a backup's copies of files up to a snapshot. A stored file never changes, so one that was
copied before is not read again.

It works through the jobs' and sources' folders in order, so memory holds a few of them at a time.
"""

import os
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import anyio
import msgspec
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.app.backups.directory import BackupDirectory
from transcoder.app.backups.format import INDEX, Entry, Snapshot
from transcoder.app.backups.report import Fault, Meter, Problem, Progress, Report
from transcoder.app.backups.streams import Checker, Mismatch, in_batches, side_by_side
from transcoder.domain.errors import FileMissing, StorageUnavailable
from transcoder.domain.storage_keys import attempt_of, folder_of, owner_of
from transcoder.postgres import dump
from transcoder.postgres.database import Database
from transcoder.storage.base import Storage
from transcoder.storage.verified import VerifiedStorage

NEEDED = "needed.tsv.gz"  # What the database names. It is removed once the index is written.

_FILES_A_BATCH = 1000
_READ_PAUSES_SECONDS = (0.2, 1, 0)


class _Unreadable(Exception):
    """A fault of the service's storage, as opposed to one of the backup's directory."""


@dataclass(frozen=True)
class _Folder:
    prefix: str
    needed: list[Entry]
    previous: dict[str, Entry]


@dataclass(frozen=True)
class _File:
    entry: Entry  # With the checksum, if the database or the previous backup knows it.
    stored_bytes: int | None
    copy: os.stat_result | None


class FileCopier:
    def __init__(
        self,
        db: Database,
        storage: Storage,
        directory: BackupDirectory,
        report: Report,
        *,
        distrusts_copies: bool,
    ) -> None:
        self._db = db
        self._unverified = storage  # For listings. What one lacks is looked for again.
        self._storage = VerifiedStorage(storage, db)
        self._directory = directory
        self._report = report
        self._distrusts_copies = distrusts_copies
        self.is_outdated = False  # A file went after the snapshot, as when the hold ran out.

    async def copy(self, snapshot: Snapshot, previous: Snapshot | None, progress: Progress) -> None:
        """Writes the snapshot's index too."""
        directory, encoder = self._directory, msgspec.json.Encoder()
        total = await run_sync(lambda: sum(entry.bytes for entry in self._needed(snapshot)))
        back_up = partial(self._back_up, Meter(progress, total))
        earlier = directory.entries(previous.id) if previous else iter(())
        batches = _batches(self._needed(snapshot), earlier)
        async with directory.writing(snapshot.id, INDEX) as write:
            async for (folders,) in in_batches(batches, 1):
                files = [f for each in await side_by_side(self._files, folders) for f in each]
                await write(encoder.encode_lines(await side_by_side(back_up, files)))
        with directory.errors():
            await anyio.Path(directory.part(snapshot.id, NEEDED)).unlink()

    def _needed(self, snapshot: Snapshot) -> Iterator[Entry]:
        for line in self._directory.lines(snapshot.id, NEEDED):
            key, size, sha256 = line.decode().removesuffix("\n").split("\t")
            yield Entry(key, int(size), sha256)

    async def _files(self, folder: _Folder) -> list[_File]:
        stored = {file.key: file.bytes async for file in self._unverified.list(folder.prefix)}
        with self._directory.errors():
            copies = await run_sync(self._directory.copies, folder.prefix)
        attempts = {attempt_of(entry.key) for entry in folder.needed if entry.key.endswith("/")}
        needed = {key: Entry(key, n) for key, n in stored.items() if attempt_of(key) in attempts}
        needed |= {entry.key: entry for entry in folder.needed if not entry.key.endswith("/")}
        files = []
        for key, entry in sorted(needed.items()):
            if (old := folder.previous.get(key)) and old.bytes == entry.bytes:
                entry = Entry(key, old.bytes, entry.sha256 or old.sha256, old.modified_ns)
            files.append(_File(entry, stored.get(key), copies.get(key)))
        return files

    async def _back_up(self, meter: Meter, file: _File) -> Entry:
        entry, fault, checker = file.entry, None, Checker(file.entry, meter)
        if kept := await self._good_copy(file, checker):
            entry = kept
            if file.stored_bytes != entry.bytes:
                fault = await self._fault_in_storage(entry)
        elif isinstance(copied := await self._copy(entry, checker), Entry):
            entry = copied
        else:
            entry, fault = replace(entry, modified_ns=0, is_lost=True), copied
        if fault:
            await self._report_fault(entry, fault)
        if not entry.is_lost:
            self._report.count(entry.bytes, was_copied=not kept)
        checker.finish()
        return entry

    async def _good_copy(self, file: _File, checker: Checker) -> Entry | None:
        entry, copy = file.entry, file.copy
        if copy is None or copy.st_size != entry.bytes:
            return None
        if not self._distrusts_copies and copy.st_mtime_ns == entry.modified_ns:
            return entry
        # A copy with no checksum is an interrupted backup's, which wrote it whole or not at all.
        # Only a repair prefers the original to it.
        if self._distrusts_copies and not entry.sha256 and file.stored_bytes == entry.bytes:
            return None
        with suppress(Mismatch, FileMissing, StorageUnavailable):
            await checker.read(self._directory.files.read(entry.key))
            return replace(entry, sha256=checker.sha256, modified_ns=copy.st_mtime_ns)
        return None

    async def _copy(self, entry: Entry, checker: Checker) -> Entry | Fault:
        for pause in _READ_PAUSES_SECONDS:
            try:
                with self._directory.errors():
                    async with aclosing(checker.passing(self._read(entry.key))) as chunks:
                        await self._directory.files.write(entry.key, chunks)
                    modified_ns = await run_sync(self._directory.modified_ns, entry.key)
                return replace(entry, sha256=checker.sha256, modified_ns=modified_ns)
            except FileMissing:
                return Fault.MISSING_FROM_STORAGE
            except Mismatch:
                return Fault.DAMAGED_IN_STORAGE
            except _Unreadable:
                await anyio.sleep(pause)
        # This raises if all of storage is away. If not, one bad sector must not end every backup.
        return await self._fault_in_storage(entry) or Fault.UNREADABLE_IN_STORAGE

    async def _read(self, key: str) -> AsyncGenerator[bytes]:
        try:
            async with aclosing(self._storage.read(key)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except StorageUnavailable as error:
            raise _Unreadable from error

    async def _fault_in_storage(self, entry: Entry) -> Fault | None:
        try:
            is_whole = await self._storage.size(entry.key) == entry.bytes
        except FileMissing:
            return Fault.MISSING_FROM_STORAGE
        return None if is_whole else Fault.DAMAGED_IN_STORAGE

    async def _report_fault(self, entry: Entry, fault: Fault) -> None:
        """A row is changed before its file is removed. So one that is still named has been lost."""
        async with self._db.autocommit():
            job_ids = await dump.users_of(entry.key, owner_of(entry.key))
        if job_ids is None and fault is Fault.MISSING_FROM_STORAGE:
            self.is_outdated |= entry.is_lost
        else:
            self._report.add(Problem(entry.key, fault, not entry.is_lost, job_ids or ()))


def _batches(needed: Iterator[Entry], previous: Iterator[Entry]) -> Iterator[list[_Folder]]:
    """Joins the two, which are both in the order of their keys."""
    old, batch, size = next(previous, None), [], 0
    for prefix, entries in groupby(needed, lambda entry: folder_of(entry.key)):
        folder = _Folder(prefix, list(entries), {})
        while old and folder_of(old.key) <= prefix:
            if old.key.startswith(prefix):
                folder.previous[old.key] = old
            old = next(previous, None)
        batch.append(folder)
        size += len(folder.needed)
        if size >= _FILES_A_BATCH:
            yield batch
            batch, size = [], 0
    yield batch
