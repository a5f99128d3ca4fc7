"""Removes what was written after its sweep, as by a worker that resumed after its lease."""

from loguru import logger

from transcoder.app.retention.orphans import remove_abandoned, remove_probes
from transcoder.app.services import Services


class AbandonedFileSweeper:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._has_run = False

    async def run(self) -> None:
        db, storage = self._services.db, self._services.storage
        removed, orphans = await remove_abandoned(db, storage)
        if removed:
            logger.info("Removed {} files that ended attempts and uploads had left", removed)
        if orphans:
            logger.warning(
                "Storage holds {} files that the database does not know. They are kept, and"
                " `transcoder orphans` lists them.",
                orphans,
            )
        # Self-tests leave files only if they crash. This can fail a running self-test, which is
        # repeated a second later. It is skipped at start, when every worker runs one.
        if self._has_run:
            await remove_probes(storage)
        self._has_run = True
