"""An input file, which several jobs may share."""

from datetime import datetime
from enum import StrEnum
from uuid import UUID

from msgspec import Struct

from transcoder.domain.work import StoredFile


class SourceState(StrEnum):
    RECEIVING = "receiving"
    PENDING = "pending"  # A URL, or the pieces of an upload: a task makes one file of it.
    READY = "ready"
    REMOVING = "removing"
    REMOVED = "removed"


class Source(Struct, frozen=True, kw_only=True):
    id: UUID
    state: SourceState
    filename: str | None
    key: str | None
    bytes: int | None
    sha256: str | None
    url: str | None
    predates_restore: (
        bool  # After a database restore, its prefix may hold files newer than the row.
    )

    @property
    def file(self) -> StoredFile | None:
        if self.state is not SourceState.READY or self.key is None or self.bytes is None:
            return None
        return StoredFile(self.key, self.bytes)

    @property
    def is_gone(self) -> bool:
        return self.state in (SourceState.REMOVING, SourceState.REMOVED)


class Received(Struct, frozen=True):
    """Bytes that are safely stored."""

    file: StoredFile
    sha256: str


class ResumableUpload(Struct, frozen=True, kw_only=True):
    """A source that arrives by tus. `received` counts only what is safely stored."""

    id: UUID
    owner_id: UUID | None
    length: int
    received: int
    metadata: str | None
    expires_at: datetime | None

    @property
    def is_complete(self) -> bool:
        return self.received == self.length


class UnusedUpload(Struct, frozen=True, kw_only=True, rename="camel"):
    """A tus upload that no job uses, whether or not all of it has arrived."""

    id: UUID
    account: str | None
    filename: str | None
    length: int
    received: int
    created_at: datetime
    expires_at: datetime
