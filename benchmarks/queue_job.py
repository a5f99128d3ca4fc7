"""A job type that does nothing, so that what is measured is the queue."""

import time

from msgspec import Struct

from transcoder.plugin import job_type


class Nothing(Struct):
    pass


async def start(context):
    return {"startedAt": time.time()}


NOTHING = job_type("nothing", Nothing, takes_input=False)(start)
