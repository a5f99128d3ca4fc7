"""Making keys. Only a hash is stored, so a secret can be shown once."""

from collections.abc import Sequence

from transcoder.domain.access import Key, Scope, new_secret
from transcoder.postgres.database import Database


async def create_key(
    db: Database,
    name: str,
    scopes: Sequence[Scope],
    requests_per_minute: int | None = None,
    max_waiting_jobs: int | None = None,
) -> tuple[Key, str]:
    secret = new_secret()
    async with db.unit_of_work() as work:
        key = await work.keys.add(secret, name, scopes, requests_per_minute, max_waiting_jobs)
    return key, secret


async def create_first_key(db: Database) -> str | None:
    """For a service that others can reach. None if a key is in use already."""
    async with db.unit_of_work() as work:
        await work.advisory_lock("the first key")
        if any(key.revoked_at is None for key in await work.keys.all()):
            return None
        secret = new_secret()
        await work.keys.add(secret, "first", list(Scope), None, None)
        return secret
