from uuid import UUID

from transcoder.domain.sources import ResumableUpload, UnusedUpload
from transcoder.domain.work import StoredFile
from transcoder.postgres.engine import fetch, fetch_all, fetch_one, from_row


class UploadRepository:
    async def add(self, source_id: UUID, length: int, metadata: str | None) -> None:
        insert = "INSERT INTO uploads (source_id, length, metadata) VALUES ($1, $2, $3)"
        await fetch(insert, source_id, length, metadata)

    async def get(self, source_id: UUID) -> ResumableUpload | None:
        return await fetch_one(
            ResumableUpload,
            """SELECT id, owner_id, length, received, metadata, expires_at
            FROM uploads JOIN sources ON id = source_id
            WHERE id = $1 AND state NOT IN ('removing', 'removed')
                AND (expires_at > clock_timestamp()) IS NOT FALSE""",
            source_id,
        )

    async def unused(
        self, owner_id: UUID | None, after: UUID | None, limit: int
    ) -> list[UnusedUpload]:
        """In the order of their ids. With no owner, everybody's."""
        rows = await fetch(
            """SELECT sources.id, name AS account, filename, length, received, sources.created_at,
                expires_at
            FROM (SELECT * FROM sources WHERE expires_at > now() OFFSET 0) AS sources
            JOIN uploads ON source_id = sources.id LEFT JOIN accounts ON accounts.id = owner_id
            WHERE state NOT IN ('removing', 'removed') AND ($1::uuid IS NULL OR owner_id = $1)
                AND ($2::uuid IS NULL OR sources.id > $2)
            ORDER BY sources.id LIMIT $3""",
            *(owner_id, after, limit),
        )
        return [from_row(UnusedUpload, row) for row in rows]

    async def append(self, source_id: UUID, start: int, piece: StoredFile) -> None:
        await fetch(
            """WITH piece AS (
                INSERT INTO pieces (source_id, start, bytes, key) VALUES ($1, $2, $3, $4)
            ) UPDATE uploads SET received = $2::int8 + $3::int8 WHERE source_id = $1""",
            *(source_id, start, piece.bytes, piece.key),
        )

    async def pieces(self, source_id: UUID) -> list[StoredFile]:
        ordered = "SELECT key, bytes FROM pieces WHERE source_id = $1 ORDER BY start"
        return await fetch_all(StoredFile, ordered, source_id)
