"""The segment index. Finishing a chunk inserts its rows, and reads only those of its own range."""

from collections.abc import Sequence
from uuid import UUID

import msgspec

from transcoder.domain.segments import IndexedTrack, Track
from transcoder.domain.work import PlannedTrack
from transcoder.postgres.engine import fetch, fetch_column, to_json

# For a row of `jobs`: its master playlist, once every audio and video track has its init segment.
PLAYBACK_PATH = """(
    SELECT min(stream) || '/master.m3u8' FROM tracks WHERE job_id = jobs.id AND kind <> 'subtitles'
    HAVING bool_and(description ->> 'init_bytes' IS NOT NULL)
)"""
_TRACK_ID = "(SELECT id FROM tracks WHERE (job_id, stream, name) = ($1, $2, $3))"


class SegmentRepository:
    async def put_track(self, job_id: UUID, planned: PlannedTrack) -> None:
        """Adds a track, or replaces the one of that name. Its segments go with their tasks."""
        track = planned.track
        await fetch(
            """INSERT INTO tracks (job_id, stream, name, kind, position, description, seconds, step)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (job_id, stream, name)
            DO UPDATE SET (position, description, seconds, step) = ($5, $6, $7, $8)""",
            *(job_id, track.stream, track.name, track.kind, track.position, to_json(track)),
            *(planned.seconds, planned.step and to_json(planned.step)),
        )

    async def update_track(self, job_id: UUID, track: Track) -> None:
        await fetch(
            f"UPDATE tracks SET description = $4 WHERE id = {_TRACK_ID}",
            *(job_id, track.stream, track.name, to_json(track)),
        )

    async def tracks(self, job_id: UUID) -> dict[tuple[str, str], Track]:
        """By stream and name."""
        rows = await fetch_column("SELECT description::text FROM tracks WHERE job_id = $1", job_id)
        tracks = (msgspec.json.decode(row, type=Track) for row in rows)
        return {(track.stream, track.name): track for track in tracks}

    async def add(self, job_id: UUID, track: Track, numbers: Sequence[int]) -> None:
        """Their files must have been recorded."""
        await fetch(
            f"""INSERT INTO segments (track_id, number, file_id, bytes)
            SELECT {_TRACK_ID}, number, file.*
            FROM unnest($4::int[], $5::text[]) AS segment (number, path), LATERAL (
                SELECT id, bytes FROM files WHERE job_id = $1 AND path = segment.path LIMIT 1
            ) AS file""",
            *(job_id, track.stream, track.name, numbers, [track.segment_path(n) for n in numbers]),
        )

    async def encoded(self, job_id: UUID, track: Track, numbers: range) -> set[int]:
        return set(
            await fetch_column(
                f"""SELECT number FROM segments
                WHERE track_id = {_TRACK_ID} AND number >= $4 AND number < $5""",
                *(job_id, track.stream, track.name, numbers.start, numbers.stop),
            )
        )

    async def index(self, job_id: UUID, *, with_sizes: bool = True) -> list[IndexedTrack]:
        rows = await fetch(
            """SELECT description::text, seconds, coalesce((
                SELECT array_agg(bytes ORDER BY number) FROM segments
                WHERE $2 AND track_id = tracks.id HAVING count(*) = cardinality(seconds)
            ), '{}') FROM tracks WHERE job_id = $1 ORDER BY position, id""",
            *(job_id, with_sizes),
        )
        return [IndexedTrack(msgspec.json.decode(row[0], type=Track), *row[1:]) for row in rows]

    async def encoded_ranges(self, job_id: UUID) -> list[tuple[IndexedTrack, list[range]]]:
        """Each track, and the runs of its segments that are encoded."""
        rows = await fetch(
            # Within a run, a segment's number and its row number differ by a constant.
            """SELECT description::text, seconds, ARRAY(
                SELECT ARRAY[min(number), max(number) + 1] FROM (
                    SELECT number, number - row_number() OVER (ORDER BY number) AS run
                    FROM segments WHERE track_id = tracks.id
                ) AS numbered GROUP BY run ORDER BY run
            ) FROM tracks WHERE job_id = $1 AND cardinality(seconds) > 0
            ORDER BY kind DESC, position""",
            job_id,
        )
        return [
            (
                IndexedTrack(msgspec.json.decode(track, type=Track), seconds),
                [range(*r) for r in runs],
            )
            for track, seconds, runs in rows
        ]

    async def copy_media(self, job_id: UUID, to: UUID) -> None:
        """Lists a job's video and audio tracks in a second job, which publishes their files."""
        await fetch(
            """WITH copies AS (
                INSERT INTO tracks (job_id, stream, name, kind, position, description, seconds)
                SELECT $2, stream, name, kind, position, description, seconds FROM tracks
                WHERE job_id = $1 AND kind <> 'subtitles' RETURNING id, stream, name
            ) INSERT INTO segments (track_id, number, file_id, bytes)
            SELECT copies.id, number, (
                SELECT id FROM files WHERE job_id = $2
                    AND path = (SELECT path FROM files WHERE id = file_id)
            ), bytes
            FROM copies JOIN tracks USING (stream, name) JOIN segments ON track_id = tracks.id
            WHERE job_id = $1""",
            *(job_id, to),
        )

    async def remove_track(self, job_id: UUID, track: Track) -> None:
        await fetch(f"DELETE FROM tracks WHERE id = {_TRACK_ID}", job_id, track.stream, track.name)

    async def remove_tracks(self, job_id: UUID) -> None:
        await fetch("DELETE FROM tracks WHERE job_id = $1", job_id)
