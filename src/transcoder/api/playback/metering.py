"""Counts the bytes that are sent of a job's files, for its account's usage."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import cast

from litestar.response import Stream

from transcoder.api.state import Request, api_of
from transcoder.domain.jobs import Job


def metered(request: Request, job: Job, reply: Stream) -> Stream:
    meter, body = api_of(request).delivered, cast(AsyncGenerator[bytes], reply.iterator)

    async def counted() -> AsyncGenerator[bytes]:
        async with aclosing(body):
            async for chunk in body:
                meter.add(job.owner_id, len(chunk))
                yield chunk

    reply.iterator = counted()
    return reply
