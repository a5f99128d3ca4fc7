"""Whether Postgres and Redis can be used."""

from contextlib import AsyncExitStack

from transcoder.app.installation import require_own_redis
from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.runtime import Runtime
from transcoder.domain.errors import SetupError
from transcoder.domain.urls import without_password
from transcoder.postgres.database import connect
from transcoder.postgres.migrate import is_newer, schema_problem
from transcoder.postgres.suitability import has_name_index
from transcoder.postgres.url import CHANNEL_BINDING

_NOT_RUNNING: Finding = ("note", "Private, and not running. `transcoder serve` starts it.")
_NO_NAME_INDEX = (
    "A search by name reads every name. To index them, run as a user who may: CREATE EXTENSION IF"
    " NOT EXISTS pg_trgm; CREATE INDEX job_names_by_trigram ON job_names USING gin"
    " (folded gin_trgm_ops)"
)


async def check_database(runtime: Runtime) -> Finding:
    if not runtime.settings.database_url and not runtime.data.is_owned():
        return _NOT_RUNNING
    async with connect(runtime.database_url, size=1) as db:
        await runtime.wait_for_postgres(db)
        if problem := await schema_problem(db):
            return "broken" if is_newer(problem) else "note", problem
        detail = without_password(runtime.database_url)
        if db.connector.is_pooled:
            detail += ", through a pooler"
        if db.connector.target.replaces_channel_binding:
            detail += f"; {CHANNEL_BINDING}"
        if not await has_name_index(db):
            return "note", f"{detail}. {_NO_NAME_INDEX}"
    return "ok", detail


async def check_redis(runtime: Runtime) -> Finding:
    if not runtime.settings.redis_url and not runtime.data.is_owned():
        return _NOT_RUNNING
    async with AsyncExitStack() as stack:
        broker, db = await runtime.open_redis(stack), None
        if runtime.settings.database_url or runtime.data.is_owned():
            try:
                db = await stack.enter_async_context(connect(runtime.database_url, size=1))
                await runtime.wait_for_postgres(db, migrates=False)
            except SetupError:
                return "note", "It works. Whether it is ours alone takes the database to tell."
        await require_own_redis(broker, db)
    return "ok", without_password(runtime.redis_url)
