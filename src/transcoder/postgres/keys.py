from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid4

import msgspec
from piccolo.querystring import QueryString

from transcoder.domain.access import Key, Scope, hash_secret
from transcoder.postgres.engine import fetch, fetch_column
from transcoder.postgres.tables import ApiKeys


class KeyRepository:
    async def add(
        self,
        secret: str,
        name: str,
        scopes: Sequence[Scope],
        requests_per_minute: int | None,
        max_waiting_jobs: int | None,
    ) -> Key:
        row = ApiKeys(
            id=uuid4(),
            name=name,
            hint=secret[:9],
            hash=hash_secret(secret),
            scopes=[scope.value for scope in scopes],
            requests_per_minute=requests_per_minute,
            max_waiting_jobs=max_waiting_jobs,
        )
        return _key((await ApiKeys.insert(row).returning(*ApiKeys.all_columns()))[0])

    async def by_secrets(self, secrets: Sequence[str]) -> dict[str, Key]:
        hashed = {hash_secret(secret): secret for secret in secrets}
        rows = await fetch("SELECT * FROM api_keys WHERE hash = ANY($1)", list(hashed))
        return {hashed[row["hash"]]: _key(row) for row in rows}

    async def get(self, key_id: UUID) -> Key | None:
        row = await ApiKeys.select().where(ApiKeys.id == key_id).first()
        return _key(row) if row else None

    async def revoked_among(self, key_ids: Sequence[UUID]) -> set[UUID]:
        revoked = "SELECT id FROM api_keys WHERE id = ANY($1) AND revoked_at IS NOT NULL"
        return set(await fetch_column(revoked, key_ids))

    async def any_exists(self) -> bool:
        return bool(await fetch("SELECT 1 FROM api_keys LIMIT 1"))

    async def all(self) -> list[Key]:
        return [_key(row) for row in await ApiKeys.select().order_by(ApiKeys.created_at)]

    async def revoke(self, key_id: UUID) -> None:
        await ApiKeys.update({ApiKeys.revoked_at: QueryString("clock_timestamp()")}).where(
            ApiKeys.id == key_id, ApiKeys.revoked_at.is_null()
        )


def _key(row: Any) -> Key:
    return msgspec.convert({field.encode_name: row[field.name] for field in _FIELDS}, Key)


_FIELDS = msgspec.structs.fields(Key)
