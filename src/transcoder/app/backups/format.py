"""What a backup holds. Every later release must read it, so a change needs a new `FORMAT`.

    transcoder-backup.json          The `Manifest`. Replacing it is what commits a backup
    snapshots/ID/snapshot.json      The `Snapshot`
    snapshots/ID/TABLE.copy.gz      A table, in the text format of COPY
    snapshots/ID/files.jsonl.gz     An `Entry` for each file, in the order of their keys
    files/KEY                       Each file, as it is in storage

The manifest has the checksum of the snapshot, which has those of the tables and of the entries.
"""

from datetime import datetime
from uuid import UUID

from msgspec import Struct

FORMAT = 1
MANIFEST = "transcoder-backup.json"
SNAPSHOT = "snapshot.json"
INDEX = "files.jsonl.gz"


def table_file(table: str) -> str:
    return f"{table}.copy.gz"


class Versioned(Struct, frozen=True):
    """The part of a manifest that every format has."""

    format: int


class Latest(Struct, frozen=True):
    id: UUID
    sha256: str


class Manifest(Versioned, frozen=True, rename="camel"):
    store_id: str
    latest: Latest | None = None  # None until the first backup has ended.


class Snapshot(Struct, frozen=True, kw_only=True, rename="camel"):
    id: UUID
    taken_at: datetime
    release: str
    schema: str  # The last migration.
    jobs: int
    tables: dict[str, list[str]]  # With their columns.
    sequences: dict[str, int]
    bytes: int = 0  # Of all the files.
    checksums: dict[str, str] = {}  # The SHA-256 of each file beside it.


class Entry(Struct, frozen=True, omit_defaults=True, rename="camel"):
    key: str
    bytes: int
    sha256: str = ""
    modified_ns: int = 0  # Of the copy. If that changes, the next backup reads it again.
    is_lost: bool = False  # Storage had lost or damaged it, and the backup has no good copy.
