"""Accounts. A removed one keeps its row, which names it in the usage."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID, uuid4

import msgspec

from transcoder.domain.accounts import Account, AccountSettings, WebhookSecrets, new_webhook_secret
from transcoder.postgres.engine import columns_of, fetch, fetch_column, fetch_one, from_row

_ACCOUNT = columns_of(Account)
_LIVE = f"SELECT {_ACCOUNT} FROM accounts WHERE removed_at IS NULL"
_SETTINGS = AccountSettings.__struct_fields__


class AccountRepository:
    async def add(self, name: str, settings: AccountSettings) -> Account | None:
        """None if the name is taken.

        The first account signs its webhooks with the installation's secret, so that a receiver
        goes on working when its application is given a key.
        """
        values = ", ".join(f"${n}" for n, _ in enumerate(_SETTINGS, 4))
        return await _one(
            f"""INSERT INTO accounts (id, name, webhook_secret, {", ".join(_SETTINGS)})
            VALUES ($1, $2, (SELECT $3::text FROM accounts LIMIT 1), {values})
            ON CONFLICT DO NOTHING RETURNING {_ACCOUNT}""",
            *(uuid4(), name, new_webhook_secret()),
            *(getattr(settings, field) for field in _SETTINGS),
        )

    async def get(self, account_id: UUID) -> Account | None:
        return await _one(f"{_LIVE} AND id = $1", account_id)

    async def named(self, name: str) -> Account | None:
        return await _one(f"{_LIVE} AND name = $1", name)

    async def lock(self, account_id: UUID) -> Account | None:
        """It waits for the transactions that are adding to the account, and holds off others."""
        return await _one(f"{_LIVE} AND id = $1 FOR UPDATE", account_id)

    async def lock_owned(self, account_id: UUID) -> None:
        """Its jobs and sources. To change all of those, call this before `lock`.

        A transaction that holds one of them may go on to lock the account: Postgres checks the
        foreign key again when a row is updated for a second time.
        """
        for table, order in (("jobs", "number"), ("sources", "id")):
            rows = f"SELECT FROM {table} WHERE owner_id = $1 ORDER BY {order} FOR NO KEY UPDATE"
            await fetch(f"SELECT count(*) FROM ({rows}) AS locked", account_id)

    async def after(self, name: str | None, limit: int | None) -> list[Account]:
        """In the order of their names."""
        rows = await fetch(
            f"{_LIVE} AND name >= coalesce($1, '') AND name IS DISTINCT FROM $1"
            " ORDER BY name LIMIT $2",
            *(name, limit),
        )
        return [from_row(Account, row) for row in rows]

    async def ids(self) -> list[UUID]:
        """With those of removed accounts."""
        return await fetch_column("SELECT id FROM accounts WHERE merged_into IS NULL")

    async def change(self, account: Account, changes: Mapping[str, Any]) -> Account:
        changed = msgspec.structs.replace(account, **changes)
        fields = ("name", *_SETTINGS)
        assignments = ", ".join(f"{field} = ${n}" for n, field in enumerate(fields, 2))
        await fetch(
            f"UPDATE accounts SET {assignments} WHERE id = $1",
            *(account.id, *(getattr(changed, field) for field in fields)),
        )
        if changed.name != account.name:
            await fetch(
                "UPDATE jobs SET account = $2 WHERE owner_id = $1", account.id, changed.name
            )
        return changed

    async def remove(self, account_id: UUID) -> None:
        await fetch("UPDATE accounts SET removed_at = clock_timestamp() WHERE id = $1", account_id)

    async def merge(self, account: Account, into: Account) -> None:
        """The caller has locked both."""
        ids = (account.id, into.id)
        # Where both have used one Idempotency-Key, it goes on naming the job of `into`.
        await fetch(
            """UPDATE jobs SET owner_id = $2, account = $3, idempotency_key = CASE WHEN NOT EXISTS (
                SELECT FROM jobs AS other
                WHERE other.idempotency_key = jobs.idempotency_key AND other.owner_id = $2
            ) THEN idempotency_key END WHERE owner_id = $1""",
            *(*ids, into.name),
        )
        for table in ("sources", "links", "deliveries"):
            await fetch(f"UPDATE {table} SET owner_id = $2 WHERE owner_id = $1", *ids)
        await fetch("UPDATE api_keys SET account_id = $2 WHERE account_id = $1", *ids)
        await fetch(
            """UPDATE accounts
            SET merged_into = $2, removed_at = coalesce(removed_at, clock_timestamp())
            WHERE id = $1 OR merged_into = $1""",
            *ids,
        )

    async def webhook_secrets(self, account_id: UUID | None) -> WebhookSecrets:
        found = await fetch_one(
            WebhookSecrets,
            """SELECT webhook_secret AS current, previous_secret AS previous,
                CASE WHEN previous_secret_until > clock_timestamp() THEN previous_secret_until END
                    AS previous_until
            FROM accounts WHERE id = $1""",
            account_id,
        )
        return found or WebhookSecrets()

    async def any_has_own_secret(self) -> bool:
        return bool(await fetch(f"{_LIVE} AND webhook_secret IS NOT NULL LIMIT 1"))

    async def set_webhook_secrets(
        self, account_id: UUID, current: str | None, previous: str | None, overlap: float
    ) -> None:
        await fetch(
            """UPDATE accounts SET webhook_secret = $2, previous_secret = $3,
                previous_secret_until = clock_timestamp() + make_interval(secs => $4)
            WHERE id = $1""",
            *(account_id, current, previous, overlap),
        )


async def _one(sql: str, *arguments: Any) -> Account | None:
    return next((from_row(Account, row) for row in await fetch(sql, *arguments)), None)
