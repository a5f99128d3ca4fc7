"""What a plug-in imports to add a job type. docs/plugins.md is its manual.

The names in `__all__` keep working in every later release. The rest of the package may change.
"""

import asyncio
import inspect
import mimetypes
import re
import shutil
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar
from uuid import UUID, uuid4

import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct
from msgspec.structs import replace

from transcoder.app import context as core
from transcoder.app.jobtype import JobType
from transcoder.domain.errors import JobFailed
from transcoder.domain.storage_keys import is_key
from transcoder.domain.work import (
    Outcome,
    Output,
    Part,
    Plan,
    Publication,
    Result,
    Step,
    StoredFile,
)

__all__ = ["Context", "JobFailed", "Plan", "Step", "job_type"]

P = TypeVar("P", bound=Struct)
T = TypeVar("T")

_NAME = re.compile(r"[a-z][a-z0-9_.-]{0,63}")


class _File(Struct, frozen=True):
    name: str
    content_type: str
    stored: StoredFile


class _Made(Struct, frozen=True):
    """What one task returned and published, as it is stored for the later ones."""

    value: Any = None
    files: tuple[_File, ...] = ()
    stage: int | None = None


class _Order(Struct, frozen=True):
    params: Any
    is_last: bool
    stage: int | None = None


class Context(Generic[P]):
    """All that a task may see and do."""

    def __init__(self, task: core.Context[P]) -> None:
        self._task = task
        self._input: Path | None = None
        self._published: dict[str, _File] = {}

    @property
    def payload(self) -> P:
        return self._task.payload

    @property
    def job_id(self) -> UUID:
        """The same each time that a task of this job runs, so it serves as an idempotency key."""
        return self._task.job_id

    @property
    def filename(self) -> str | None:
        """What the uploader called the input. Use it as a label, never as a path."""
        return self._task.filename

    @property
    def scratch(self) -> Path:
        """A directory of this task's own, removed when it ends."""
        return self._task.scratch

    async def input(self) -> Path:
        """The job's input as a local file, to be read and not changed."""
        self._input = self._input or await self._task.fetch(self._task.input)
        return self._input

    def progress(self, fraction: float) -> None:
        """Say how much of this task is done, from 0 to 1."""
        self._task.progress(fraction)

    async def publish(
        self, name: str, content: Path | bytes | str, content_type: str | None = None
    ) -> None:
        """Add a file to the job's outputs, once this task succeeds. A `str` is the text itself."""
        if not is_key(name):
            raise ValueError(
                f"{name!r} cannot name a file: use ASCII letters, digits, `_`, `-` and `.`, with"
                " `/` between folders."
            )
        if content_type is None:
            content_type = await run_sync(_content_type, name, isinstance(content, str))
        # Storage may link to the file that it is given, and the plug-in may write to its own again.
        copy = self.scratch / uuid4().hex
        await run_sync(_write, content, copy)
        self._published[name] = _File(name, content_type, await self._task.save(copy, copy.name))

    def params(self, type: type[T]) -> T:
        """The `params` of this task's `Step`."""
        return msgspec.convert(self._task.params(_Order).params, type)

    def shared(self, type: type[T]) -> T:
        """The `shared` value of the job's `Plan`."""
        return msgspec.convert(self._task.records.plan(_Made).value, type)

    def results(self, kind: str, type: type[T]) -> list[T]:
        """What the steps of one kind returned in earlier stages, in the order of the plan."""
        return [msgspec.convert(m.value, type) for m in self._task.records.parts(kind, _Made)]

    async def fetch(self, name: str) -> Path:
        """A file that an earlier stage published, as a local file to be read and not changed."""
        return await self._task.fetch(self._files()[name].stored)

    def _files(self) -> dict[str, _File]:
        records = self._task.records
        earlier = [records.shared, *(value for _, value in records.values)]
        made = [msgspec.json.decode(value, type=_Made | None) for value in earlier]
        files: dict[str, _File] = {}
        seen: set[tuple[int | None, str]] = set()
        for task in sorted(filter(None, made), key=lambda task: task.stage or 0):
            for file in task.files:
                # A later stage may replace a file. Within a stage, one of the two would be lost.
                if task.stage is not None and (task.stage, file.name) in seen:
                    reason = f"Two steps of stage {task.stage} both published {file.name!r}."
                    raise JobFailed("duplicate_output", reason)
                seen.add((task.stage, file.name))
                files[file.name] = file
        return files | self._published


Function: TypeAlias = Callable[[Context[P]], Awaitable[Any]]


def job_type(
    name: str,
    payload: type[P],
    *,
    takes_input: bool = True,
    steps: Mapping[str, Function[P]] | None = None,
) -> Callable[[Function[P]], JobType[P]]:
    """Makes a job type of an async function, which returns a JSON value or a `Plan` of `steps`.

    Name the decorated function in the entry point group `transcoder.job_types`.
    """
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a job type: it must match {_NAME.pattern}.")
    strict = _strict(payload, takes_input)
    functions = dict(steps or {})

    def decorate(function: Function[P]) -> JobType[P]:
        for each in (function, *functions.values()):
            if not inspect.iscoroutinefunction(each):
                raise TypeError(f"{each!r} must be an `async def` function.")
        return JobType(
            name=name,
            description=inspect.getdoc(function) or "",
            payload=strict,
            takes_input=takes_input,
            start=partial(_start, function),
            steps={kind: partial(_step, each) for kind, each in functions.items()},
        )

    return decorate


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


async def _start(function: Function[P], task: core.Context[P]) -> Plan | Result:
    context = Context(task)
    value = await _call(function, context)
    if not isinstance(value, Plan):
        return _result(value, context)
    last = max((step.stage for step in value.steps), default=0)
    if sum(step.stage == last for step in value.steps) != 1:
        raise ValueError("A plan's last stage must be one step, which returns the job's result.")
    steps = [replace(s, params=_Order(s.params, s.stage == last, s.stage)) for s in value.steps]
    return Plan(steps, _Made(value.shared, tuple(context._published.values())))


async def _step(function: Function[P], task: core.Context[P]) -> Outcome:
    context = Context(task)
    value = await _call(function, context)
    if isinstance(value, Plan):
        raise TypeError("Only a job type's first function may return a Plan.")
    order = task.params(_Order)
    if order.is_last:
        return _result(value, context)
    return Part(_Made(value, tuple(context._published.values()), order.stage))


async def _call(function: Function[P], context: Context[P]) -> Any:
    """Let through, either of these would stop the worker's other tasks too."""
    try:
        return await function(context)
    except SystemExit as error:
        raise RuntimeError("The job type tried to end the process.") from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("The job type awaited something that was cancelled.") from error


def _result(value: Any, context: Context[Any]) -> Result:
    details = msgspec.to_builtins(value)
    if details is not None and not isinstance(details, dict):
        details = {"value": details}
    if details and "outputs" in details:
        raise ValueError("A result cannot have a field `outputs`: it lists the published files.")
    # The last task's files lead, since the first output is what `/download` gives.
    files = (context._published | context._files()).values()
    return Result(
        outputs=[
            Output(name=f.name, kind="file", path=f.name, bytes=f.stored.bytes) for f in files
        ],
        files=[Publication(f.name, f.content_type, f.stored) for f in files],
        details=details,
    )


def _content_type(name: str, is_text: bool) -> str:
    guess, compression = mimetypes.guess_type(name)
    if guess is None or compression:
        guess = "text/plain" if is_text else "application/octet-stream"
    return guess


def _write(content: Path | bytes | str, path: Path) -> None:
    if isinstance(content, Path):
        shutil.copyfile(content, path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
