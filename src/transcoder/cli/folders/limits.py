"""How much is in progress at once: enough to keep the workers busy, within the account's limits."""

import math
from contextlib import suppress

import anyio

from transcoder.client import AsyncClient, ClientError

_MAX_FILES = 200  # Each holds a connection, and macOS allows a process 256 open files.
_REFRESH_SECONDS = 60


class Limits:
    def __init__(self) -> None:
        self.files = anyio.CapacityLimiter(4)
        self.event_streams = anyio.CapacityLimiter(math.inf)
        # Few at a time, so that the first job starts early, and a disk reads in long runs.
        self.reads = anyio.CapacityLimiter(2)
        self.uploads = anyio.CapacityLimiter(2)
        self.downloads = anyio.CapacityLimiter(3)
        self._refresh_at = 0.0

    async def refresh(self, client: AsyncClient) -> None:
        """Workers come and go during a long run. During an outage the limits stay as they are."""
        if anyio.current_time() < self._refresh_at:
            return
        with suppress(ClientError):
            account, slots = (await client.caller()).account, 0
            with suppress(ClientError):
                slots = sum(worker.slots for worker in await client.workers())
            slots = min(slots, (account and account.max_running_tasks) or slots)
            # A job for each slot, as many again that wait, and those being sent and saved.
            files = min(2 * slots + 4, _MAX_FILES)
            self.files.total_tokens = min(files, (account and account.max_waiting_jobs) or files)
            self.event_streams.total_tokens = (account and account.max_event_streams) or math.inf
            self._refresh_at = anyio.current_time() + _REFRESH_SECONDS
