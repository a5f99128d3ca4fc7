"""The builds in the cache. A prefix cannot be moved or changed under a running program, so an
upgrade goes beside it: `ffmpeg`, then `ffmpeg.2`. `postgres@16` is a series of one major version.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from transcoder.embedded.install import MARKER, is_complete
from transcoder.embedded.locks import try_lock

_NAME = re.compile(r"([^.@]+)(?:@([0-9]+))?(?:\.([0-9]+))?")


@dataclass(frozen=True)
class Build:
    prefix: Path
    name: str
    major: int | None
    serial: int

    @property
    def series(self) -> str:
        return self.name if self.major is None else f"{self.name}@{self.major}"

    @property
    def next_prefix(self) -> Path:
        return self.prefix.with_name(f"{self.series}.{self.serial + 1}")


def builds_in(prefixes: Path) -> list[Build]:
    """The complete ones, series by series, and the newest of each first."""
    found = [
        Build(prefix, parts[1], int(parts[2]) if parts[2] else None, int(parts[3] or 1))
        for prefix in prefixes.glob("*")
        if (parts := _NAME.fullmatch(prefix.name)) and is_complete(prefix)
    ]
    return sorted(found, key=lambda build: (build.series, -build.serial))


def lock_build(prefix: Path, *, shared: bool) -> int | None:
    """A descriptor that holds the lock. Each process that runs a build shares it."""
    try:
        descriptor = os.open(prefix / MARKER, os.O_RDONLY)
    except OSError:
        return None
    if try_lock(descriptor, shared=shared):
        return descriptor
    os.close(descriptor)
    return None
