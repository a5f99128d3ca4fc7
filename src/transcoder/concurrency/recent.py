"""A cache of rows that are never more than a moment old, at one query for all of them."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from transcoder.concurrency.single_flight import SingleFlight

K = TypeVar("K")
V = TypeVar("V")

_IDLE_SECONDS = 30  # A player asks for a segment more often than this.


@dataclass(slots=True)
class _Entry(Generic[V]):
    value: V | None
    read_at: float  # When its read began.
    used_at: float


class Recent(Generic[K, V]):
    """Whoever finds a value too old reads again every key that is in use.

    So the number of reads depends on `max_age`, and not on the number of callers.
    """

    def __init__(self, read: Callable[[list[K]], Awaitable[Mapping[K, V]]], max_age: float) -> None:
        self._read = read
        self._max_age = max_age
        self._entries: dict[K, _Entry[V]] = {}
        self._flight = SingleFlight(self._refresh)
        self._all_read_at = self._expired_at = -math.inf

    async def get(self, key: K, *, fresh: bool = False) -> V | None:
        """A `fresh` value was read after this call began."""
        now = time.monotonic()
        if entry := self._entries.get(key):
            entry.used_at = now
            if not fresh and self._is_current(entry.read_at, now):
                return entry.value
        return await self._flight.get(key)

    def expire(self) -> None:
        """No value that was read, or is being read, is used again."""
        self._expired_at = time.monotonic()

    def _is_current(self, read_at: float, now: float) -> bool:
        return read_at > max(self._expired_at, now - self._max_age)

    async def _refresh(self, keys: list[K]) -> Mapping[K, V]:
        now = time.monotonic()
        if not self._is_current(self._all_read_at, now):
            self._all_read_at = now
            entries = self._entries.items()
            self._entries = {key: e for key, e in entries if e.used_at > now - _IDLE_SECONDS}
            keys = [*{*keys, *self._entries}]
        found = await self._read(keys)
        for key in keys:
            entry = self._entries.setdefault(key, _Entry(None, now, now))
            if entry.read_at <= now:  # A slow read must not replace a later one.
                entry.value, entry.read_at = found.get(key), now
        return found
