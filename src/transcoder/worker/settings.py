from typing import Annotated

from msgspec import Meta, Struct


class WorkerSettings(Struct, frozen=True, kw_only=True):
    drain_seconds: Annotated[
        float, Meta(ge=0, description="How long running tasks may go on after SIGTERM or Ctrl-C.")
    ] = 3
    min_scratch_bytes: Annotated[
        int, Meta(ge=0, description="A worker with less free space than this takes no work.")
    ] = 16_000_000
