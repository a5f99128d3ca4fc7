"""Opens connections, to Postgres itself or to a pooler such as PgBouncer.

A pooler refuses settings at login, and may run each transaction in another session. So behind one
we keep nothing in the session: no statement is prepared by name, and each transaction makes the
settings for itself. A direct connection has both for its whole life.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg
import msgspec

from transcoder.postgres.url import CHANNEL_BINDING, Target

if TYPE_CHECKING:
    _Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    _Connection = asyncpg.Connection

# asyncpg changes `jit` for the session when it first looks an array type up. A rollback undoes it.
_ARRAY_TYPES = """SELECT NULL::bool[], NULL::int[], NULL::int8[], NULL::float8[], NULL::text[],
    NULL::uuid[], NULL::timestamptz[], NULL::json[], NULL::name[]"""
_NO_SESSION = (
    "it let us log in and ran no query, as a pooler does whose pool is full or whose server is down"
)
_NEXT_HOST = (OSError, asyncpg.CannotConnectNowError, asyncpg.TargetServerAttributeNotMatched)


class _Pooled(_Connection):
    """`fetchrow` is left as it is, for `engine.call_routine`."""

    set_local: str

    async def execute(self, query: str, *arguments: Any, **options: Any) -> str:
        # The statements of a script are one transaction, which a BEGIN among them keeps open.
        script = query if self.is_in_transaction() else f"{self.set_local} {query}"
        return await super().execute(script, *arguments, **options)

    async def fetch(self, query: str, *arguments: Any, **options: Any) -> Any:
        if self.is_in_transaction():
            return await super().fetch(query, *arguments, **options)
        try:
            await self.execute("BEGIN")
            try:
                rows = await super().fetch(query, *arguments, **options)
            except (asyncpg.PostgresError, ValueError):
                if not self.is_closed():
                    await self.execute("ROLLBACK")
                raise
            await self.execute("COMMIT")
        except (asyncpg.PostgresError, ValueError):
            raise
        except BaseException:
            self.terminate()  # Or later statements could join a transaction that nobody commits.
            raise
        return rows


class Connector:
    def __init__(self, target: Target, settings: Mapping[str, str]) -> None:
        self.target = target
        self._settings = settings
        self.is_pooled = False

    async def __call__(self, *_: Any, **options: Any) -> _Connection:
        """For `asyncpg.create_pool`. Once it has met a pooler, it always expects one."""
        if not self.is_pooled:
            if connection := await self._open_direct(options):
                return connection
            self.is_pooled = True
        return await self._open_pooled(options)

    async def _open_direct(self, options: dict[str, Any]) -> _Connection | None:
        connection = await self._open(options)
        changes = ", ".join(f"set_config('{k}', '{v}', false)" for k, v in self._settings.items())
        # At login a pooler gives a process id of its own making.
        is_session = f"pg_backend_pid() = {connection.get_server_pid()}"
        async with self._first_queries(connection):
            if await connection.execute(f"SELECT {changes} WHERE {is_session}") == "SELECT 1":
                return connection
            await connection.close()
        return None

    async def _open_pooled(self, options: dict[str, Any]) -> _Connection:
        connection = await self._open(
            options | {"connection_class": _Pooled, "statement_cache_size": 0}
        )
        assert isinstance(connection, _Pooled)
        connection.set_local = " ".join(f"SET LOCAL {k} = {v};" for k, v in self._settings.items())
        async with self._first_queries(connection):
            await connection.execute("BEGIN")
            await connection.fetch(_ARRAY_TYPES)
            await connection.execute("ROLLBACK")
        return connection

    @asynccontextmanager
    async def _first_queries(self, connection: _Connection) -> AsyncIterator[None]:
        """A pooler lets a client log in before it has a session for it."""
        try:
            async with asyncio.timeout(self.target.connect_seconds):
                yield
        except BaseException as error:
            connection.terminate()
            if isinstance(error, TimeoutError):
                raise ConnectionError(_NO_SESSION) from None
            raise

    async def _open(self, options: dict[str, Any]) -> _Connection:
        *others, last = self.target.dsns
        for dsn in others:
            with suppress(*_NEXT_HOST):
                return await self._log_in(dsn, options)
        return await self._log_in(last, options)

    async def _log_in(self, dsn: str, options: dict[str, Any]) -> _Connection:
        target = self.target
        try:
            connection: _Connection = await asyncpg.connect(
                dsn,
                ssl=target.tls,
                timeout=target.connect_seconds,  # type: ignore[arg-type]  # It takes None too.
                **options,
            )
        except ssl.SSLCertVerificationError as error:
            why = f"; {CHANNEL_BINDING}" if target.replaces_channel_binding else ""
            raise ConnectionError(
                f"its certificate is not trusted: {error.verify_message.rstrip('.')}{why};"
                " sslrootcert names the authority to trust"
            ) from error
        # The type is built in, so this needs no query.
        await connection.set_type_codec(
            "json", schema="pg_catalog", encoder=str, decoder=msgspec.json.decode
        )
        return connection
