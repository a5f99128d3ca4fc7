"""Telling whether a file has changed."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """While it stays the same, so does the content. The reverse does not hold."""

    size: int
    modified: int
    changed: int  # A copy can keep the size and `modified` of the file that it replaces.

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        return cls.from_stat(path.stat())

    @classmethod
    def from_stat(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class FileChanged(Exception):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path.name} changed while it was being converted.")


def sha256(path: Path, check_cancelled: Callable[[], None] = lambda: None) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
            check_cancelled()
    return digest.hexdigest()
