"""File locks. The kernel frees one when its last holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio


@contextmanager
def lock_file(path: Path) -> Iterator[int]:
    """A descriptor that is not locked yet. Closing it, and every copy of it, frees the lock."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def wait_for_lock(descriptor: int, *, every: float) -> None:
    # A thread blocked in flock could not be cancelled.
    while not try_lock(descriptor):  # noqa: ASYNC110
        await anyio.sleep(every)
