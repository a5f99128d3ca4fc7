"""Advances the store's generation after job activity, so that a database restore is detected."""

from datetime import datetime

from transcoder.app.services import Services
from transcoder.storage.marker import advance_generation


class GenerationCounter:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._last_activity: datetime | None = None
        self._has_run = False

    async def run(self) -> None:
        async with self._services.db.autocommit() as work:
            activity = await work.retention.last_activity()
        # `serve` has advanced it at start, and an idle service writes nothing.
        if self._has_run and activity != self._last_activity:
            await advance_generation(self._services.db, self._services.storage)
        self._last_activity, self._has_run = activity, True
