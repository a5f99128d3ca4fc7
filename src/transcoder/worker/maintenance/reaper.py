"""Takes tasks back from workers whose leases have expired."""

from contextlib import suppress
from datetime import datetime

import anyio
from loguru import logger

from transcoder.app.services import Services
from transcoder.app.tasks.fail import reap
from transcoder.domain.errors import Superseded

_USUAL_GAP_SECONDS = 2  # Passes are a second apart.


class Reaper:
    """Waits until Postgres has been up for one lease: after an outage all leases look expired."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._server: datetime | None = None
        self._in_contact_since = self._last_contact = 0.0

    async def run(self) -> None:
        db, policy = self._services.db, self._services.policy
        before, self._server = self._server, None  # Stays None if this pass fails.
        async with db.autocommit() as work:
            server = await work.metadata.server_started_at()
            expired = await work.tasks.expired()
        now = anyio.current_time()
        # Postgres or this process stalled. A stall under one renewal period expires no lease.
        has_stalled = now - self._last_contact > max(policy.renewal_seconds, _USUAL_GAP_SECONDS)
        if server != before or has_stalled:
            self._in_contact_since = now
        self._server, self._last_contact = server, now
        if now - self._in_contact_since < policy.lease_seconds:
            return
        for job_id, attempt_id in expired:
            with suppress(Superseded):
                await reap(db, policy, job_id, attempt_id)
                logger.bind(job=str(job_id)).warning("Took a task back from a lost worker")
