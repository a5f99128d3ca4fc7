"""The sandbox's settings, and what it enforces on this machine, in words."""

import sys
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from transcoder.cli.environment import load
from transcoder.concurrency.sandbox import policy
from transcoder.concurrency.sandbox.policy import Sandbox


class SandboxSettings(Struct, frozen=True, kw_only=True):
    sandbox: Annotated[
        bool,
        Meta(description="Whether FFmpeg and the other programs that parse uploads are confined."),
    ] = True
    sandbox_read_paths: Annotated[
        str | None,
        Meta(description="More files and folders that they may read and run, separated by `:`."),
    ] = None
    sandbox_write_paths: Annotated[
        str | None,
        Meta(description="More files, folders and devices that they may also write, likewise."),
    ] = None
    sandbox_max_abi: Annotated[
        int,
        Meta(ge=1, description="The newest Landlock ABI to use, to act as an older kernel would."),
    ] = Sandbox.max_abi


def set_up_sandbox(private: list[Path], cache: Path) -> None:
    """`private` are the folders that hold the database and the jobs' files."""
    settings = load(SandboxSettings)
    sandbox = Sandbox(
        is_on=settings.sandbox,
        read=_paths(settings.sandbox_read_paths),
        write=_paths(settings.sandbox_write_paths),
        private=(*private, Path(".env")),
        gpu_cache=cache.expanduser() / "gpu",
        max_abi=settings.sandbox_max_abi,
    )
    policy.configure(sandbox)


def sandbox_weakness() -> str | None:
    """What a decoder can reach here that it should not, and what would mend that."""
    sandbox, unconfined = policy.current(), "so decoders can reach all that this user can"
    if not sandbox.is_on:
        return f"TRANSCODER_SANDBOX is off, {unconfined}."
    if sys.platform != "linux":
        return f"Only Linux has Landlock, {unconfined}. Run untrusted uploads on Linux."
    if not sandbox.abi:
        return (
            f"Landlock is not available, {unconfined}. It needs Linux 5.13 or later with `landlock`"
            " in /sys/kernel/security/lsm, and a container runtime that allows it."
        )
    if not policy.has_seccomp():
        return (
            f"Landlock ABI {sandbox.abi} confines files, but there is no seccomp filter for this"
            " machine, so decoders may be able to reach sockets and other processes."
        )
    for path in sandbox.write:
        for private in sandbox.private:
            if private.exists() and private.resolve().is_relative_to(path.resolve()):
                return (
                    f"TRANSCODER_SANDBOX_WRITE_PATHS has {path}, so decoders can read and change"
                    f" {private}: name a folder that does not hold it."
                )
    return None


def _paths(setting: str | None) -> tuple[Path, ...]:
    entries = (entry.strip() for entry in (setting or "").split(":"))
    return tuple(Path(entry).expanduser().absolute() for entry in entries if entry)
