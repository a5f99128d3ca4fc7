"""The body of `POST /api/jobs`."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from transcoder.domain.inputs import Url
from transcoder.domain.jobs import Priority
from transcoder.domain.validation import described

# Postgres text cannot hold a NUL.
NO_NUL = described(r"^[^\x00]*$", "text with no NUL")
Name = Annotated[str, Meta(min_length=1, max_length=255, pattern=NO_NUL)]
CURSOR = described(r"^[0-9]{1,18}$", "the `nextCursor` of an earlier reply")
Seconds = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class Submission(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    job_type: Name = "transcode"
    payload: dict[str, Any] = {}
    priority: Priority = Priority.NORMAL
    max_retries: Annotated[int, Meta(ge=0, le=100)] = 3
    external_id: Name | None = None
    metadata: dict[str, Any] | None = None
    webhook_url: Url | None = None
    ttl_seconds: Annotated[
        Seconds | None, Meta(description="Delete the job and its files this long after it ends.")
    ] = None

    def __post_init__(self) -> None:
        # Only stored, so kept encoded once it is validated: parsed, it can be 25 times as large.
        if isinstance(self.metadata, dict):
            msgspec.structs.force_setattr(self, "metadata", Raw(msgspec.json.encode(self.metadata)))
