"""The interface between the queue and a kind of work."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from transcoder.app.context import Context, P, Records
from transcoder.domain.work import Outcome, Plan, Preview, Result


@dataclass(frozen=True)
class Host:
    """What a job type may ask of the machine that it runs on."""

    program: Callable[[str], Awaitable[Path]]  # Finds a program by name, or installs it once.
    cache: Path  # A directory for what is worth keeping between runs.
    cores: int


async def _no_capabilities() -> Iterable[str]:
    return ()


@dataclass(frozen=True, kw_only=True)
class JobType(Generic[P]):
    """`start` does the whole job and returns a `Result`, or returns a `Plan` of `steps`.

    Any of them may run more than once. They raise `JobFailed` to end the job for good; every
    other exception is retried.
    """

    name: str
    description: str = ""
    # A msgspec struct. The queue reads `payload.input` itself, so the struct leaves it out.
    payload: type[P]
    takes_input: bool = True
    start: Callable[[Context[P]], Awaitable[Plan | Result]]
    start_phase: str = "processing"
    steps: Mapping[str, Callable[[Context[P]], Awaitable[Outcome]]] = field(default_factory=dict)

    # Runs at submit. Raises `Refused`, or returns the payload that the tasks will see.
    accept: Callable[[P], P] = lambda payload: payload
    # The capabilities that a worker must have to run `start`.
    needs: Callable[[P], Iterable[str]] = lambda payload: ()
    # Runs once as a worker starts, and says what it can do.
    capabilities: Callable[[], Awaitable[Iterable[str]]] = _no_capabilities
    # Pure and quick: it runs in the transaction that records a plan or a part.
    preview: Callable[[Records], Preview] | None = None
    # Each is listed by `GET /api/presets`, and has at least a `name`.
    presets: tuple[Any, ...] = ()


JobTypes = Mapping[str, JobType[Any]]
