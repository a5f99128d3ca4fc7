"""What a job type hands to the queue. Values typed `Any` are whatever msgspec encodes as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr


class StoredFile(Struct, frozen=True):
    key: str
    bytes: int


class Publication(Struct, frozen=True):
    """A file served at `/api/jobs/{id}/files/{path}`. Short text is kept in the database."""

    path: str
    content_type: str
    content: StoredFile | str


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
    """One task of a plan. Steps start in the order given, each once all earlier stages are done."""

    kind: str
    stage: int = 1
    params: Any = None
    needs: tuple[str, ...] = ()  # Only a worker with all of these capabilities takes it.
    weight: float = 1.0  # Its share of the job's progress.
    phase: str = "processing"


class Plan(Struct, frozen=True):
    """Splits the job into steps, the last of which returns a `Result`. All can read `shared`."""

    steps: Sequence[Step]
    shared: Any = None


class Part(Struct, frozen=True):
    """What one step made. Its `files` join the result, and are served early under a `Preview`."""

    value: Any = None
    files: Sequence[Publication] = ()


class Replan(Struct, frozen=True):
    """Throws the plan and its parts away and starts the job again, with `hint` as the params."""

    hint: Any = None


class Result(Struct, frozen=True, kw_only=True):
    """Completes the job. The fields of `details` appear in `result`, beside `outputs`."""

    outputs: Sequence[Output] = ()
    files: Sequence[Publication] = ()
    details: Any = None
    playback_path: str | None = None
    media_seconds: float | None = None  # The length of what was encoded, for the speed metric.


class Preview(Struct, frozen=True, kw_only=True):
    """What a job shows before it ends. Each preview replaces the one before."""

    files: Sequence[Publication] = ()
    playback_path: str | None = None  # Setting it makes the job `playable`.
    counters: Mapping[str, int] = {}  # Shown as the job's `counters`.


Outcome = Plan | Part | Replan | Result
