"""Downloads an input, within limits on size and time."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import anyio

from transcoder.domain.addresses import AddressPolicy
from transcoder.domain.errors import JobFailed, Refused
from transcoder.outbound.settings import OutboundSettings
from transcoder.outbound.web import Download


async def download(
    reach: AddressPolicy, settings: OutboundSettings, max_bytes: int, url: str
) -> AsyncGenerator[bytes]:
    def require_fitting(size: int) -> None:
        if size > max_bytes:
            raise JobFailed("input_too_large", f"An input may have {max_bytes:,} bytes at most.")

    try:  # Again, since this worker's settings may be stricter than the API's.
        reach.check(url, "payload.input.url", ("http", "https", "s3"))
    except Refused as refusal:
        raise JobFailed(refusal.code, refusal.reason) from None
    if url.lower().startswith("s3:"):
        from transcoder.outbound.buckets import read_object

        chunks = read_object(url, settings, require_fitting)
    else:
        chunks = Download(reach, settings, url, require_fitting).chunks()

    deadline = anyio.current_time() + settings.download_seconds
    size = 0
    async with aclosing(chunks):
        while True:
            with anyio.move_on_at(deadline) as wait:
                chunk = await anext(chunks, None)
            if wait.cancelled_caught:
                took = f"more than {settings.download_seconds:g} seconds"
                raise JobFailed("input_unreachable", f"Downloading the input took {took}.")
            if chunk is None:
                return
            size += len(chunk)
            require_fitting(size)
            yield chunk
