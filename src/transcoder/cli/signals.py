"""Runs a long-lived command, and owns its signals."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

import anyio
from loguru import logger

from transcoder.domain.errors import SetupError, Unavailable, first_of


@dataclass
class Lifetime:
    stop: anyio.Event = field(default_factory=anyio.Event)  # The first signal.
    hurry: anyio.Event = field(default_factory=anyio.Event)  # The second.
    has_started: bool = False  # Until then there is nothing to drain, so a signal just cancels.


def run(main: Callable[[Lifetime], Awaitable[None]]) -> None:
    try:
        anyio.run(_supervise, main, backend_options={"use_uvloop": True})
    except* (SetupError, Unavailable) as group:
        problem = str(first_of(group))
    else:
        return
    raise SetupError(problem)


async def _supervise(main: Callable[[Lifetime], Awaitable[None]]) -> None:
    life = Lifetime()

    async def listen(signals: AsyncIterator[signal.Signals]) -> None:
        async for _ in signals:
            if life.stop.is_set():
                life.hurry.set()
                continue
            logger.info("Stopping")
            life.stop.set()
            if not life.has_started:
                tasks.cancel_scope.cancel()

    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    stoppers = (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP]))
    with anyio.open_signal_receiver(*stoppers) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen, signals)
            await main(life)
            tasks.cancel_scope.cancel()
