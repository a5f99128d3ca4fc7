from collections.abc import Sequence
from typing import Any
from uuid import UUID

from transcoder.domain.work import Publication, StoredFile
from transcoder.postgres.engine import fetch, fetch_column, storable


class FileRepository:
    async def publish(
        self, job_id: UUID, files: Sequence[Publication], *, is_preview: bool = False
    ) -> None:
        rows = [_row(file) for file in {file.path: file for file in files}.values()]
        if rows:
            await fetch(
                """INSERT INTO files (job_id, is_preview, path, content_type, key, bytes, text)
                SELECT $1, $2, * FROM unnest($3::text[], $4::text[], $5::text[], $6::int8[],
                    $7::text[])
                ON CONFLICT (job_id, path) DO UPDATE
                SET (is_preview, content_type, key, bytes, text)
                    = ($2, excluded.content_type, excluded.key, excluded.bytes, excluded.text)""",
                job_id,
                is_preview,
                *zip(*rows, strict=True),
            )

    async def withdraw(self, job_id: UUID) -> None:
        await fetch("DELETE FROM files WHERE job_id = $1", job_id)

    async def withdraw_preview(self, job_id: UUID) -> None:
        await fetch("DELETE FROM files WHERE job_id = $1 AND is_preview", job_id)

    async def get(self, job_id: UUID, path: str) -> Publication | None:
        rows = await fetch("SELECT * FROM files WHERE job_id = $1 AND path = $2", job_id, path)
        return _publication(rows[0]) if rows else None

    async def of_job(self, job_id: UUID) -> list[Publication]:
        rows = await fetch("SELECT * FROM files WHERE job_id = $1 ORDER BY path", job_id)
        return [_publication(row) for row in rows]

    async def keys_under(self, prefix: str) -> set[str]:
        # A range, so that the index serves it. No key has a character past the tilde.
        under = "SELECT key FROM files WHERE key >= $1 AND key < $1 || '~'"
        return set(await fetch_column(under, prefix))


def _row(file: Publication) -> tuple[str, str, str | None, int | None, str | None]:
    if isinstance(file.content, str):
        return file.path, file.content_type, None, None, storable(file.content)
    return file.path, file.content_type, file.content.key, file.content.bytes, None


def _publication(row: Any) -> Publication:
    content = row["text"] if row["key"] is None else StoredFile(row["key"], row["bytes"])
    return Publication(row["path"], row["content_type"], content)
