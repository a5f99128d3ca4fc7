from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid4

from transcoder.domain.access import Caller, Key, NewKey, hash_secret
from transcoder.domain.accounts import Account
from transcoder.postgres.engine import fetch, from_row

_ACCOUNT = ", ".join(f"accounts.{name} AS account_{name}" for name in Account.__struct_fields__)
_KEYS = f"""SELECT api_keys.*, accounts.name AS account, {_ACCOUNT}
    FROM api_keys JOIN accounts ON accounts.id = api_keys.account_id"""


class KeyRepository:
    async def add(self, secret: str, name: str, account: Account, new: NewKey) -> Key | None:
        """None if a key that is in use has this name."""
        rows = await fetch(
            """INSERT INTO api_keys
                (id, name, hint, hash, account_id, scopes, requests_per_minute, max_waiting_jobs)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT DO NOTHING RETURNING *, $9::text AS account""",
            *(uuid4(), name, secret[:9], hash_secret(secret), account.id),
            *(new.scopes, new.requests_per_minute, new.max_waiting_jobs, account.name),
        )
        return from_row(Key, rows[0]) if rows else None

    async def holders(self, secrets: Sequence[str]) -> dict[str, Caller]:
        """Of those that are keys in use."""
        hashed = {hash_secret(secret): secret for secret in secrets}
        rows = await fetch(f"{_KEYS} WHERE hash = ANY($1) AND revoked_at IS NULL", list(hashed))
        return {hashed[row["hash"]]: _caller(row) for row in rows}

    async def holder(self, key_id: UUID) -> Caller | None:
        rows = await fetch(f"{_KEYS} WHERE api_keys.id = $1 AND revoked_at IS NULL", key_id)
        return _caller(rows[0]) if rows else None

    async def accounts_of(self, key_ids: Sequence[UUID]) -> list[tuple[UUID, UUID]]:
        """Each of the keys that is in use, with its account."""
        query = "SELECT id, account_id FROM api_keys WHERE id = ANY($1) AND revoked_at IS NULL"
        return [(row[0], row[1]) for row in await fetch(query, key_ids)]

    async def any_exists(self) -> bool:
        return bool(await fetch("SELECT 1 FROM api_keys LIMIT 1"))

    async def is_name_taken(self, name: str) -> bool:
        return bool(
            await fetch("SELECT FROM api_keys WHERE name = $1 AND revoked_at IS NULL", name)
        )

    async def all(self) -> list[Key]:
        return [from_row(Key, row) for row in await fetch(f"{_KEYS} ORDER BY api_keys.created_at")]

    async def of_account(self, account_id: UUID) -> list[Key]:
        query = f"{_KEYS} WHERE accounts.id = $1 ORDER BY api_keys.created_at"
        return [from_row(Key, row) for row in await fetch(query, account_id)]

    async def revoke(self, key_ids: Sequence[UUID]) -> None:
        revoke = "UPDATE api_keys SET revoked_at = clock_timestamp()"
        await fetch(f"{revoke} WHERE id = ANY($1) AND revoked_at IS NULL", key_ids)


def _caller(row: Any) -> Caller:
    return Caller(from_row(Key, row), from_row(Account, row, "account_"))
