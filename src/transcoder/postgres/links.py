"""Links. A revoked one keeps its row, so that its viewer can be told why it stopped."""

from collections.abc import Sequence
from uuid import UUID, uuid4

from transcoder.domain.links import NewLink, StoredLink
from transcoder.postgres.engine import columns_of, fetch, fetch_all, fetch_one, to_json

_LINK = columns_of(StoredLink)
_LIVE = "revoked_at IS NULL AND (expires_at IS NULL OR expires_at > clock_timestamp())"


class LinkRepository:
    async def add(self, job_id: UUID, owner_id: UUID | None, new: NewLink) -> StoredLink | None:
        """None if the job's row has just been removed."""
        return await fetch_one(
            StoredLink,
            f"""INSERT INTO links (id, job_id, owner_id, viewer, limits, is_listed, expires_at)
            SELECT $1, id, $3, $4, $5, $6, $7 FROM jobs WHERE id = $2 FOR KEY SHARE
            RETURNING {_LINK}""",
            *(uuid4(), job_id, owner_id, new.viewer),
            *(to_json(new.limits), new.is_listed, new.expires_at),
        )

    async def by_ids(self, link_ids: Sequence[UUID]) -> list[StoredLink]:
        return await fetch_all(
            StoredLink, f"SELECT {_LINK} FROM links WHERE id = ANY($1)", link_ids
        )

    async def live(
        self, job_id: UUID, viewer: str | None, before: int | None, limit: int
    ) -> list[StoredLink]:
        """Newest first."""
        return await fetch_all(
            StoredLink,
            f"""SELECT {_LINK} FROM links WHERE job_id = $1 AND is_listed AND {_LIVE}
                AND ($2::text IS NULL OR viewer = $2) AND ($3::int8 IS NULL OR number < $3)
            ORDER BY number DESC LIMIT $4""",
            *(job_id, viewer, before, limit),
        )

    async def revoke(self, job_id: UUID, link_id: UUID) -> StoredLink | None:
        return await fetch_one(
            StoredLink,
            f"""UPDATE links SET revoked_at = coalesce(revoked_at, clock_timestamp())
            WHERE id = $2 AND job_id = $1 RETURNING {_LINK}""",
            *(job_id, link_id),
        )

    async def revoke_viewer(self, owner_id: UUID | None, viewer: str) -> int:
        rows = await fetch(
            f"""UPDATE links SET revoked_at = clock_timestamp()
            WHERE viewer = $2 AND owner_id IS NOT DISTINCT FROM $1 AND {_LIVE} RETURNING 1""",
            *(owner_id, viewer),
        )
        return len(rows)

    async def remove_expired(self, limit: int) -> None:
        """A token holds its own expiry. The margin is for a `serve` whose clock is behind."""
        await fetch(
            """DELETE FROM links WHERE id = ANY(ARRAY(
                SELECT id FROM links WHERE expires_at < now() - interval '1 hour'
                ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED))""",
            limit,
        )
