"""Keeps space in storage for the results of the jobs that were accepted already."""

from collections.abc import AsyncIterable, AsyncIterator

from transcoder.app.services import Services
from transcoder.domain.errors import Refused

_CHECK_EVERY = 16 << 20


async def require_disk_space(services: Services, size: int) -> None:
    free = await services.storage.free_bytes()
    if free is not None and free - size < services.min_free_bytes:
        raise Refused("storage_full", "There is too little free space for this input.")


async def checking_disk_space(
    services: Services, chunks: AsyncIterable[bytes]
) -> AsyncIterator[bytes]:
    """Checks the free space periodically, since other uploads use it too."""
    unchecked = 0
    async for chunk in chunks:
        yield chunk
        unchecked += len(chunk)
        if unchecked >= _CHECK_EVERY:
            await require_disk_space(services, 0)
            unchecked = 0
