"""Backups and restores in the test's own process, which is far quicker than the commands."""

import asyncio
from contextlib import aclosing, contextmanager
from uuid import uuid4

import asyncpg

from tests.support import internals
from transcoder.app.backups.create import create_backup
from transcoder.app.backups.restore import check_backup, open_backup, restore_backup
from transcoder.postgres.database import connect
from transcoder.storage.backends import open_storage


def _ignore(done, total):
    pass


class Installation:
    """A database and a store, by their settings."""

    def __init__(self, database_url, storage_url):
        self.database_url, self.storage_url = database_url, storage_url

    def back_up(self, path, progress=_ignore, *, lease=60, repair=False):
        return self._run(
            lambda *both: create_backup(*both, path, progress, lease=lease, repair=repair)
        )

    def restore(self, path, progress=_ignore, **flags):
        """Returns the report, and whether it is restored."""

        async def restore(db, storage):
            async with open_backup(path) as backup:
                options = {"reuse_storage": False, "skip_damaged": False} | flags
                return await restore_backup(backup, db, storage, progress, **options)

        return self._run(restore)

    def sql(self, query, *arguments):
        async def run():
            connection = await asyncpg.connect(self.database_url, statement_cache_size=0)
            try:
                return [tuple(row) for row in await connection.fetch(query, *arguments)]
            finally:
                await connection.close()

        return asyncio.run(run())

    def _run(self, use):
        async def run():
            async with (
                connect(self.database_url, size=2, query_seconds=None) as db,
                aclosing(open_storage(str(self.storage_url))) as storage,
            ):
                return await use(db, storage)

        return asyncio.run(run())


def check(path):
    async def run():
        async with open_backup(path) as backup:
            return await check_backup(backup, _ignore)

    return asyncio.run(run())


@contextmanager
def empty_database(cluster):
    """The URL of one on the cluster's Postgres, for an owner who is no superuser."""
    name = f"db_{uuid4().hex}"
    internals.sql(cluster, f"CREATE ROLE {name} LOGIN")
    internals.sql(cluster, f"CREATE DATABASE {name} OWNER {name}")
    yield cluster.data.database_url.replace("transcoder@/postgres", f"{name}@/{name}")
    internals.sql(cluster, f"DROP DATABASE {name} WITH (FORCE)")


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def faults(report):
    return {problem.key: str(problem.fault) for problem in report.problems}
