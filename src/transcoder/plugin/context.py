"""All that a running task may see and do."""

import math
import mimetypes
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, Protocol, TypeVar
from uuid import UUID, uuid4

import anyio
import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct

from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.additions import Parent
from transcoder.domain.errors import AttemptFailed, StorageUnavailable
from transcoder.domain.inputs import Input, InputFile
from transcoder.domain.segments import IndexedTrack, Track
from transcoder.domain.storage_keys import attempt_prefix, is_key
from transcoder.domain.work import (
    InitSegment,
    PlannedTrack,
    Publication,
    Segment,
    Step,
    StoredFile,
    TaskOutput,
)
from transcoder.media.ffmpeg.log import Progress
from transcoder.media.ffmpeg.run import Runner
from transcoder.storage.base import Storage
from transcoder.storage.relay import InputRelay
from transcoder.storage.self_test import try_writing

P = TypeVar("P", bound=Struct)
T = TypeVar("T")

BACKGROUND_NICENESS = 15  # The API, the leases and a viewer's segment get the processor first.


@dataclass(frozen=True)
class Host:
    """The machine that a job type runs on."""

    program: Callable[[str], Awaitable[Path]]  # Finds a program by name, or installs it once.
    cache: Path  # A directory for what is worth keeping between runs.
    cores: int
    may_download: bool = True  # Whether what is missing may be fetched into `cache`.

    async def runner(self) -> Runner:
        ffmpeg, ffprobe = await self.program("ffmpeg"), await self.program("ffprobe")
        return Runner(ffmpeg_path=ffmpeg, ffprobe_path=ffprobe, niceness=BACKGROUND_NICENESS)


class SegmentIndex(Protocol):
    """Reads a job's stream as it is now."""

    async def tracks(self) -> list[IndexedTrack]: ...

    async def encoded(self, track: Track, numbers: range) -> set[int]:
        """Those of these segments that are in the index."""


@dataclass(kw_only=True)
class Context(Generic[P]):
    job_id: UUID  # The same on every run, so it serves as an idempotency key.
    payload: P
    filename: str | None = None  # The uploader's text: a label, never a path or an argument.
    host: Host
    source: StoredFile | None = None
    inputs: Mapping[Input, InputFile] = field(default_factory=dict)  # Those inside the payload.
    threads: Callable[[], int] = lambda: 1  # This task's fair share of the cores, right now.
    progress: Callable[[float], None] = lambda fraction: None  # Of this task, from 0 to 1.
    # Takes a command and the end of its log, without secrets. The attempt keeps the last.
    record: Callable[[str, str], None] = lambda command, log: None
    index: SegmentIndex
    segment: int | None = None  # The number of the segment that a viewer needs from this task.
    niceness: int = BACKGROUND_NICENESS  # For its subprocesses. Lower if a viewer is waiting.

    # The fields below are the worker's, and are no part of the interface.
    parent: Parent | None = None  # If this job is an addition.
    attempt_id: UUID
    use_scratch: Callable[[], Path]
    storage: Storage
    relay: InputRelay
    raw_params: bytes = b"null"
    raw_shared: bytes = b"null"
    raw_results: Sequence[tuple[str, bytes]] = ()
    is_last_attempt: bool = True  # The task has no retry left.
    find_published: Callable[[str], Awaitable[Publication | None]]
    save_failed: Callable[[], None] = lambda: None  # Called before each wait for storage.
    save_seconds: float = math.inf  # How long one file may fail while storage is writable.
    output: TaskOutput = field(default_factory=TaskOutput, init=False)
    has_saved: bool = field(default=False, init=False)
    _downloads: dict[str, Path] = field(default_factory=dict, init=False)
    _located: set[str] = field(default_factory=set, init=False)

    @property
    def scratch(self) -> Path:
        """An empty directory, removed when the task ends."""
        return self.use_scratch()

    def params(self, type: type[T]) -> T:
        """The `params` of this task's `Step`."""
        return msgspec.json.decode(self.raw_params, type=type)

    def shared(self, type: type[T]) -> T:
        """The `shared` value of the job's `Plan`."""
        return msgspec.json.decode(self.raw_shared, type=type)

    def results(self, kind: str, type: type[T]) -> list[T]:
        """What the steps of one kind that this one waited for returned, in plan order."""
        return [msgspec.json.decode(raw, type=type) for of, raw in self.raw_results if of == kind]

    def count(self, **amounts: int) -> None:
        """Adds to the job's `counters`, once this task succeeds."""
        self.output.counters.update(amounts)

    @property
    def input_file(self) -> StoredFile:
        if self.source is None:
            raise TypeError("This job type takes no input.")
        return self.source

    async def input(self, other: Input | None = None) -> Path:
        """The job's own input, or one inside its payload, as a local file not to be changed."""
        return await self.fetch(self.inputs[other].file if other else self.input_file)

    async def locate(self, file: StoredFile) -> str:
        """An absolute path, or a URL on loopback that honours ranges until the task ends."""
        self._located.add(location := await retry_outages(self.relay.locate, file))
        return location

    async def read(self, file: StoredFile, start: int, end: int) -> bytes:
        async def read() -> bytes:
            chunks = self.storage.read(file.key, start, min(end, file.bytes))
            return b"".join([chunk async for chunk in chunks])

        return await retry_outages(read)

    async def fetch(self, file: StoredFile | str) -> Path:
        """A saved file, or the one published under a name, as a local file not to be changed."""
        if isinstance(file, str):
            found = self.output.files.get(file) or await retry_outages(self.find_published, file)
            if found is None:
                raise KeyError(file)
            file = found.content
        if path := await retry_outages(self.storage.local_path, file.key):
            self._located.add(str(path))
            return path
        if file.key not in self._downloads:
            copy = self.scratch / uuid4().hex
            await retry_outages(self._download, file, copy)
            self._downloads[file.key] = copy
        return self._downloads[file.key]

    async def save(self, path: Path, name: str | None = None) -> StoredFile:
        """Stores a file, which must not change afterwards. It is removed when the job ends, unless
        it is published."""
        key = attempt_prefix(self.job_id, self.attempt_id) + (name or uuid4().hex)
        self.has_saved = True
        deadline = math.inf

        async def put() -> int:
            nonlocal deadline
            try:
                return await self.storage.put(key, path)
            except StorageUnavailable as error:
                self.save_failed()
                if not await self._can_write():  # An outage, so there is no deadline.
                    deadline = math.inf
                elif anyio.current_time() < deadline:
                    deadline = min(deadline, anyio.current_time() + self.save_seconds)
                else:
                    reason = "Storage takes other files, and refuses this job's."
                    raise AttemptFailed("save_failed", reason) from error
                raise

        return StoredFile(key, await retry_outages(put))

    async def publish(
        self,
        name: str,
        content: StoredFile | Path | bytes | str,
        content_type: str | None = None,
        *,
        early: bool = False,
    ) -> StoredFile:
        """Adds to the job's files, once this task succeeds. A `str` is the text itself.

        It is served when the job completes, or if `early`, at once.
        """
        if not is_key(name):
            raise ValueError(
                f"{name!r} cannot name a file: use ASCII letters, digits, `_`, `-` and `.`, with"
                " `/` between folders."
            )
        content_type = content_type or await run_sync(_content_type, name, isinstance(content, str))
        if not isinstance(content, StoredFile):
            # Storage may link to the file that it is given, and the caller may write to it again.
            copy = self.scratch / uuid4().hex
            await run_sync(_write, content, copy)
            content = await self.save(copy)
        self.output.files[name] = Publication(name, content_type, content, early)
        return content

    def add_track(
        self, track: Track, seconds: Sequence[float] = (), step: Step | None = None
    ) -> None:
        """Lists a track in the job's stream, with the duration of each of its segments.

        A request for a missing segment waits for `step`, in whose key `{number}` is the segment's
        number. It is one of the plan's steps, which then starts at once, or its stage is
        `ON_DEMAND_STAGE`, and it is run for that segment alone.
        """
        self.output.tracks.append(PlannedTrack(track, seconds, step))

    async def add_init_segment(self, track: Track, init: bytes, codecs: str) -> None:
        """The job is playable once each of its audio and video tracks has one."""
        path = self.scratch / uuid4().hex
        await run_sync(_write, init, path)
        self.output.init_segments.append(InitSegment(track, codecs, await self.save(path)))

    def add_segment(self, track: Track, number: int, file: StoredFile) -> None:
        """It is served once this task succeeds, unless another task has added it first."""
        self.output.segments.append(Segment(track, number, file))

    async def ffmpeg(self, *arguments: str | Path, seconds: float | None = None) -> None:
        """Runs FFmpeg in `scratch`. `seconds`, the output's length, makes it report progress."""

        def watch(progress: Progress) -> None:
            if seconds:
                self.progress(progress.seconds / seconds)

        runner = replace(
            await self.host.runner(),
            directory=self.scratch,
            readable=self._located,  # A filter or a concat list may name them too.
            record=self.record,
            niceness=self.niceness,
        )
        await runner.ffmpeg([str(argument) for argument in arguments], watch=watch)

    async def _can_write(self) -> bool:
        try:
            await try_writing(self.storage)
        except StorageUnavailable:
            return False
        return True

    async def _download(self, file: StoredFile, path: Path) -> None:
        async with await anyio.open_file(path, "wb") as copy:
            async for chunk in self.storage.read(file.key):
                await copy.write(chunk)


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
