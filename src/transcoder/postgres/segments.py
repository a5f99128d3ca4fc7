"""The segment index. Finishing a chunk inserts its rows, and reads no others."""

from collections.abc import Sequence
from uuid import UUID

import msgspec

from transcoder.domain.segments import IndexedTrack, Segment, Track
from transcoder.postgres.engine import fetch, to_json

# For a row of `jobs`: its master playlist, once every audio and video track has its first segment.
PLAYBACK_PATH = """(
    SELECT min(stream) || '/master.m3u8' FROM tracks WHERE job_id = jobs.id AND kind <> 'subtitles'
    HAVING bool_and(EXISTS (SELECT FROM segments WHERE track_id = tracks.id AND number = 0))
)"""


class SegmentRepository:
    async def put_tracks(self, job_id: UUID, tracks: Sequence[Track]) -> None:
        for track in tracks:
            await fetch(
                """INSERT INTO tracks (job_id, stream, name, kind, position, description)
                VALUES ($1, $2, $3, $4, $5, $6)
                ON CONFLICT (job_id, stream, name) DO UPDATE SET description = $6""",
                *(job_id, track.stream, track.name, track.kind, track.position, to_json(track)),
            )

    async def add(self, job_id: UUID, segments: Sequence[tuple[Track, Segment]]) -> None:
        """Their tracks and their files must have been recorded."""
        rows = [
            (track.stream, track.name, track.segment_path(s.number), *msgspec.structs.astuple(s))
            for track, s in segments
        ]
        if rows:
            await fetch(
                """INSERT INTO segments (track_id, file_id, number, seconds, bytes, init_digest)
                SELECT
                    (SELECT id FROM tracks WHERE (job_id, stream, name) = ($1, s.stream, s.name)),
                    (SELECT id FROM files WHERE job_id = $1 AND path = s.path),
                    number, seconds, bytes, init_digest
                FROM unnest($2::text[], $3::text[], $4::text[], $5::int[], $6::float8[], $7::int8[],
                    $8::text[]) AS s (stream, name, path, number, seconds, bytes, init_digest)""",
                job_id,
                *zip(*rows, strict=True),
            )

    async def index(self, job_id: UUID) -> list[IndexedTrack]:
        rows = await fetch(
            # A segment's number equals its row number only if none before it is missing.
            # As a subquery, the digest is parsed once for a track and not once for each segment.
            """SELECT description::text, coalesce(seconds, '{}'), coalesce(sizes, '{}')
            FROM tracks, LATERAL (
                SELECT array_agg(seconds) AS seconds, array_agg(bytes) AS sizes FROM (
                    SELECT *, row_number() OVER (ORDER BY number) - 1 AS expected FROM segments
                    WHERE track_id = tracks.id
                        AND init_digest = (SELECT coalesce(description ->> 'init_digest', ''))
                    ORDER BY number
                ) AS ordered WHERE number = expected
            ) AS playable WHERE job_id = $1 ORDER BY position""",
            job_id,
        )
        return [IndexedTrack(msgspec.json.decode(row[0], type=Track), *row[1:]) for row in rows]

    async def remove_tracks(self, job_id: UUID) -> None:
        await fetch("DELETE FROM tracks WHERE job_id = $1", job_id)
