"""Runs FFmpeg and ffprobe: confined, drained, and ended when they stop advancing."""

import asyncio
import math
import os
import shlex
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import anyio

from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import AttemptFailed, StorageUnavailable
from transcoder.media.ffmpeg.log import Log, LogFlag, Progress, redact

UNTAGGED = ("-map_metadata", "-1", "-map_chapters", "-1")  # For an output: copy no tags.

# What a program needs to load, to reach a GPU and to trust a certificate. No secrets, no proxies.
_INHERITED = (
    *("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("CUDA_VISIBLE_DEVICES", "CUDA_CACHE_PATH", "LIBVA_DRIVER_NAME", "LIBVA_DRIVERS_PATH"),
)
_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_CAUGHT_SIGNAL = 255  # FFmpeg's status after it has handled SIGTERM or SIGINT.
_CANNOT_START = (126, 127)
_INFO = 32  # FFmpeg's number for that log level.
_LONGEST_LINE = 1 << 20
_TICK_SECONDS = 0.25
_PROBE_QUIET_SECONDS = 60  # ffprobe reports no progress, and writes its findings in blocks.


def timeout_factor_for(size: int) -> float:
    """For a run that reads or moves this many bytes with nothing to report."""
    return 1 + size / (500 << 20)


class RunFailed(AttemptFailed):
    """FFmpeg gave up or crashed. The input may be why."""

    def __init__(self, log: Log) -> None:
        super().__init__("encoder_failed", "The encoder stopped with an error.")
        self.log = log


@dataclass(frozen=True)
class Exit:
    status: int
    log: Log


@dataclass(frozen=True, kw_only=True)
class Runner:
    ffmpeg_path: Path
    ffprobe_path: Path
    directory: Path | None = None
    stall_seconds: float = 60
    memory_limit: int | None = None
    niceness: int = 0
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
        """Run to a clean exit. A run that nobody watches is recorded only if it fails.

        `timeout_factor` stretches the watchdog for work that reports nothing for a while.
        `report` is a file in the working directory, for the log at the level that filters use.
        """
        command = [
            *(
                str(self.ffmpeg_path),
                "-nostdin",
                "-y",
                "-hide_banner",
                "-v",
                "repeat+level+warning",
            ),
            *("-nostats", "-stats_period", "0.2", "-progress", "pipe:1"),
            # Its own limit counts packets, and turns down files that play. We judge damage.
            *("-max_error_rate", "1", *arguments),
        ]
        shown = shlex.join(map(redact, command))
        progress, log, failed = Progress(), Log(), True

        def read(line: str) -> bool:
            advanced = progress.add(line)
            if advanced and watch:
                watch(progress)
            return advanced

        main = watch is not None
        if main:
            self.record(shown, "")
        try:
            variables = {"FFREPORT": f"file={report.name}:level={_INFO}"} if report else {}
            failed = (
                await replace(self, variables=variables).run(command, read, log, timeout_factor)
                != 0
            )
        except anyio.get_cancelled_exc_class():
            main = failed = False  # Whatever stopped it has more to say.
            raise
        finally:
            if main or failed:
                self.record(shown, str(log))
        if failed:
            raise RunFailed(log)
        return log

    async def ffprobe(self, arguments: Sequence[str], take: Callable[[str], None]) -> Exit:
        """Hand each line of the report to `take`. The caller judges the exit status."""

        def read(line: str) -> bool:
            take(line)
            return True

        log = Log()
        command = [str(self.ffprobe_path), "-hide_banner", "-v", "repeat+level+warning", *arguments]
        # Probes and checks are brief, and whole tasks wait on them, so they are not niced.
        prompt = replace(
            self, niceness=0, stall_seconds=max(self.stall_seconds, _PROBE_QUIET_SECONDS)
        )
        return Exit(await prompt.run(command, read, log), log)

    async def run(
        self,
        command: Sequence[str],
        read: Callable[[str], bool],
        log: Log,
        timeout_factor: float = 1,
    ) -> int:
        """`read` takes each line of output, and says whether it shows an advance."""
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        quiet_limit = self.stall_seconds * timeout_factor
        async with child_process(
            command,
            env=environment | {"LC_ALL": "C", "SVT_LOG": "1", **self.variables},
            cwd=self.directory,
            memory_limit=self.memory_limit,
            niceness=self.niceness,
        ) as process:
            assert process.stdout is not None
            assert process.stderr is not None
            status, quiet = None, 0.0

            def on_output(line: str) -> None:
                nonlocal quiet
                if read(line):
                    quiet = 0

            async def watch() -> None:
                # Ticks rather than a deadline: time in which this whole host was frozen is free.
                nonlocal quiet
                while quiet < quiet_limit:
                    await anyio.sleep(_TICK_SECONDS)
                    quiet += _TICK_SECONDS
                watchdog.cancel_scope.cancel()

            async with anyio.create_task_group() as watchdog:
                watchdog.start_soon(watch)
                async with anyio.create_task_group() as pipes:
                    pipes.start_soon(_drain, process.stderr, log.add)
                    pipes.start_soon(_drain, process.stdout, on_output)
                status = await process.wait()
                watchdog.cancel_scope.cancel()
        await _raise_if_unread(command, log, failed=status != 0)
        if status is None:
            seconds = math.ceil(quiet_limit)
            raise AttemptFailed("encoder_stalled", f"The encoder stood still for {seconds} s.")
        if status == _CAUGHT_SIGNAL or any(status in (-n, 128 + n) for n in _OUTSIDE_SIGNALS):
            raise AttemptFailed("encoder_failed", "The encoder was stopped from outside.")
        if status in _CANNOT_START:
            raise AttemptFailed("encoder_failed", "The encoder could not be started.")
        return status


async def _drain(pipe: asyncio.StreamReader, take: Callable[[str], None]) -> None:
    rest = b""
    while block := await pipe.read(1 << 15):
        *lines, rest = (rest + block).split(b"\n")
        rest = rest[:_LONGEST_LINE]
        for line in lines:
            take(line.decode(errors="replace"))
        await anyio.lowlevel.checkpoint()  # A full pipe never waits, and would hold the loop.
    if rest:
        take(rest.decode(errors="replace"))


async def _raise_if_unread(command: Sequence[str], log: Log, failed: bool) -> None:
    """FFmpeg exits 0 when a read is cut off, and a demuxer may call bad data an I/O error."""
    inputs = [word for option, word in pairwise(command) if option == "-i"]
    if log.lost_connection and any(each.startswith("http") for each in inputs):
        raise StorageUnavailable("FFmpeg could not read the input from storage.")
    if LogFlag.IO_ERROR in log.flags or (failed and LogFlag.GONE in log.flags):
        try:
            for path in inputs:
                if path.startswith("/"):
                    await _read_through(path)
        except OSError as error:
            raise StorageUnavailable(f"The input could not be read: {error.strerror}.") from error


async def _read_through(path: str) -> None:
    async with await anyio.open_file(path, "rb") as file:
        while await file.read(1 << 22):
            pass
