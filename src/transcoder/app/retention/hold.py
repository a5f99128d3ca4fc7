"""Keeps `serve` from removing files while a backup copies them.

A backup places its hold and then reads the database. A removal reads the database and then looks
for a hold. So either the removal sees the hold, or the backup sees that the file is to go.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

import anyio

from transcoder.domain.errors import DatabaseUnavailable
from transcoder.postgres import holds
from transcoder.postgres.database import Database

_RELEASE_SECONDS = 5


class RemovalsHeld(Exception):
    """Nothing more is removed for now. The rows stay, so a later pass goes on from them."""


async def are_removals_held(db: Database) -> bool:
    async with db.autocommit():
        return await holds.any_active()


async def require_no_hold(db: Database) -> None:
    """Call it after reading the rows that say what is to go, and before removing that."""
    if await are_removals_held(db):
        raise RemovalsHeld


@asynccontextmanager
async def holding_removals(db: Database, lease: float) -> AsyncIterator[None]:
    """If this process dies, the hold ends after `lease` seconds."""
    hold_id = uuid4()

    async def place() -> None:
        async with db.autocommit():
            await holds.place(hold_id, lease)

    async def renew() -> None:
        while True:
            await anyio.sleep(lease / 6)
            with suppress(DatabaseUnavailable):
                await place()

    await place()
    failure = None
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(renew)
            try:
                yield
            except Exception as error:  # Raised below, so that it is not wrapped in a group.
                failure = error
            tasks.cancel_scope.cancel()
    finally:
        with anyio.move_on_after(_RELEASE_SECONDS, shield=True), suppress(DatabaseUnavailable):
            async with db.autocommit():
                await holds.release(hold_id)
    if failure:
        raise failure
