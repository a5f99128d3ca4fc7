from uuid import UUID

from transcoder.domain.sources import ResumableUpload
from transcoder.domain.work import StoredFile
from transcoder.postgres.engine import fetch_one
from transcoder.postgres.tables import Pieces, Uploads


class UploadRepository:
    async def add(self, source_id: UUID, length: int, metadata: str | None) -> None:
        await Uploads.insert(Uploads(source_id=source_id, length=length, metadata=metadata))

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
        await Pieces.insert(
            Pieces(key=piece.key, source_id=source_id, start=start, bytes=piece.bytes)
        )
        await Uploads.update({Uploads.received: start + piece.bytes}).where(
            Uploads.source_id == source_id
        )

    async def pieces(self, source_id: UUID) -> list[StoredFile]:
        rows = await Pieces.select().where(Pieces.source_id == source_id).order_by(Pieces.start)
        return [StoredFile(row["key"], row["bytes"]) for row in rows]
