"""Callers that ask at the same time share one read, so a burst costs a few queries."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

import anyio

from transcoder.domain.errors import Unavailable

K = TypeVar("K")
V = TypeVar("V")

_TIMEOUT_SECONDS = 0.1  # A read that hangs holds up the next one for no longer.


@dataclass
class _Batch(Generic[K, V]):
    keys: set[K]
    found: Mapping[K, V] | None = None
    outage: Unavailable | None = None
    done: anyio.Event = field(default_factory=anyio.Event)


class Locks(Generic[K]):
    """A lock for each key, which exists only while it is in use."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[K, asyncio.Lock] = WeakValueDictionary()

    def of(self, key: K) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


class WeakCache(Generic[K, V]):
    """One copy of an immutable value, kept for as long as any caller holds it."""

    def __init__(self) -> None:
        self._values: WeakValueDictionary[K, V] = WeakValueDictionary()
        self._locks = Locks[K]()

    async def get(self, key: K, read: Callable[[], Awaitable[V]]) -> V:
        async with self._locks.of(key):
            if (value := self._values.get(key)) is None:
                value = self._values[key] = await read()
            return value


class SingleFlight(Generic[K, V]):
    """A lone caller reads at once. Those that arrive during a read share the next one.

    This is no cache: nobody joins a read that has begun, so no result predates its call.
    """

    def __init__(self, read: Callable[[list[K]], Awaitable[Mapping[K, V]]]) -> None:
        self._read = read
        self._running: _Batch[K, V] | None = None
        self._next: _Batch[K, V] | None = None

    async def get(self, key: K) -> V | None:
        if (batch := self._next) is None:
            batch = _Batch({key})
            await self._lead(batch)
        else:
            batch.keys.add(key)
            await batch.done.wait()
        if batch.outage is not None:
            raise batch.outage
        if batch.found is None:  # The leader was cancelled, or failed on another caller's key.
            return (await self._read([key])).get(key)
        return batch.found.get(key)

    async def _lead(self, batch: _Batch[K, V]) -> None:
        try:
            await self._gather(batch)
            self._running = batch
            batch.found = await self._read(list(batch.keys))
        except Unavailable as outage:
            batch.outage = outage
        except Exception:
            if len(batch.keys) == 1:
                raise
        finally:
            batch.done.set()
            if self._running is batch:
                self._running = None

    async def _gather(self, batch: _Batch[K, V]) -> None:
        if self._running is None:
            return
        self._next = batch
        try:
            with anyio.move_on_after(_TIMEOUT_SECONDS):
                await self._running.done.wait()
        finally:
            self._next = None
