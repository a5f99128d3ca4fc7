"""Making what was written survive a power cut."""

import errno
import fcntl
import os
from pathlib import Path


def flush(path: Path) -> None:
    """Writes a file, or a folder's entries, through to the disk. It blocks."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if not _full_fsync(descriptor):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _full_fsync(descriptor: int) -> bool:
    """On macOS, `fsync` leaves the data in the drive's cache. False where there is no such call."""
    if (command := getattr(fcntl, "F_FULLFSYNC", None)) is None:
        return False
    try:
        fcntl.fcntl(descriptor, command)
    except OSError as error:
        if error.errno in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # As on an SMB share.
            return False
        raise
    return True
