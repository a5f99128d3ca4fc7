"""The files that jobs have published."""

from collections.abc import Collection, Sequence
from uuid import UUID

from transcoder.domain.tasks import Task
from transcoder.domain.work import Publication, StoredFile
from transcoder.postgres.engine import fetch, fetch_column, fetch_value


class FileRepository:
    async def publish(self, task: Task, files: Collection[Publication]) -> set[str]:
        """Replaces files of earlier stages. Returns the paths that another step has taken."""
        rows = [(f.path, f.content_type, f.content.key, f.content.bytes, f.is_early) for f in files]
        if not rows:
            return set()
        published = await fetch_column(
            """INSERT INTO files (job_id, task_id, path, content_type, key, bytes, is_early)
            SELECT $1, $2, * FROM unnest($4::text[], $5::text[], $6::text[], $7::int8[], $8::bool[])
            ON CONFLICT (job_id, path) DO UPDATE SET (task_id, content_type, key, bytes, is_early)
                = ($2, excluded.content_type, excluded.key, excluded.bytes, excluded.is_early)
            WHERE (SELECT stage FROM tasks WHERE id = files.task_id) < $3 RETURNING path""",
            *(task.job_id, task.id, task.stage, *zip(*rows, strict=True)),
        )
        return {file.path for file in files}.difference(published)

    async def withdraw(self, job_id: UUID) -> None:
        await fetch("DELETE FROM files WHERE job_id = $1", job_id)

    async def withdraw_some(
        self, job_id: UUID, paths: Sequence[str], prefixes: Sequence[str]
    ) -> list[str]:
        """Returns their keys."""
        return await fetch_column(
            """DELETE FROM files WHERE job_id = $1 AND (path = ANY($2) OR path ^@ ANY($3))
            RETURNING key""",
            *(job_id, paths, prefixes),
        )

    async def copy(
        self, job_id: UUID, to: UUID, prefixes: Sequence[str], but: Sequence[str]
    ) -> None:
        """Publishes stored files in a second job too. It must not have any under `prefixes`."""
        await fetch(
            """INSERT INTO files (job_id, path, content_type, key, bytes, is_early)
            SELECT $2, path, content_type, key, bytes, is_early FROM files
            WHERE job_id = $1 AND path ^@ ANY($3) AND NOT path ^@ ANY($4)""",
            *(job_id, to, prefixes, but),
        )

    async def bytes_under(self, job_id: UUID, prefix: str) -> int:
        query = "SELECT coalesce(sum(bytes), 0) FROM files WHERE job_id = $1 AND path ^@ $2"
        return int(await fetch_value(query, job_id, prefix))

    async def get(self, job_id: UUID, path: str) -> Publication | None:
        return next(iter(await _select("WHERE job_id = $1 AND path = $2", job_id, path)), None)

    async def of_job(self, job_id: UUID) -> list[Publication]:
        return await _select("WHERE job_id = $1", job_id)

    async def from_path(self, job_id: UUID, path: str, limit: int) -> list[Publication]:
        """The file at a path, and those whose paths follow it."""
        return await _select(
            "WHERE job_id = $1 AND path >= $2 ORDER BY path LIMIT $3", job_id, path, limit
        )

    async def early_at_top(self, job_id: UUID) -> list[Publication]:
        """Those outside any folder, such as a poster, that are served before the job completes."""
        return await _select("WHERE job_id = $1 AND is_early AND strpos(path, '/') = 0", job_id)

    async def in_plan_order(self, last: Task) -> list[Publication]:
        """All of the job's files, with those of its `last` task first."""
        return await _select(
            """JOIN tasks ON tasks.id = task_id WHERE files.job_id = $1
            ORDER BY task_id = $2 DESC, stage, seq, files.id""",
            *(last.job_id, last.id),
        )

    async def keys_under(self, prefix: str) -> set[str]:
        # A range, so that the index serves it. No key has a character past the tilde.
        under = "SELECT key FROM files WHERE key >= $1 AND key < $1 || '~'"
        return set(await fetch_column(under, prefix))


async def _select(which: str, *arguments: object) -> list[Publication]:
    rows = await fetch(
        f"SELECT path, content_type, files.key, bytes, is_early FROM files {which}", *arguments
    )
    return [Publication(row[0], row[1], StoredFile(row[2], row[3]), row[4]) for row in rows]
