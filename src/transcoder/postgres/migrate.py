"""Brings the schema up to date, with Piccolo's migrations.

The functions and triggers in `routines/` are installed again after any migration. A change to one
of them therefore needs a new migration too, even an empty one.
"""

import io
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync
from piccolo.apps.migrations.tables import Migration
from piccolo.engine.postgres import PostgresEngine
from piccolo.querystring import QueryString

from transcoder.domain.errors import SetupError
from transcoder.postgres.database import Database, UnitOfWork
from transcoder.postgres.engine import fetch, fetch_column, run_script

_APP = "transcoder"
_NEWER = "The database was migrated by a newer Transcoder: upgrade this one."
_OLDER = "The database is not migrated yet: start `transcoder serve`, or run `transcoder migrate`."


class _Engine(PostgresEngine):
    """Runs Piccolo's queries in the current unit of work."""

    # The stock engine connects in its constructor, and to port 5432 if it has no pool.
    async def check_version(self) -> None:
        pass

    async def prep_database(self) -> None:
        pass

    async def run_querystring(self, querystring: QueryString, in_pool: bool = True) -> Any:
        sql, arguments = querystring.compile_string(engine_type=self.engine_type)
        return await fetch(sql, *arguments)

    async def run_ddl(self, ddl: str, in_pool: bool = True) -> Any:
        return await fetch(ddl)


Migration._meta.db = _Engine(config={})


async def migrate(database: Database) -> list[str]:
    """Apply what is missing, all of it or none, and return the names."""
    async with database.unit_of_work() as work:
        return await migrate_within(work)


async def migrate_within(work: UnitOfWork, last: str | None = None) -> list[str]:
    """Stops after the migration `last`. The routines fit only the newest, and come with it."""
    await work.advisory_lock("migrating")
    applied = await _applied()
    if applied - _known():
        raise SetupError(_NEWER)
    missing = sorted(name for name in _known() - applied if last is None or name <= last)
    if missing:
        await _apply(missing[-1])
    if max(_known()) in missing:
        await run_script(await run_sync(_routines))
    return missing


async def schema_version() -> str | None:
    """The last migration that the database of the current unit of work has had."""
    return max(await _applied(), default=None)


def is_known(version: str) -> bool:
    return version in _known()


async def schema_problem(database: Database) -> str | None:
    async with database.autocommit():
        applied = await _applied()
    if applied - _known():
        return _NEWER
    return _OLDER if _known() - applied else None


def is_newer(problem: str) -> bool:
    return problem == _NEWER


async def _applied() -> set[str]:
    # Not to_regclass(): its cache would hide a table made while we waited for the lock.
    exists = "SELECT 1 FROM pg_tables WHERE tablename = $1 AND schemaname = current_schema()"
    if not await fetch(exists, "migration"):
        return set()
    return set(await fetch_column("SELECT name FROM migration WHERE app_name = $1", _APP))


async def _apply(last: str) -> None:
    from piccolo.apps.migrations.commands.forwards import ForwardsMigrationManager
    from piccolo.conf.apps import AppConfig

    await Migration.create_table(if_not_exists=True)
    with redirect_stdout(io.StringIO()):  # Piccolo prints its progress.
        await ForwardsMigrationManager(_APP, last).run_migrations(AppConfig(_APP, _folder()))


def _routines() -> str:
    paths = sorted(Path(__file__).with_name("routines").glob("*.sql"))
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


@cache
def _known() -> frozenset[str]:
    """A migration's ID is its file's name without the leading `m`."""
    return frozenset(path.stem.removeprefix("m") for path in _folder().glob("m*.py"))


def _folder() -> Path:
    package = Path(__file__).parent.parent
    in_wheel = package / "_migrations"
    return in_wheel if in_wheel.is_dir() else package.parent.parent / "migrations"
