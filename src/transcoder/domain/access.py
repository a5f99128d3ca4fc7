"""Keys, and what their holders may do."""

import hashlib
import secrets
from datetime import datetime
from enum import StrEnum
from typing import Annotated
from uuid import UUID

from msgspec import Meta, Struct, field

from transcoder.domain.accounts import Account, Name, RequestsPerMinute, WaitingJobs


class Scope(StrEnum):
    READ = "read"
    SUBMIT = "submit"
    ADMIN = "admin"
    WORKER = "worker"
    METRICS = "metrics"


class NewKey(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A key's own limits apply beside those of its account."""

    name: Annotated[Name | None, Meta(description="By default, its account's.")] = None
    scopes: Annotated[list[Scope], Meta(min_length=1)] = field(
        default_factory=lambda: [Scope.READ, Scope.SUBMIT]
    )
    requests_per_minute: RequestsPerMinute = None
    max_waiting_jobs: WaitingJobs = None


class Key(Struct, frozen=True, kw_only=True, rename="camel"):
    id: UUID
    name: str
    account: str
    account_id: UUID
    hint: str  # The secret's first characters, to tell keys apart.
    scopes: list[Scope]
    requests_per_minute: int | None
    max_waiting_jobs: int | None
    created_at: datetime
    revoked_at: datetime | None


class Caller(Struct, frozen=True):
    """With no `key`, the operator: a local caller, or the holder of TRANSCODER_API_KEY."""

    key: Key | None = None
    account: Account | None = None

    def has_scope(self, scope: Scope) -> bool:
        return self.key is None or Scope.ADMIN in self.key.scopes or scope in self.key.scopes

    @property
    def id(self) -> UUID | None:
        """Its account's, which owns all that it makes."""
        return self.key.account_id if self.key else None

    @property
    def key_id(self) -> UUID | None:
        return self.key.id if self.key else None

    @property
    def owner_filter(self) -> UUID | None:
        """The only account whose jobs and uploads this caller sees, if there is such a limit."""
        return None if self.has_scope(Scope.ADMIN) else self.id

    def can_see(self, owner_id: UUID | None) -> bool:
        return self.owner_filter in (None, owner_id)


OPERATOR = Caller()


def new_secret() -> str:
    return f"tk_{secrets.token_urlsafe(32)}"


def hash_secret(secret: str) -> str:
    """A plain hash is enough: a secret is 256 random bits, not a password."""
    return hashlib.sha256(secret.encode()).hexdigest()
