"""Downloads an input, within limits on size and time."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import anyio

from transcoder.domain.addresses import AddressPolicy
from transcoder.domain.errors import JobFailed, Refused
from transcoder.domain.sizes import size_text
from transcoder.outbound.settings import OutboundSettings
from transcoder.outbound.web import Download


async def download(
    address_policy: AddressPolicy, settings: OutboundSettings, max_bytes: int, url: str
) -> AsyncGenerator[bytes]:
    def check_size(size: int) -> None:
        if size > max_bytes:
            raise JobFailed("input_too_large", f"An input may have {size_text(max_bytes)} at most.")

    try:  # Again, since this worker's settings may be stricter than the API's.
        address_policy.check(url, "payload.input.url", ("http", "https", "s3"))
    except Refused as refusal:
        raise JobFailed(refusal.code, refusal.reason) from None
    if url.lower().startswith("s3:"):
        from transcoder.outbound.buckets import read_object

        chunks = read_object(url, settings, check_size)
    else:
        chunks = Download(address_policy, settings, url, check_size).chunks()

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
            check_size(size)
            yield chunk
