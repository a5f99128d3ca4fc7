"""What one child is granted, what the operator grants to all, and what this kernel can enforce."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import landlockpy
import seccompy
from landlockpy.flags import LATEST_ABI

# The first versions of Landlock's ABI that restrict these.
TCP_ABI, SIGNAL_ABI = 4, 6


@dataclass(frozen=True, kw_only=True)
class Access:
    """What a child may use besides its own program's files."""

    scratch: Path | None = None  # The one folder that it may write to.
    read: tuple[Path, ...] = ()
    port: int | None = None  # A TCP port of 127.0.0.1.
    gpu: bool = False


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """The settings for all children of this process."""

    is_on: bool = True
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    private: tuple[Path, ...] = ()  # Left out of a readable folder that holds them.
    gpu_cache: Path | None = None  # Where drivers keep the kernels that they compile.
    max_abi: int = LATEST_ABI

    @property
    def abi(self) -> int:
        """The version of Landlock that children run under, or 0 if they are not confined."""
        return min(kernel_abi(), self.max_abi) if self.is_on else 0


# Global, so that no caller of `child_process` can leave it out.
_current = Sandbox()


def current() -> Sandbox:
    return _current


def configure(sandbox: Sandbox) -> None:
    global _current
    _current = sandbox


@cache
def kernel_abi() -> int:
    try:
        return landlockpy.abi_version()
    except OSError:  # A container's own seccomp profile may refuse the call.
        return 0


@cache
def has_seccomp() -> bool:
    try:
        return seccompy.flag_supported(seccompy.FilterFlag.SPEC_ALLOW)
    except OSError:
        return False
