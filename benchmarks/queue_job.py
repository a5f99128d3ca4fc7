"""A job type that does nothing, so that what is measured is the queue."""

import time

import anyio
from msgspec import Struct

from transcoder.plugin import job_type


class Nothing(Struct):
    seconds: float = 0  # How long it holds its slot.


async def start(context):
    started_at = time.time()
    if context.payload.seconds:
        await anyio.sleep(context.payload.seconds)
    return {"startedAt": started_at}


NOTHING = job_type("nothing", Nothing, takes_input=False)(start)
