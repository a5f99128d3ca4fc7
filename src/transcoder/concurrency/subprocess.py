"""Child processes that are confined, and cannot outlive this one even if it gets SIGKILL."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio

from transcoder.concurrency.cpu_time import children
from transcoder.concurrency.sandbox import policy
from transcoder.concurrency.sandbox.policy import Access
from transcoder.concurrency.sandbox.process import ConfinedProcess, Process

# The guard reads the child's id from a pipe, then waits. If the pipe closes before it is told
# to stand down, we have died. Unlike PR_SET_PDEATHSIG this is portable and reaches grandchildren.
_GUARD = 'read -r group || exit 0; read -r _ || kill -s "$1" -- "-$group"'

# The child becomes the program only once we say so, when the guard has its id.
# macOS refuses some limits; the program then runs without.
_LAUNCHER = (
    'read -r _ || exit; [ -z "$1" ] || ulimit -d "$1" 2>/dev/null; shift; exec "$@" </dev/null'
)
_OWN_FILES_ONLY = Access()

_AUTOGROUP_SECONDS = 0.1  # Linux lets all but root change one session's niceness this often.


@asynccontextmanager
async def child_process(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    access: Access | None = _OWN_FILES_ONLY,
    cwd: Path | None = None,
    stdout: int = asyncio.subprocess.PIPE,
    stderr: int = asyncio.subprocess.PIPE,
    memory_limit: int | None = None,
    niceness: int = 0,
    orphan_signal: signal.Signals = signal.SIGKILL,
) -> AsyncIterator[Process]:
    """Run a program in a session of its own, out of reach of Ctrl-C. Leaving the block kills it.

    It is confined to `access`. `None` is for a program that is given nothing from an upload.
    A program that cannot be started exits with 126 or 127, and says why on `stderr`.
    """
    (listen, tell), (wait, go) = os.pipe(), os.pipe()
    guard: asyncio.subprocess.Process | None = None
    process: Process | None = None
    lowering: asyncio.Task[None] | None = None
    measured = ExitStack()
    children.settle()
    try:
        with anyio.CancelScope(shield=True):
            guard = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _GUARD, "guard", orphan_signal.name.removeprefix("SIG")),
                stdin=listen,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                env={},
                start_new_session=True,
            )
            kibibytes = str(memory_limit // 1024) if memory_limit else ""
            process = await _start(
                ("/bin/sh", "-c", _LAUNCHER, "launcher", kibibytes),
                [str(word) for word in command],
                access,
                env=dict(env),
                stdin=wait,
                stdout=stdout,
                stderr=stderr,
                cwd=cwd,
                # No `preexec_fn`: with one, uvloop leaks the guard's pipe to the child.
                start_new_session=True,
            )
        assert process is not None
        os.write(tell, b"%d\n" % process.pid)
        os.write(go, b"\n")
        measured.enter_context(children.measuring(process))
        if niceness:
            lowering = asyncio.create_task(_lower_priority(process.pid, niceness))
        yield process
    finally:
        if lowering is not None:
            lowering.cancel()
        with anyio.CancelScope(shield=True):
            if process is not None:
                with measured:
                    await _end(process)
                os.write(tell, b"\n")
            for descriptor in (tell, listen, go, wait):
                os.close(descriptor)
            if guard is not None:
                await guard.wait()


async def _start(
    launcher: Sequence[str], command: Sequence[str], access: Access | None, **options: Any
) -> Process:
    if access is None or not (sandbox := policy.current()).abi:
        return await asyncio.create_subprocess_exec(*launcher, *command, **options)
    return await ConfinedProcess.start(launcher, command, sandbox, access, **options)


async def _lower_priority(pid: int, niceness: int) -> None:
    with suppress(OSError):
        os.setpriority(os.PRIO_PGRP, pid, niceness)
        # Linux may share the cores out between sessions first, each with a niceness of its own.
        while True:
            with suppress(BlockingIOError):
                await anyio.Path(f"/proc/{pid}/autogroup").write_text(str(niceness))
                return
            await anyio.sleep(_AUTOGROUP_SECONDS)


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    if isinstance(process, ConfinedProcess):
        process.close_pipes()
    # asyncio reports the exit only once both pipes are drained.
    for pipe in (process.stdout, process.stderr):
        while pipe is not None and await pipe.read(1 << 16):
            pass
    await process.wait()
