"""Removes the files that no row accounts for, such as those of a worker that woke too late."""

from loguru import logger

from transcoder.app.services import Services
from transcoder.app.store import is_our_store
from transcoder.app.sweeping import remove_strays
from transcoder.domain.keys import PROBES


class StraySweeper:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._has_run = False

    async def run(self) -> None:
        db, storage = self._services.db, self._services.storage
        if not await is_our_store(db, storage):
            return
        if removed := await remove_strays(db, storage):
            logger.warning("Removed {} stray files from storage", removed)
        # Self-tests leave files only if they crash. One that this upsets is repeated in a second,
        # which is not worth risking at start, when they all run.
        if self._has_run:
            await storage.delete_prefix(PROBES)
        self._has_run = True
