"""Keeps encodes within NVENC's limit on sessions, of which FFmpeg opens one for each output.

A GeForce driver refuses any session past its limit, which is for the whole host. A worker counts
its own, and waits when the driver refuses one all the same.
"""

import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import TypeVar

import anyio

from transcoder.domain.errors import AttemptFailed
from transcoder.media.ffmpeg.run import RunFailed

T = TypeVar("T")

# Older drivers give the first status, and newer ones the second.
_REFUSAL = re.compile(r"OpenEncodeSessionEx failed: (out of memory|incompatible client key)")
_PAUSE_SECONDS = (0.25, 1)  # Random, or two workers could each keep taking half of what is free.


class NoSession(AttemptFailed):
    def __init__(self, reason: str) -> None:
        super().__init__("encoder_failed", reason)


def is_refusal(error: AttemptFailed) -> bool:
    return isinstance(error, RunFailed) and _REFUSAL.search(str(error.log)) is not None


class EncoderSessions:
    def __init__(self, limit: int, wait_seconds: float) -> None:
        """`wait_seconds` bounds the wait for sessions that other processes hold."""
        self._limit = limit
        self._wait_seconds = wait_seconds
        self._reserved = 0
        self._running = 0
        self._queue = anyio.Lock()
        self._released = anyio.Event()

    async def run(
        self, encoders: Sequence[str], encode: Callable[[], Awaitable[T]], *, is_urgent: bool
    ) -> T:
        """Calls `encode`, which opens these encoders at once, when there are sessions for them."""
        count = sum(encoder.endswith("_nvenc") for encoder in encoders)
        if not count:
            return await encode()
        if count > self._limit:
            raise NoSession(f"{count} renditions are more than TRANSCODER_NVENC_SESSIONS.")
        async with self._reserve(count, is_urgent):
            waited = 0.0
            while waited < self._wait_seconds:
                self._running += 1
                try:
                    return await encode()
                except RunFailed as error:
                    if not is_refusal(error):
                        raise
                finally:
                    self._running -= 1
                await anyio.sleep(pause := random.uniform(*_PAUSE_SECONDS))
                if not self._running:  # Otherwise sessions are sure to come free.
                    waited += pause
        raise NoSession(
            f"The driver keeps refusing {count} NVENC sessions. Lower TRANSCODER_NVENC_SESSIONS"
            " to this worker's share of the card's limit."
        )

    @asynccontextmanager
    async def _reserve(self, count: int, is_urgent: bool) -> AsyncIterator[None]:
        """Chunks go in order, so that no ladder starves, and leave a session for a viewer."""
        limit = self._limit if is_urgent else max(self._limit - 1, count)
        async with nullcontext() if is_urgent else self._queue:
            while self._reserved + count > limit:
                await self._released.wait()
        self._reserved += count
        try:
            yield
        finally:
            self._reserved -= count
            self._released.set()
            self._released = anyio.Event()
