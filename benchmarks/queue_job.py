"""A job type that does nothing, so that what is measured is the queue."""

import time

from msgspec import Struct

from transcoder.app.jobtype import JobType
from transcoder.domain.work import Result


class Nothing(Struct):
    pass


async def start(context):
    return Result(details={"startedAt": time.time()})


NOTHING = JobType(name="nothing", payload=Nothing, takes_input=False, start=start)
