"""What earlier runs did, in an SQLite file under DIR.

Each step is recorded before it is taken, or else can be taken twice at no cost. So a run may be
killed at any point. The file's lock also keeps a second run out of DIR. Every method blocks.
"""

import os
import shutil
import sqlite3
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import click
import msgspec

from transcoder.cli.folders.stamps import FileChanged, Stamp, sha256
from transcoder.cli.printing import printable

STATE_FOLDER = ".transcoder"

# Paths are blobs, since a name need not be UTF-8. Those in `written` are relative to DIR.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS digests (path BLOB PRIMARY KEY, stamp TEXT, sha256 TEXT);
CREATE TABLE IF NOT EXISTS uploads (path BLOB PRIMARY KEY, sha256 TEXT, id TEXT);
CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, source BLOB, record BLOB);
CREATE INDEX IF NOT EXISTS records_of_source ON records (source);
CREATE TABLE IF NOT EXISTS written (
    path BLOB, sha256 TEXT, size INTEGER, modified INTEGER, key TEXT, PRIMARY KEY (path, sha256)
);
CREATE INDEX IF NOT EXISTS written_for_key ON written (key);
COMMIT;
"""

Subtitles = dict[str, str]  # A digest of each subtitle file and its label, by its output's name.


class Request(msgspec.Struct):
    """A submit or an addition that may have reached the service."""

    idempotency_key: str
    arguments: dict[str, Any]
    subtitles: Subtitles


class Saved(msgspec.Struct):
    paths: list[bytes]  # Its files, or its one folder.
    subtitles: Subtitles


class Record(msgspec.Struct):
    """One file, converted with one set of options."""

    key: str
    source: bytes
    request: Request | None = None
    job_id: UUID | None = None
    subtitles: Subtitles = {}  # Those that the job has.
    refused: dict[str, str] = {}  # Why the service cannot use a subtitle file, by its digest.
    name: bytes | None = None  # Of its result, without an extension.
    saved: Saved | None = None


class Written(NamedTuple):
    path: bytes
    sha256: str
    size: int
    modified: int
    key: str


class State:
    def __init__(self, out: Path, connection: sqlite3.Connection) -> None:
        self.out = out
        self.staging = out / STATE_FOLDER / "staging"
        self._connection = connection
        self._lock = threading.RLock()

    def known_digest(self, path: Path, stamp: Stamp) -> str | None:
        query = "SELECT sha256 FROM digests WHERE path = ? AND stamp = ?"
        return next((row[0] for row in self._run(query, bytes(path), str([*stamp]))), None)

    def digest(self, path: Path, stamp: Stamp, check_cancelled: Callable[[], None]) -> str:
        if (digest := self.known_digest(path, stamp)) is None:
            digest = sha256(path, check_cancelled)
            if Stamp.of(path) != stamp:
                raise FileChanged(path)
            self._run("REPLACE INTO digests VALUES (?, ?, ?)", bytes(path), str([*stamp]), digest)
        return digest

    def upload(self, path: Path) -> tuple[str, str] | None:
        """The digest of what was last sent from this path, and the upload's id."""
        rows = self._run("SELECT sha256, id FROM uploads WHERE path = ?", bytes(path))
        return rows[0] if rows else None

    def add_upload(self, path: Path, digest: str, upload_id: str) -> None:
        self._run("REPLACE INTO uploads VALUES (?, ?, ?)", bytes(path), digest, upload_id)

    def forget_upload(self, path: Path) -> None:
        self._run("DELETE FROM uploads WHERE path = ?", bytes(path))

    def record(self, key: str) -> Record | None:
        return next(iter(self._records("key", key)), None)

    def records_of(self, source: bytes) -> list[Record]:
        return self._records("source", source)

    def save(self, record: Record) -> None:
        encoded = msgspec.msgpack.encode(record)
        self._run("REPLACE INTO records VALUES (?, ?, ?)", record.key, record.source, encoded)

    def written_for(self, key: str) -> list[Written]:
        return [Written(*row) for row in self._run("SELECT * FROM written WHERE key = ?", key)]

    def is_result(self, path: Path) -> bool:
        if not path.is_relative_to(self.out):
            return False
        rows = self._run("SELECT * FROM written WHERE path = ?", self.relative(path))
        return any(self.is_as_written(Written(*row)) for row in rows)

    def is_as_written(self, file: Written) -> bool:
        path = self.absolute(file.path)
        try:
            status = path.lstat()
        except FileNotFoundError:
            return False
        if not stat.S_ISREG(status.st_mode) or status.st_size != file.size:
            return False
        if status.st_mtime_ns != file.modified:
            if sha256(path) != file.sha256:
                return False
            query = "UPDATE written SET modified = ? WHERE path = ? AND sha256 = ?"
            self._run(query, status.st_mtime_ns, file.path, file.sha256)  # DIR was copied.
        return True

    def add_written(self, file: Written) -> None:
        self._run("REPLACE INTO written VALUES (?, ?, ?, ?, ?)", *file)

    def forget_written(self, file: Written) -> None:
        self._run("DELETE FROM written WHERE path = ? AND sha256 = ?", file.path, file.sha256)

    def relative(self, path: Path) -> bytes:
        return bytes(path.relative_to(self.out))

    def absolute(self, path: bytes) -> Path:
        return self.out / os.fsdecode(path)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._connection:
            self._run("BEGIN")
            yield

    def _records(self, column: str, value: str | bytes) -> list[Record]:
        rows = self._run(f"SELECT record FROM records WHERE {column} = ? ORDER BY rowid", value)
        return [msgspec.msgpack.decode(row[0], type=Record) for row in rows]

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(query, values).fetchall()


@contextmanager
def opened_state(out: Path) -> Iterator[State]:
    folder = out / STATE_FOLDER
    out.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)  # A request may hold a URL with a password.
    path = folder / "state.sqlite"
    try:
        with closing(
            sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
        ) as connection:
            connection.executescript(_SCHEMA)
            state = State(out, connection)
            shutil.rmtree(state.staging, ignore_errors=True)  # What a killed run left.
            yield state
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            problem = f"Another `transcoder submit` is writing to {out}."
        else:
            problem = f"{path}, the record of what is done, cannot be used: {error}."
        raise click.ClickException(printable(problem)) from None
