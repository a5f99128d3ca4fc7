"""The limit on an account's open event streams. Redis adds up those of every `serve`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from uuid import UUID, uuid4

import anyio

from transcoder.broker.broker import Broker
from transcoder.domain.accounts import Account
from transcoder.domain.errors import BrokerUnavailable, Refused

_RENEW_SECONDS = 5
_LIFE_SECONDS = 15  # Of the count of a `serve` that has died, and of a stream that never began.


class StreamLimit:
    """While Redis is down, each `serve` applies the limit to its own streams."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._id = uuid4().hex
        # By account: when each stream stops counting, or None once it has begun.
        self._open: dict[UUID, dict[object, float | None]] = {}
        self._closed = anyio.Event()

    async def admit(
        self, account: Account | None, frames: AsyncGenerator[bytes]
    ) -> AsyncGenerator[bytes]:
        if account is None:
            return frames
        ticket, streams = object(), self._open.setdefault(account.id, {})
        streams[ticket] = anyio.current_time() + _LIFE_SECONDS
        limit, count = account.max_event_streams, len(streams)
        if limit is not None and count <= limit:
            with suppress(BrokerUnavailable):
                count += await self._broker.count_streams(
                    self._id, {account.id: count}, _LIFE_SECONDS
                )
        if limit is not None and count > limit:
            self._close(account.id, ticket)
            raise Refused("too_many_streams", f"This account may have {limit} event streams open.")
        return self._holding(account.id, ticket, frames)

    async def run(self) -> None:
        while True:
            with anyio.move_on_after(_RENEW_SECONDS):
                await self._closed.wait()
            self._closed, now, counts = anyio.Event(), anyio.current_time(), {}
            for account_id, streams in list(self._open.items()):
                for ticket in [each for each, until in streams.items() if until and until < now]:
                    del streams[ticket]
                counts[account_id] = len(streams)
                if not streams:
                    del self._open[account_id]
            if counts:
                with suppress(BrokerUnavailable):
                    await self._broker.count_streams(self._id, counts, _LIFE_SECONDS)
                await anyio.sleep(0.1)

    async def _holding(
        self, account_id: UUID, ticket: object, frames: AsyncGenerator[bytes]
    ) -> AsyncGenerator[bytes]:
        self._open.setdefault(account_id, {})[ticket] = None
        try:
            async with aclosing(frames):
                async for frame in frames:
                    yield frame
        finally:
            self._close(account_id, ticket)

    def _close(self, account_id: UUID, ticket: object) -> None:
        self._open.get(account_id, {}).pop(ticket, None)
        self._closed.set()
