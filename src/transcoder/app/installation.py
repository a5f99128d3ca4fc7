"""Keeps two installations out of one Redis database: each lists itself there while it runs."""

from contextlib import suppress

import anyio
from anyio.abc import TaskStatus

from transcoder.broker.broker import Broker
from transcoder.concurrency.backoff import log_errors
from transcoder.domain.errors import BrokerUnavailable, SetupError
from transcoder.postgres.database import Database

_LISTED_SECONDS = 15


async def require_own_redis(broker: Broker, db: Database | None) -> None:
    """Without `db`, this installation is not running."""
    listed = await broker.installations.listed()  # First, since an id is stored and then listed.
    if listed and listed - {db and await _installation_id(db)}:
        raise SetupError(
            "Another installation, with another Postgres database, uses this Redis database: give"
            " TRANSCODER_REDIS_URL another number, as in redis://host/1, or if that one has just"
            f" stopped, try again in {_LISTED_SECONDS} s."
        )


async def stay_listed(broker: Broker, db: Database, *, task_status: TaskStatus[None]) -> None:
    """Runs until cancelled."""
    listed: str | None = None

    async def renew() -> None:
        nonlocal listed
        with log_errors("Could not list this installation in Redis"):
            ours = await _installation_id(db)
            if listed and listed != ours:  # The database was restored.
                await broker.installations.list_for(listed, 0)
            if listed := ours:
                await broker.installations.list_for(listed, _LISTED_SECONDS)

    try:
        await renew()
        task_status.started()
        while True:
            await anyio.sleep(_LISTED_SECONDS / 3)
            await renew()
    finally:
        with anyio.move_on_after(0.5, shield=True), suppress(BrokerUnavailable):
            if listed:  # Any other process of ours lists it again.
                await broker.installations.list_for(listed, 0)


async def _installation_id(db: Database) -> str | None:
    async with db.autocommit() as work:
        return await work.metadata.installation_id()
