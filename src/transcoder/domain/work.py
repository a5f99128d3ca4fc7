"""What a job type hands to the queue. Values typed `Any` are whatever msgspec encodes as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from transcoder.domain.segments import Track


class StoredFile(Struct, frozen=True):
    key: str
    bytes: int


class Publication(Struct, frozen=True):
    """A stored file that is served at `/api/jobs/{id}/files/{path}`."""

    path: str
    content_type: str
    content: StoredFile
    is_early: bool = False  # It is served before the job completes.


class Output(Struct, frozen=True, kw_only=True, rename="camel"):
    """An entry of `result.outputs`. A job type adds its own fields in a subclass."""

    name: str
    kind: str
    path: str
    bytes: int  # Of the file at `path`.
    total_bytes: int = 0  # With the files that it refers to, such as segments. Defaults to `bytes`.

    def __post_init__(self) -> None:
        force_setattr(self, "total_bytes", self.total_bytes or self.bytes)


class Step(Struct, frozen=True, kw_only=True):
    """One task of a plan. It waits for all earlier stages, and for the steps named in `after`.

    A key is a path, and names that step and all below it: `video` also names `video/3`.
    """

    kind: str
    key: str | None = None  # By default its kind, a slash and its number in the job.
    after: tuple[str, ...] = ()
    stage: int = 1
    rank: int = 0  # Of the steps that are ready, the lowest rank starts first, then plan order.
    params: Any = None
    needs: tuple[str, ...] = ()  # Only a worker with all of these capabilities takes it.
    weight: float = 1.0  # Its share of the job's progress.
    phase: str = "processing"


class Plan(Struct, frozen=True):
    """Adds steps to the job. The one that finishes last returns the job's result.

    The steps named in `replaces` are removed first, with all that they made. So is one that has
    the key of a new step. The empty key names every step.
    """

    steps: Sequence[Step]
    shared: Any = None  # For every step to read. None leaves it as it is.
    replaces: tuple[str, ...] = ()


class Result(Struct, frozen=True, kw_only=True):
    """Completes the job. The fields of `details` appear in `result`, beside `outputs`."""

    outputs: Sequence[Any] | None = None  # By default, one for each published file.
    details: Any = None
    media_seconds: float | None = None  # The length of what was encoded, for the speed metric.
    # For the account's usage.
    input_seconds: float = 0
    output_seconds: float = 0


class PlannedTrack(Struct, frozen=True):
    track: Track
    seconds: Sequence[float] = ()
    step: Step | None = None  # Makes a segment that a viewer asks for.


class InitSegment(Struct, frozen=True):
    track: Track
    codecs: str
    file: StoredFile


class Segment(Struct, frozen=True):
    track: Track
    number: int
    file: StoredFile


@dataclass
class TaskOutput:
    """All that a task made. It is recorded in one transaction, and only if the task succeeds."""

    value: Any = None
    files: dict[str, Publication] = field(default_factory=dict)
    tracks: list[PlannedTrack] = field(default_factory=list)
    init_segments: list[InitSegment] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    counters: Counter[str] = field(default_factory=Counter)
