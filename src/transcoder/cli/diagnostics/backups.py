"""When the last backup was taken."""

from datetime import UTC, datetime, timedelta

from transcoder.app.backups.create import last_backup
from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.runtime import Runtime
from transcoder.domain.errors import DatabaseUnavailable
from transcoder.postgres.database import connect
from transcoder.postgres.migrate import schema_problem

_RECENT = timedelta(days=7)


async def check_backup(runtime: Runtime) -> Finding | None:
    """The check of the database reports why it cannot be read."""
    if not (runtime.settings.database_url or runtime.data.is_owned()):
        return None
    try:
        async with connect(runtime.database_url, size=1) as db:
            if await schema_problem(db):
                return None
            async with db.autocommit() as work:
                taken_at = await last_backup(work)
    except DatabaseUnavailable:
        return None
    if taken_at is None:
        return None  # Other tools may take them.
    state = f"The last was taken at {taken_at.astimezone():%Y-%m-%d %H:%M:%S}"
    if (age := datetime.now(UTC) - taken_at) > _RECENT:
        return "note", f"{state}, {age.days} days ago."
    return "ok", f"{state}."
