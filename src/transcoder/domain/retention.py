"""Retention periods. By default nothing expires."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

_Seconds = Annotated[float, Meta(ge=0, le=100 * 366 * 24 * 3600)]


class FileState(StrEnum):
    """What the database says of a stored file."""

    NEEDED = "needed"
    ABANDONED = "abandoned"  # A row records that it should go.
    ORPHANED = "orphaned"  # No row accounts for it.


class Retention(Struct, frozen=True, kw_only=True):
    keep_sources_seconds: Annotated[
        _Seconds | None, Meta(description="How long a source stays after its last job has ended.")
    ] = None
    keep_results_seconds: Annotated[
        _Seconds | None, Meta(description="How long a completed job's files stay.")
    ] = None
    keep_jobs_seconds: Annotated[
        _Seconds | None, Meta(description="How long an ended job stays, before it is deleted.")
    ] = None
    stray_sweep_seconds: Annotated[
        float, Meta(gt=0, description="How often storage is searched for files written too late.")
    ] = 6 * 3600
