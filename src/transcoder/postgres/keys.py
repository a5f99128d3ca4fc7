from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid4

import msgspec

from transcoder.domain.access import Key, Scope, hash_secret
from transcoder.postgres.engine import fetch, fetch_column


class KeyRepository:
    async def add(
        self,
        secret: str,
        name: str,
        scopes: Sequence[Scope],
        requests_per_minute: int | None,
        max_waiting_jobs: int | None,
    ) -> Key:
        (row,) = await fetch(
            """INSERT INTO api_keys
                (id, name, hint, hash, scopes, requests_per_minute, max_waiting_jobs)
            VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING *""",
            *(uuid4(), name, secret[:9], hash_secret(secret)),
            *(scopes, requests_per_minute, max_waiting_jobs),
        )
        return _key(row)

    async def by_secrets(self, secrets: Sequence[str]) -> dict[str, Key]:
        hashed = {hash_secret(secret): secret for secret in secrets}
        rows = await fetch("SELECT * FROM api_keys WHERE hash = ANY($1)", list(hashed))
        return {hashed[row["hash"]]: _key(row) for row in rows}

    async def get(self, key_id: UUID) -> Key | None:
        rows = await fetch("SELECT * FROM api_keys WHERE id = $1", key_id)
        return _key(rows[0]) if rows else None

    async def revoked_among(self, key_ids: Sequence[UUID]) -> set[UUID]:
        revoked = "SELECT id FROM api_keys WHERE id = ANY($1) AND revoked_at IS NOT NULL"
        return set(await fetch_column(revoked, key_ids))

    async def any_exists(self) -> bool:
        return bool(await fetch("SELECT 1 FROM api_keys LIMIT 1"))

    async def all(self) -> list[Key]:
        return [_key(row) for row in await fetch("SELECT * FROM api_keys ORDER BY created_at")]

    async def revoke(self, key_id: UUID) -> None:
        revoke = "UPDATE api_keys SET revoked_at = clock_timestamp()"
        await fetch(f"{revoke} WHERE id = $1 AND revoked_at IS NULL", key_id)


def _key(row: Any) -> Key:
    return msgspec.convert({field.encode_name: row[field.name] for field in _FIELDS}, Key)


_FIELDS = msgspec.structs.fields(Key)
