"""Whether Postgres and Redis can be used."""

from contextlib import AsyncExitStack

from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.runtime import Runtime
from transcoder.domain.urls import without_password
from transcoder.postgres.database import connect
from transcoder.postgres.migrate import is_newer, schema_problem

_NOT_RUNNING: Finding = ("note", "Private, and not running. `transcoder serve` starts it.")


async def check_database(runtime: Runtime) -> Finding:
    if not runtime.settings.database_url and not runtime.data.is_owned():
        return _NOT_RUNNING
    async with connect(runtime.database_url, size=1) as db:
        await runtime.wait_for_postgres(db)
        if problem := await schema_problem(db):
            return "broken" if is_newer(problem) else "note", problem
    return "ok", without_password(runtime.database_url)


async def check_redis(runtime: Runtime) -> Finding:
    if not runtime.settings.redis_url and not runtime.data.is_owned():
        return _NOT_RUNNING
    async with AsyncExitStack() as stack:
        await runtime.open_redis(stack)
    return "ok", without_password(runtime.redis_url)
