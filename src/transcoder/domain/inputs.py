"""How a payload names its input."""

from typing import Annotated
from uuid import UUID

from msgspec import Meta, Struct

Url = Annotated[str, Meta(max_length=8192)]


class Input(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Where a job's input comes from. Give one."""

    upload_id: Annotated[UUID | None, Meta(description="A finished tus upload.")] = None
    url: Annotated[Url | None, Meta(description="http(s), or s3 under an allowed prefix.")] = None
    job_id: Annotated[UUID | None, Meta(description="The job whose source to use.")] = None
