"""Measures the processor time of child processes, and charges it to the task that ran them.

The event loop reaps a child and discards its resource usage. What remains is this process's total
for all reaped children, so each rise of that total is the time of the children that just ended.
Samples tell apart those that end together.
"""

import asyncio
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from transcoder.concurrency.sandbox.process import Process

_SAMPLE_SECONDS = 0.25


class Meter(Protocol):
    cpu_seconds: float


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metering(meter: Meter | None) -> Iterator[None]:
    """Charges `meter` for the children that are started in the block."""
    token = _meter.set(meter)
    try:
        yield
    finally:
        _meter.reset(token)


def charge(seconds: float) -> None:
    if (meter := _meter.get()) is not None:
        meter.cpu_seconds += max(seconds, 0)


def seconds_of(pid: int) -> float:
    """What a running process has used so far, or 0 if the system does not say."""
    if sys.platform == "linux":
        with suppress(OSError):
            return time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid(3) makes the id.
    return 0


@dataclass
class _Child:
    meter: Meter | None
    sampled: float = 0


class _Children:
    def __init__(self) -> None:
        self._running: dict[Process, _Child] = {}
        self._settled = 0.0

    @contextmanager
    def measuring(self, process: Process) -> Iterator[None]:
        """The block must not end before the process has been waited for."""
        loop = asyncio.get_running_loop()
        child = self._running[process] = _Child(_meter.get())

        timer: asyncio.TimerHandle | None = None

        def sample() -> None:
            nonlocal timer
            self.settle()
            if process.returncode is None:
                child.sampled = max(child.sampled, seconds_of(process.pid))
                timer = loop.call_later(_SAMPLE_SECONDS, sample)

        if child.meter is not None:
            timer = loop.call_later(_SAMPLE_SECONDS, sample)
        try:
            yield
        finally:
            if timer is not None:
                timer.cancel()
            self.settle()
            self._running.pop(process, None)

    def settle(self) -> None:
        """A rise with no child that has ended is that of some other process, and is dropped."""
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        total = usage.ru_utime + usage.ru_stime
        rise, self._settled = total - self._settled, total
        ended = [
            self._running.pop(each) for each in list(self._running) if each.returncode is not None
        ]
        unsampled = max(rise - sum(child.sampled for child in ended), 0)
        for child in ended:
            if child.meter is not None:
                child.meter.cpu_seconds += child.sampled + unsampled / len(ended)


children = _Children()
