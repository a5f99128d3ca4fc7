"""Defines a job type, and runs one of its functions."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias

import msgspec
from msgspec import Struct

from transcoder.domain.additions import Entry, Parent
from transcoder.domain.segments import Track
from transcoder.domain.work import Output, Plan, Step, TaskOutput
from transcoder.plugin.context import Context, P

Function: TypeAlias = Callable[[Context[P]], Awaitable[Any]]

_NAME = re.compile(r"[a-z][a-z0-9_.-]{0,63}")


async def _no_capabilities() -> Iterable[str]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Additions(Generic[P]):
    """Lets a job's outputs be added to, replaced and removed once it has completed."""

    accept: Callable[[P, Parent], P]  # In place of the job type's own.
    needs_input: Callable[[P], bool]  # If not, it can run after the parent's source has expired.
    # Those that the job's stream should list, given all of its outputs.
    subtitle_tracks: Callable[[Sequence[Entry]], Sequence[Track]]


@dataclass(frozen=True, kw_only=True)
class JobType(Generic[P]):
    name: str
    description: str
    payload: type[P]  # The queue reads `payload.input` itself, so the struct leaves it out.
    takes_input: bool
    start: Function[P]
    steps: Mapping[str, Function[P]] = field(default_factory=dict)

    # These are `job_type`'s further options.
    start_phase: str = "processing"
    # Runs at submit. Raises `Refused`, or returns the payload that the tasks will see.
    accept: Callable[[P], P] = lambda payload: payload
    # The capabilities that a worker must have to run `start`.
    needs: Callable[[P], Iterable[str]] = lambda payload: ()
    # Runs once as a worker starts, and says what it can do.
    capabilities: Callable[[], Awaitable[Iterable[str]]] = _no_capabilities
    # Each is listed by `GET /api/presets`, and has at least a `name`.
    presets: tuple[Any, ...] = ()
    # For `/openapi.json`: the struct of a result's `details`, and those of its `outputs`.
    details: type[Struct] | None = None
    outputs: Sequence[type[Output]] = ()
    # The TRANSCODER_* variables that it reads, which would otherwise count as misspelt.
    settings: tuple[str, ...] = ()
    additions: Additions[P] | None = None  # No part of the interface for plug-ins.

    async def run(self, kind: str | None, context: Context[P]) -> TaskOutput:
        """Runs the step of that kind, or with None the first function."""
        try:
            value = await (self.start if kind is None else self.steps[kind])(context)
        # Either of these would otherwise stop the worker's other tasks too.
        except SystemExit as error:
            raise RuntimeError("The job type tried to end the process.") from error
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise RuntimeError("The job type awaited something that was cancelled.") from error
        if kind is None and isinstance(value, Plan) and len(_final_steps(value.steps)) != 1:
            raise ValueError("A plan must end in one step, which returns the job's result.")
        context.output.value = value
        return context.output


JobTypes = Mapping[str, JobType[Any]]


def job_type(
    name: str,
    payload: type[P],
    *,
    takes_input: bool = True,
    steps: Mapping[str, Function[P]] | None = None,
    **options: Any,
) -> Callable[[Function[P]], JobType[P]]:
    """Makes a job type of an async function, which returns a JSON value or a `Plan` of `steps`.

    Name the decorated function in the entry point group `transcoder.job_types`. `JobType` lists
    the `options`.
    """
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a job type: it must match {_NAME.pattern}.")
    strict = _strict(payload, takes_input)

    def decorate(function: Function[P]) -> JobType[P]:
        for each in (function, *(steps or {}).values()):
            if not inspect.iscoroutinefunction(each):
                raise TypeError(f"{each!r} must be an `async def` function.")
        return JobType(
            name=name,
            description=inspect.getdoc(function) or "",
            payload=strict,
            takes_input=takes_input,
            start=function,
            steps=dict(steps or {}),
            **options,
        )

    return decorate


def _final_steps(steps: Sequence[Step]) -> list[Step]:
    """Those of the last stage that no step waits for."""
    last = max((step.stage for step in steps), default=0)
    awaited = tuple({f"{key}/" for step in steps for key in step.after})
    return [
        step
        for seq, step in enumerate(steps)
        if step.stage == last and not f"{step.key or f'{step.kind}/{seq}'}/".startswith(awaited)
    ]


def _strict(payload: type[P], takes_input: bool) -> type[P]:
    """The struct, refusing unknown fields by name as the rest of the API does."""
    if not (isinstance(payload, type) and issubclass(payload, Struct)):
        raise TypeError(f"The payload must be a subclass of msgspec.Struct, and is {payload!r}.")
    if takes_input and "input" in payload.__struct_encode_fields__:
        raise TypeError("`input` is the queue's field: leave it out, and call `context.input()`.")
    if payload.__struct_config__.forbid_unknown_fields:
        return payload
    strict: Any = msgspec.defstruct(
        payload.__name__,
        [],
        bases=(payload,),
        module=payload.__module__,
        namespace={"__doc__": payload.__doc__},
        forbid_unknown_fields=True,
    )
    return strict  # type: ignore[no-any-return]
