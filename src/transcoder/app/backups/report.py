"""What a backup, a check or a restore did."""

from collections.abc import Callable, Sequence
from datetime import datetime
from enum import StrEnum, auto
from uuid import UUID

from msgspec import Struct

Progress = Callable[[int, int], None]  # Takes the bytes that are done, and their total.

_MAX_LISTED = 1000


class Fault(StrEnum):
    MISSING_FROM_STORAGE = auto()
    DAMAGED_IN_STORAGE = auto()
    UNREADABLE_IN_STORAGE = auto()
    MISSING_FROM_BACKUP = auto()
    DAMAGED_IN_BACKUP = auto()
    NEVER_BACKED_UP = auto()  # Storage had lost it first.


class Problem(Struct, frozen=True, rename="camel"):
    key: str
    fault: Fault
    is_in_backup: bool = False
    job_ids: Sequence[UUID] = ()


class Report(Struct, kw_only=True, rename="camel"):
    taken_at: datetime
    jobs: int
    files: int = 0
    bytes: int = 0
    copied_files: int = 0
    copied_bytes: int = 0
    removed_files: int = 0
    damaged_files: int = 0  # Those of the problems that are the backup's own.
    problem_count: int = 0
    problems: list[Problem] = []

    def count(self, size: int, *, was_copied: bool = False) -> None:
        self.files += 1
        self.bytes += size
        if was_copied:
            self.copied_files += 1
            self.copied_bytes += size

    def add(self, problem: Problem) -> None:
        self.problem_count += 1
        self.damaged_files += problem.fault in (Fault.MISSING_FROM_BACKUP, Fault.DAMAGED_IN_BACKUP)
        if len(self.problems) < _MAX_LISTED:
            self.problems.append(problem)


class Meter:
    """Adds up the progress of files that are read side by side."""

    def __init__(self, progress: Progress, total: int) -> None:
        self._progress = progress
        self._total = total
        self._done = 0

    def for_file(self) -> Callable[[int], None]:
        """It takes the offset that has been reached. A file that is read again counts once."""
        furthest = 0

        def reach(offset: int) -> None:
            nonlocal furthest
            if offset > furthest:
                self._done += offset - furthest
                furthest = offset
                self._progress(self._done, self._total)

        return reach
