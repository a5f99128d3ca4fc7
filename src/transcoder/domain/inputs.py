"""How a payload names its input."""

from uuid import UUID

from msgspec import Struct


class Input(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Where a job's input comes from."""

    job_id: UUID | None = None
