"""The limit on open files, which connections share with jobs."""

import resource
from contextlib import suppress

from loguru import logger

_RESERVED = 128
# A request has a socket and a file. The third is for idle sockets, jobs and webhooks.
_PER_CONNECTION = 3


def raise_file_limit(connections: int) -> int:
    """Raises the soft limit, and returns how many of the connections then fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return connections
    # Not the hard limit itself, which can be a billion: some programs close every possible file.
    wanted = max(4096, _RESERVED + _PER_CONNECTION * connections)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft < allowed:
        with suppress(OSError, ValueError):  # The system may have a lower limit of its own.
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            soft = allowed
    fitting = max(1, (soft - _RESERVED) // _PER_CONNECTION)
    if fitting < connections:
        logger.info("The limit of {:,} open files allows {:,} connections", soft, fitting)
    return min(connections, fitting)
