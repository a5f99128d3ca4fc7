"""The segments that viewers need. `serve` writes the rows, and any worker starts their tasks."""

from collections.abc import Mapping, Sequence
from uuid import UUID

import msgspec

from transcoder.domain.demand import WAITING_SECONDS, Demand, TrackSegment
from transcoder.domain.segments import Track
from transcoder.domain.tasks import ON_DEMAND_STAGE
from transcoder.domain.work import Step
from transcoder.postgres.engine import fetch, fetch_all, fetch_value

_MAX_FAILURES = 3  # After that, the segment is left to the plan's own step.
_LIVE = "expires_at > statement_timestamp()"
_IS_MISSING = """NOT EXISTS (
    SELECT FROM segments WHERE (track_id, number) = (demand.track_id, demand.number)
)"""
_SHARE = "share_of(account_key(owner_id), now()) AS share"
# A viewer cannot wait for a chunk to end, so an account may run as many again as its limit.
_HAS_EXTRA_SLOT = """(max_running IS NULL OR 2.0 * max_running > running + (
    SELECT coalesce(sum(change), 0) FROM slot_changes
    WHERE id > 0 AND account_id = account_key(owner_id)
))"""
# Whether the demand's task can start: one of the plan's that is ready, or one that is made for it.
# A task that has lost two workers is left to the ordinary slots, which can run it alone.
_CAN_START = f"""{_IS_MISSING} AND coalesce((
    SELECT crashes < 2 AND CASE WHEN stage = {ON_DEMAND_STAGE}
        THEN attempt_id IS NULL AND failures < {_MAX_FAILURES}
        ELSE coalesce(run_at <= clock_timestamp(), false) END
    FROM tasks WHERE (job_id, stage, key) = (demand.job_id, demand.stage, demand.key)
        AND result IS NULL LIMIT 1
), demand.stage = {ON_DEMAND_STAGE} AND EXISTS (
    SELECT FROM tracks WHERE id = demand.track_id
        AND (kind = 'subtitles' OR description ->> 'init_bytes' IS NOT NULL)
))
AND (
    SELECT finished_at IS NULL AND {_HAS_EXTRA_SLOT} FROM jobs, {_SHARE} WHERE id = demand.job_id
)"""
CLAIMABLE = f"demands AS demand WHERE {_LIVE} AND {_CAN_START}"


class DemandRepository:
    async def segment_at(self, job_id: UUID, path: str) -> TrackSegment | None:
        """The planned segment with this path, if its track can be encoded on demand."""
        rows = await fetch(
            """SELECT id, description::text, cardinality(seconds), seconds[1] FROM tracks
            WHERE job_id = $1 AND step IS NOT NULL""",
            job_id,
        )
        for track_id, description, count, seconds in rows:
            track = msgspec.json.decode(description, type=Track)
            if not count and path == track.path:  # A subtitle track that is one file.
                return TrackSegment(track_id, 0, 1, track.seconds or 1, track.kind)
            if (number := track.segment_number(path)) is not None and number < count:
                return TrackSegment(track_id, number, count, seconds, track.kind)
        return None

    async def replace(
        self, viewer: UUID, due_in: Mapping[TrackSegment, float], lifetime: float
    ) -> bool:
        """Sets all of a viewer's demands. False if they neither had nor have any."""
        changed: bool = await fetch_value(
            f"""WITH old AS (
                DELETE FROM demands WHERE viewer = $1 RETURNING 1
            ), new AS (
                INSERT INTO demands SELECT $1, job_id, id, kind, number, (step ->> 'stage')::int,
                    replace(step ->> 'key', '{{number}}', number::text) || '/',
                    ARRAY(SELECT json_array_elements_text(step -> 'needs')),
                    clock_timestamp() + make_interval(secs => due_in),
                    clock_timestamp() + make_interval(secs => $5)
                FROM unnest($2::int8[], $3::int[], $4::float8[]) demand (track_id, number, due_in)
                JOIN tracks ON id = track_id WHERE step IS NOT NULL AND {_IS_MISSING} RETURNING 1
            ) SELECT EXISTS (SELECT FROM old) OR EXISTS (SELECT FROM new)""",
            viewer,
            [segment.track_id for segment in due_in],
            [segment.number for segment in due_in],
            *(list(due_in.values()), lifetime),
        )
        return changed

    async def earliest_claimable(self, capabilities: Sequence[str]) -> list[Demand]:
        """For each kind of track, the first demand whose task a worker could start.

        Viewers who are waiting go by their accounts' shares, and the others by when they would be.
        """
        return await fetch_all(
            Demand,
            f"""SELECT DISTINCT ON (kind) job_id, track_id, kind, number, stage, key,
                extract(epoch FROM due_at - clock_timestamp())::float8 AS due_in
            FROM {CLAIMABLE} AND needs <@ $1
            ORDER BY kind, CASE WHEN due_at <= now() + make_interval(secs => $2) THEN (
                SELECT used FROM jobs, {_SHARE} WHERE id = demand.job_id
            ) END NULLS LAST, due_at""",
            *(capabilities, WAITING_SECONDS),
        )

    async def step_for(self, demand: Demand) -> Step | None:
        """The track's step, unless the demand's task can no longer start. Lock the job first."""
        text = await fetch_value(
            f"""SELECT step::text FROM tracks, (VALUES ($1::uuid, $2::int8, $3::int, $4::int, $5))
                AS demand (job_id, track_id, number, stage, key)
            WHERE id = $2 AND {_CAN_START}""",
            *(demand.job_id, demand.track_id, demand.number, demand.stage, demand.key),
        )
        return msgspec.json.decode(text, type=Step) if text else None

    async def unexpired(self) -> set[tuple[int, int]]:
        """The track and the number of each."""
        rows = await fetch(f"SELECT track_id, number FROM demands WHERE {_LIVE}")
        return {(row[0], row[1]) for row in rows}

    async def remove_expired(self) -> None:
        await fetch(
            """DELETE FROM demands WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM demands WHERE expires_at <= statement_timestamp()
                FOR UPDATE SKIP LOCKED
            ))"""
        )
