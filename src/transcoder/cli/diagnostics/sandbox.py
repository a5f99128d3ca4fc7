"""What confines the programs that parse uploads, and whether they run under it."""

import asyncio
from pathlib import Path

import anyio

from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.runtime import Runtime
from transcoder.cli.sandbox import sandbox_weakness
from transcoder.concurrency.sandbox import policy
from transcoder.concurrency.sandbox.policy import Access
from transcoder.concurrency.subprocess import child_process
from transcoder.media.ffmpeg.run import inherited_variables
from transcoder.storage.backends import storage_directory

_PROGRAMS = {"ffmpeg": "-version", "ffprobe": "-version", "tesseract": "--version"}
_SECONDS = 30


async def check_sandbox(runtime: Runtime) -> Finding:
    sandbox = policy.current()
    # A remote input needs more of the kernel. Nothing connects to this port.
    access = Access(port=None if storage_directory(runtime.storage_url) else 1)
    for name, option in _PROGRAMS.items():
        found = await runtime.programs.find(name) if sandbox.abi else None
        error = found and await _error_of(found.path, option, access)
        if found and error and not await _error_of(found.path, option, None):
            return "broken", (
                f"{found.path} does not run when confined ({error}): add what it needs to"
                " TRANSCODER_SANDBOX_READ_PATHS or TRANSCODER_SANDBOX_WRITE_PATHS."
            )
    if weakness := sandbox_weakness():
        return "note", weakness
    for path in (*sandbox.read, *sandbox.write):
        if not await anyio.Path(path).exists():
            return "note", f"{path} is among the sandbox's extra paths, and does not exist."
    abi = sandbox.abi
    landlock, seccomp = ["files"], ["sockets"]
    (landlock if abi >= policy.TCP_ABI else seccomp).append("TCP ports")
    (landlock if abi >= policy.SIGNAL_ABI else seccomp).append("signals")
    return "ok", f"Landlock ABI {abi}: {', '.join(landlock)}. seccomp: {', '.join(seccomp)}."


async def _error_of(program: Path, option: str, access: Access | None) -> str | None:
    """The last line that it prints, if it fails."""
    with anyio.move_on_after(_SECONDS):
        async with child_process(
            [program, option],
            env=inherited_variables(),
            access=access,
            stderr=asyncio.subprocess.STDOUT,
        ) as process:
            assert process.stdout is not None
            output = (await process.stdout.read()).decode(errors="replace").strip()
            status = await process.wait()
            return (output.rpartition("\n")[2] or f"exit status {status}") if status else None
    return "no answer"
