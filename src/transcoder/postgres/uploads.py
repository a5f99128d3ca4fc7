from uuid import UUID

from transcoder.domain.sources import ResumableUpload
from transcoder.domain.work import StoredFile
from transcoder.postgres.engine import fetch, fetch_all, fetch_one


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
