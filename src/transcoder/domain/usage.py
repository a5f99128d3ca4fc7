"""What an account has used."""

from datetime import date
from typing import Annotated
from uuid import UUID

from msgspec import Meta, Struct


class Usage(Struct, frozen=True, kw_only=True, rename="camel"):
    account: Annotated[str | None, Meta(description="Null for work that was sent with no key.")]
    account_id: UUID | None
    day: Annotated[date | None, Meta(description="In UTC. Null in the total of a period.")]
    jobs: Annotated[int, Meta(description="Those that completed.")]
    failed_jobs: Annotated[int, Meta(description="Dead letters included.")]
    input_seconds: Annotated[float, Meta(description="The length of those jobs' inputs.")]
    output_seconds: Annotated[
        float, Meta(description="The length of their `hls`, `video` and `audio` outputs.")
    ]
    cpu_seconds: Annotated[float, Meta(description="Of every attempt, failed ones included.")]
    stored_bytes: Annotated[int, Meta(description="At the end of the day or the period.")]
    delivered_bytes: Annotated[
        int, Meta(description="It lags by a few seconds, and lacks what a cache answered.")
    ]
