"""Whether a Postgres that answers can hold an installation."""

from msgspec import Struct

from transcoder.postgres.database import Database
from transcoder.postgres.engine import fetch, fetch_all
from transcoder.postgres.migrate import is_newer, schema_problem

_OLDEST = 14

# `jobs` stands for all of our tables, since they are made and granted together.
_FACTS = """
WITH ours AS (
    SELECT pg_class.* FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = current_schema() AND relname IN ('jobs', 'migration', 'share_clock')
)
SELECT current_setting('server_version_num')::int / 10000 AS version,
    pg_is_in_recovery() AS is_replica,
    current_setting('transaction_read_only')::bool AS is_read_only,
    current_user::text AS user, current_database()::text AS database,
    current_schema()::text AS schema,
    coalesce(has_schema_privilege(current_schema(), 'CREATE'), false) AS may_create,
    has_database_privilege(current_database(), 'TEMPORARY') AS may_create_temporary,
    pg_get_userbyid(relowner)::text AS owner, pg_has_role(relowner, 'USAGE') AS is_owner,
    EXISTS (SELECT FROM ours WHERE relname = 'migration') AS was_migrated,
    (SELECT bool_and(has_table_privilege(jobs.oid, action))
        FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS action) AS may_write,
    (SELECT has_sequence_privilege(oid, 'UPDATE') FROM ours
        WHERE relname = 'share_clock') AS may_set_sequences
FROM (SELECT) AS one_row LEFT JOIN ours AS jobs ON relname = 'jobs'
"""


class _Facts(Struct):
    version: int
    is_replica: bool
    is_read_only: bool
    user: str
    database: str
    schema: str | None
    may_create: bool
    may_create_temporary: bool
    was_migrated: bool
    # These are None until the tables are made.
    owner: str | None
    is_owner: bool | None
    may_write: bool | None
    may_set_sequences: bool | None


async def why_unusable(database: Database, *, migrates: bool) -> str | None:
    """The cause, and what to do about it."""
    async with database.autocommit():
        (facts,) = await fetch_all(_Facts, _FACTS)
    if facts.version < _OLDEST:
        return f"it is version {facts.version}: use Postgres {_OLDEST} or later"
    if facts.is_replica:
        return "it is a read-only replica: give the primary's URL"
    if facts.is_read_only:
        return "it is read-only: turn default_transaction_read_only off, or give the primary's URL"
    if facts.owner and not facts.was_migrated:
        return "it holds another program's table `jobs`: give Transcoder a database of its own"
    if False in (facts.may_write, facts.may_set_sequences):
        return (
            f"the user {facts.user} may not change its tables and sequences:"
            f" grant it all privileges on them, or log in as {facts.owner}"
        )
    problem = await schema_problem(database) if migrates else None
    return _why_not_migrate(facts) if problem and not is_newer(problem) else None


def _why_not_migrate(facts: _Facts) -> str | None:
    if facts.is_owner is False:
        return f"only {facts.owner} may migrate its tables: run `transcoder migrate` as that user"
    if not facts.may_create:
        return (
            f"the user {facts.user} may not create tables:"
            f' GRANT ALL ON SCHEMA "{facts.schema or "public"}" TO "{facts.user}"'
        )
    if facts.owner is None and not facts.may_create_temporary:
        return (
            f"the user {facts.user} may not create the temporary table that a migration needs:"
            f' GRANT TEMPORARY ON DATABASE "{facts.database}" TO "{facts.user}"'
        )
    return None


async def has_name_index(database: Database) -> bool:
    """The migration leaves it out if it may not create the extension pg_trgm."""
    async with database.autocommit():
        return bool(await fetch("SELECT WHERE to_regclass('job_names_by_trigram') IS NOT NULL"))
