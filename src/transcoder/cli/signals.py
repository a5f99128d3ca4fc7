"""Runs a long-lived command, and owns its signals."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

import anyio
from loguru import logger

from transcoder.domain.errors import SetupError, Unavailable, first_of


@dataclass
class Lifecycle:
    stop: anyio.Event = field(default_factory=anyio.Event)  # The first signal.
    force_stop: anyio.Event = field(default_factory=anyio.Event)  # The second.
    has_started: bool = False  # Until then there is nothing to drain, so a signal just cancels.


def run(main: Callable[[Lifecycle], Awaitable[None]]) -> None:
    try:
        anyio.run(_supervise, main, backend_options={"use_uvloop": True})
    except* (SetupError, Unavailable) as group:
        problem = str(first_of(group))
    else:
        return
    raise SetupError(problem)


async def _supervise(main: Callable[[Lifecycle], Awaitable[None]]) -> None:
    lifecycle = Lifecycle()

    async def listen(signals: AsyncIterator[signal.Signals]) -> None:
        async for _ in signals:
            if lifecycle.stop.is_set():
                lifecycle.force_stop.set()
                continue
            logger.info("Stopping")
            lifecycle.stop.set()
            if not lifecycle.has_started:
                tasks.cancel_scope.cancel()

    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    stop_signals = (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP]))
    with anyio.open_signal_receiver(*stop_signals) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen, signals)
            await main(lifecycle)
            tasks.cancel_scope.cancel()
