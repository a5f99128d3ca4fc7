"""Runs FFmpeg and ffprobe confined, with resource limits and a stall watchdog."""

import asyncio
import math
import os
import re
import shlex
import signal
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import anyio

from transcoder.concurrency.sandbox.policy import Access
from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import AttemptFailed, StorageUnavailable
from transcoder.media.ffmpeg.log import Log, LogFlag, Progress

UNTAGGED = ("-map_metadata", "-1", "-map_chapters", "-1")  # For an output: copy no tags.

# Variables for shared libraries and GPUs. No secrets, no proxies.
_INHERITED = (
    *("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("CUDA_VISIBLE_DEVICES", "CUDA_CACHE_PATH", "LIBVA_DRIVER_NAME", "LIBVA_DRIVERS_PATH"),
)
_LOOPBACK_URL = re.compile(r"http://127\.0\.0\.1:(\d+)/")
_USES_GPU = re.compile(
    r"-(hwaccel|init_hw_device|vaapi_device|qsv_device)(:\S+)?"
    r"|\w+_(nvenc|cuvid|vaapi|qsv|amf)"
)
_EXTERNAL_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_CAUGHT_SIGNAL = 255  # FFmpeg's status after it has handled SIGTERM or SIGINT.
_CANNOT_START = (126, 127)
_START_FAILURES = (  # What the dynamic loader or the shell says, and what that means.
    ("error while loading shared libraries", "a library that FFmpeg needs is missing"),
    ("symbol lookup error", "a library that FFmpeg needs has the wrong version"),
    ("Permission denied", "the worker is not allowed to run FFmpeg"),
    ("Exec format error", "FFmpeg was built for another kind of machine"),
    ("not found", "FFmpeg is missing"),
    ("No such file", "FFmpeg is missing"),
)
_INFO = 32  # FFmpeg's number for that log level.
_LEVEL = re.compile(r"\[(panic|fatal|error|warning|info)\] ")
_MAX_LINE_BYTES = 1 << 20
_TICK_SECONDS = 0.25
_PROBE_STALL_SECONDS = 60  # ffprobe reports no progress, and buffers its output.


def inherited_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def timeout_factor_for(size: int) -> float:
    """For a run that reads or writes `size` bytes without reporting progress."""
    return 1 + size / (500 << 20)


class RunFailed(AttemptFailed):
    """FFmpeg failed or crashed, possibly because of the input."""

    def __init__(self, log: Log) -> None:
        super().__init__("encoder_failed", "The encoder stopped with an error.")
        self.log = log


class NotStarted(AttemptFailed):
    """The reason names the cause and no path, since it is shown to the uploader."""

    def __init__(self, log: Log) -> None:
        cause = next((f": {why}" for sign, why in _START_FAILURES if sign in str(log)), "")
        super().__init__("encoder_failed", f"The encoder could not be started{cause}.")


@dataclass(frozen=True)
class Exit:
    status: int
    log: Log


@dataclass(frozen=True, kw_only=True)
class Runner:
    ffmpeg_path: Path
    ffprobe_path: Path
    directory: Path | None = None  # The working directory, and the only one that can be written.
    readable: Collection[str | Path] = ()  # Paths and URLs, besides those that follow `-i`.
    is_confined: bool = True
    stall_seconds: float = 60
    memory_limit: int | None = None
    niceness: int = 0
    # With FFREPORT, FFmpeg formats even its trace messages: 0.3 s for each hour of an MP4's index.
    # Through stderr a report costs nothing to start, but a warning can be lost inside another line.
    reports_through_stderr: bool = False
    record: Callable[[str, str], None] = lambda command, log: None
    variables: Mapping[str, str] = field(default_factory=dict)

    async def ffmpeg(
        self,
        arguments: Sequence[str],
        *,
        watch: Callable[[Progress], None] | None = None,
        timeout_factor: float = 1,
        report: Path | None = None,
    ) -> Log:
        """Raises `RunFailed` on failure. A run without `watch` is recorded only if it fails.

        `timeout_factor` multiplies the stall timeout, for work that rarely reports progress.
        `report` is a file in the working directory that gets the info-level log of the filters.
        """
        copy = report if self.reports_through_stderr else None
        command = [
            *(str(self.ffmpeg_path), "-nostdin", "-y", "-hide_banner"),
            *("-v", f"repeat+level+{'info' if copy else 'warning'}"),
            *("-nostats", "-stats_period", "0.2", "-progress", "pipe:1"),
            # FFmpeg's default limit rejects playable files. Callers assess damage instead.
            *("-max_error_rate", "1", *arguments),
        ]
        command_line = shlex.join(command)
        progress, log, failed = Progress(), Log(), True

        def read(line: str) -> bool:
            advanced = progress.add(line)
            if advanced and watch:
                watch(progress)
            return advanced

        is_logged = watch is not None
        if is_logged:
            self.record(command_line, "")
        try:
            variables = (
                {"FFREPORT": f"file={report.name}:level={_INFO}"} if report and not copy else {}
            )
            runner = replace(self, variables={**self.variables, **variables})
            failed = await runner.run(command, read, log, timeout_factor, copy) != 0
        except anyio.get_cancelled_exc_class():
            is_logged = failed = False  # The cause of the cancellation is recorded instead.
            raise
        finally:
            if is_logged or failed:
                self.record(command_line, str(log))
        if failed:
            raise RunFailed(log)
        return log

    async def ffprobe(self, arguments: Sequence[str], on_line: Callable[[str], None]) -> Exit:
        """Call `on_line` for each line of output. The caller checks the exit status."""

        def read(line: str) -> bool:
            on_line(line)
            return True

        log = Log()
        command = [str(self.ffprobe_path), "-hide_banner", "-v", "repeat+level+warning", *arguments]
        return Exit(await self.run_briefly(command, read, log), log)

    async def run_briefly(
        self, command: Sequence[str], read: Callable[[str], bool], log: Log
    ) -> int:
        """For a probe or a check. Whole tasks wait on it, so it is not niced."""
        stall_seconds = max(self.stall_seconds, _PROBE_STALL_SECONDS)
        return await replace(self, niceness=0, stall_seconds=stall_seconds).run(command, read, log)

    async def run(
        self,
        command: Sequence[str],
        read: Callable[[str], bool],
        log: Log,
        timeout_factor: float = 1,
        report: Path | None = None,
    ) -> int:
        """`read` gets each line of output, and returns whether it shows progress.

        `report` gets all of stderr, and `log` then only what is above the info level.
        """
        stall_limit = self.stall_seconds * timeout_factor
        async with child_process(
            command,
            env=inherited_variables() | {"LC_ALL": "C", "SVT_LOG": "1", **self.variables},
            access=self._access(command) if self.is_confined else None,
            cwd=self.directory,
            memory_limit=self.memory_limit,
            niceness=self.niceness,
        ) as process:
            assert process.stdout is not None
            assert process.stderr is not None
            status, stalled = None, 0.0

            def on_output(line: str) -> None:
                nonlocal stalled
                if read(line):
                    stalled = 0

            async def watch() -> None:
                # Count ticks, so that time in which the host was suspended is not a stall.
                nonlocal stalled
                while stalled < stall_limit:
                    await anyio.sleep(_TICK_SECONDS)
                    stalled += _TICK_SECONDS
                watchdog.cancel_scope.cancel()

            async with anyio.create_task_group() as watchdog:
                watchdog.start_soon(watch)
                async with anyio.create_task_group() as pipes:
                    if report:
                        pipes.start_soon(_drain_to_report, process.stderr, log, report)
                    else:
                        pipes.start_soon(_drain, process.stderr, log.add)
                    pipes.start_soon(_drain, process.stdout, on_output)
                status = await process.wait()
                watchdog.cancel_scope.cancel()
        await _raise_on_read_error(command, log, failed=status != 0)
        if status is None:
            seconds = math.ceil(stall_limit)
            raise AttemptFailed("encoder_stalled", f"The encoder stood still for {seconds} s.")
        if status == _CAUGHT_SIGNAL or any(status in (-n, 128 + n) for n in _EXTERNAL_SIGNALS):
            raise AttemptFailed("encoder_failed", "The encoder was stopped from outside.")
        if status in _CANNOT_START:
            raise NotStarted(log)
        return status

    def _access(self, command: Sequence[str]) -> Access:
        inputs = [*_inputs(command), *map(str, self.readable)]
        ports = (int(url[1]) for url in map(_LOOPBACK_URL.match, inputs) if url)
        return Access(
            scratch=self.directory,
            read=tuple(Path(each) for each in inputs if each.startswith("/")),
            port=next(ports, None),  # A task reads all of its remote files through one.
            gpu=any(map(_USES_GPU.fullmatch, command)),
        )


def _inputs(command: Sequence[str]) -> list[str]:
    return [word for option, word in pairwise(command) if option == "-i"]


async def _drain_to_report(pipe: asyncio.StreamReader, log: Log, report: Path) -> None:
    is_info = False

    def on_line(line: str) -> None:
        nonlocal is_info
        if level := _LEVEL.search(line):  # A line with none continues the message before it.
            is_info = level[1] == "info"
        if not is_info:
            log.add(line)

    file = await anyio.open_file(report, "wb")
    try:
        await _drain(pipe, on_line, file.write)
    finally:
        with anyio.CancelScope(shield=True):
            await file.aclose()


async def _drain(
    pipe: asyncio.StreamReader,
    on_line: Callable[[str], None],
    on_block: Callable[[bytes], Awaitable[object]] | None = None,
) -> None:
    rest = b""
    while block := await pipe.read(1 << 15):
        if on_block:
            await on_block(block)
        *lines, rest = (rest + block).split(b"\n")
        rest = rest[:_MAX_LINE_BYTES]
        for line in lines:
            on_line(line.decode(errors="replace"))
        await anyio.lowlevel.checkpoint()  # Reading a full pipe never yields to the event loop.
    if rest:
        on_line(rest.decode(errors="replace"))


async def _raise_on_read_error(command: Sequence[str], log: Log, failed: bool) -> None:
    """FFmpeg exits 0 when a read is cut off, and a demuxer may call bad data an I/O error."""
    inputs = _inputs(command)
    if log.lost_connection and any(each.startswith("http") for each in inputs):
        raise StorageUnavailable("FFmpeg could not read the input from storage.")
    if LogFlag.IO_ERROR in log.flags or (failed and LogFlag.INACCESSIBLE in log.flags):
        try:
            for path in inputs:
                if path.startswith("/"):
                    await _read_to_end(path)
        except OSError as error:
            raise StorageUnavailable(f"The input could not be read: {error.strerror}.") from error


async def _read_to_end(path: str) -> None:
    async with await anyio.open_file(path, "rb") as file:
        while await file.read(1 << 22):
            pass
