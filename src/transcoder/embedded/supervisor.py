"""Keeps a private server running.

The server's stdout is a locked file, which all its processes inherit. So the lock is free exactly
when none of them is left, which a pid file cannot say after a crash, a reboot or a copy.
"""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from loguru import logger

from transcoder.concurrency.sandbox.process import Process
from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import SetupError
from transcoder.embedded.locks import lock_file, wait_for_lock

_POLL = 0.005
_GRACE_SECONDS = 3
_STOP_TIMEOUT = 20
_MAX_PAUSE = 5
_LOG_LIMIT = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Server:
    title: str
    home: Path
    """Its working directory, which holds its `lock` and its `log`."""
    stop_signal: signal.Signals

    @property
    def log(self) -> Path:
        return self.home / "log"

    @asynccontextmanager
    async def spawn(
        self, command: Sequence[str | Path], *, stale: Sequence[Path] = ()
    ) -> AsyncIterator[Process]:
        """Run a command after earlier processes have exited and `stale` has been removed."""
        async with AsyncExitStack() as stack:
            with lock_file(self.home / "lock") as lock:
                await self._wait_for_exit(lock)
                await run_sync(self._remove_stale, stale)
                with self.log.open("ab") as log:
                    running = child_process(
                        command,
                        env=_environment(),
                        access=None,
                        cwd=self.home,
                        stdout=lock,
                        stderr=log.fileno(),
                        orphan_signal=self.stop_signal,
                    )
                    process = await stack.enter_async_context(running)
            try:
                yield process
            finally:
                with anyio.CancelScope(shield=True):
                    await self._stop(process)

    async def wait_until_stopped(self) -> None:
        with lock_file(self.home / "lock") as lock:
            await self._wait_for_exit(lock)

    def failure(self) -> SetupError:
        try:
            lines = self.log.read_text(errors="replace").strip().splitlines()[-5:]
        except OSError:
            lines = []
        causes = [line for line in lines if any(w in line for w in ("FATAL", "PANIC", "error"))]
        cause = " ".join((causes or lines or ["it gave no reason"])[-1].split()).rstrip(".")
        return SetupError(
            f"The private {self.title} did not start ({cause}): mend that, or see {self.log}."
        )

    async def _stop(self, process: Process) -> None:
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, self.stop_signal)
                os.killpg(process.pid, signal.SIGCONT)
        with suppress(OSError, SetupError), lock_file(self.home / "lock") as lock:
            await self._wait_for_exit(
                lock, _STOP_TIMEOUT if process.returncode is None else _GRACE_SECONDS
            )

    async def _wait_for_exit(self, lock: int, grace: float = _GRACE_SECONDS) -> None:
        # Postgres's backends have sessions of their own, and a busy one outlives its postmaster.
        for seconds in (grace, _GRACE_SECONDS, _GRACE_SECONDS):
            with anyio.move_on_after(seconds):
                return await wait_for_lock(lock, every=_POLL)
            await run_sync(_kill_writers_to, os.fstat(lock))
        raise SetupError(
            f"An earlier {self.title} is still running in {self.home}: stop it and start again."
        )

    def _remove_stale(self, stale: Sequence[Path]) -> None:
        for path in stale:
            path.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            if self.log.stat().st_size > _LOG_LIMIT:
                self.log.replace(self.log.with_suffix(".old"))


@asynccontextmanager
async def supervised(
    server: Server,
    command: Sequence[str | Path],
    *,
    stale: Sequence[Path],
    is_ready: Callable[[], Awaitable[bool]],
) -> AsyncIterator[None]:
    """Enter once the server is ready. Only its first start may fail: later ones are retried."""
    started = anyio.Event()
    scope = anyio.CancelScope()

    async def run_once() -> int:
        try:
            async with server.spawn(command, stale=stale) as process:
                # No deadline: recovery after a crash takes as long as it takes.
                while not await is_ready():
                    if process.returncode is not None:
                        raise await run_sync(server.failure)
                    await anyio.sleep(_POLL)
                started.set()
                return await process.wait()
        except OSError as error:
            raise directory_error(server.home, error) from error

    async def keep_running() -> None:
        pause = 0.05
        while True:
            try:
                status = await run_once()
                logger.warning("The private {} ended ({}); starting it again", server.title, status)
                pause = 0.05
            except SetupError as error:
                if not started.is_set():
                    raise
                logger.error("{}", error)
                pause = min(2 * pause, _MAX_PAUSE)
            await anyio.sleep(pause)

    async def supervise() -> None:
        try:
            with scope:
                await keep_running()
        finally:
            started.set()

    # Not a task group: the server must outlast the clean-up of a cancelled caller, and the
    # caller's errors must not come out wrapped in a group.
    supervisor = asyncio.create_task(supervise())
    try:
        await started.wait()
        if not supervisor.done():
            yield
    finally:
        scope.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.shield(supervisor)


def directory_error(home: Path, error: OSError) -> SetupError:
    return SetupError(
        f"{error.filename or home} cannot be used ({error.strerror}): see that its disk has room "
        "and that the whole data directory belongs to the user who runs `transcoder serve`."
    )


def _environment() -> dict[str, str]:
    # Nothing else: PGDATA, PGPORT and the like are meant for some other server.
    passed = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return passed | {"LC_ALL": "C", "TZ": "UTC"}


def _kill_writers_to(lock: os.stat_result) -> None:
    """Only Linux can list them. Elsewhere they are left to exit by themselves."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.path.samestat((process / "fd/1").stat(), lock):
                os.kill(int(process.name), signal.SIGKILL)
