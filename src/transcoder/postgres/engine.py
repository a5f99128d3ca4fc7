"""Helpers that run SQL on the connection of the current unit of work."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import asyncpg
import msgspec

from transcoder.domain.errors import DatabaseUnavailable

T = TypeVar("T")

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.pool.PoolConnectionProxy

current: ContextVar[Connection] = ContextVar("connection")

_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,  # A standby, during a failover.
    asyncpg.InsufficientPrivilegeError,  # No job is at fault, and a grant ends it.
    asyncpg.PostgresSystemError,  # Its disk.
    asyncpg.TransactionRollbackError,  # A deadlock, as with a migration.
    asyncpg.InvalidCachedStatementError,  # A migration has changed a table under us.
)


@contextmanager
def outages() -> Iterator[None]:
    try:
        yield
    except _OUTAGES as error:
        if isinstance(error, ValueError):  # asyncpg files bad arguments under InterfaceError.
            raise
        raise DatabaseUnavailable(
            f"Postgres is unavailable: {str(error) or 'timed out'}"
        ) from error


async def fetch(sql: str, *arguments: Any) -> list[asyncpg.Record]:
    with outages():
        return await current.get().fetch(sql, *arguments)


async def fetch_all(type: type[T], sql: str, *arguments: Any) -> list[T]:
    return [msgspec.convert(dict(row), type) for row in await fetch(sql, *arguments)]


async def fetch_one(type: type[T], sql: str, *arguments: Any) -> T | None:
    return next(iter(await fetch_all(type, sql, *arguments)), None)


async def fetch_column(sql: str, *arguments: Any) -> list[Any]:
    return [row[0] for row in await fetch(sql, *arguments)]


async def fetch_value(sql: str, *arguments: Any) -> Any:
    """The first column of the first row, or None if there is no row."""
    return next(iter(await fetch_column(sql, *arguments)), None)


async def call_routine(sql: str, *arguments: Any) -> asyncpg.Record:
    """The one row of a function that makes the planner's settings for itself.

    Behind a pooler it needs no transaction around it, in which a frozen process would keep locks.
    """
    with outages():
        return cast(asyncpg.Record, await current.get().fetchrow(sql, *arguments))


async def run_script(sql: str) -> None:
    with outages():
        await current.get().execute(sql)


def from_row(struct: type[T], row: asyncpg.Record, prefix: str = "") -> T:
    """For a struct whose fields have other names in JSON than their columns."""
    names = _names(cast(Any, struct))
    return msgspec.convert({shown: row[prefix + name] for name, shown in names}, struct)


@cache
def _names(struct: Any) -> list[tuple[str, str]]:
    return [(field.name, field.encode_name) for field in msgspec.structs.fields(struct)]


def columns_of(struct: type[msgspec.Struct]) -> str:
    return ", ".join(struct.__struct_fields__)


def to_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def storable(text: str | None) -> str | None:
    """Postgres text holds no NUL and no lone surrogate; a program's log may have both."""
    return text and text.replace("\0", "\ufffd").encode(errors="replace").decode()
