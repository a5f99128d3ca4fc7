"""How many cores and how much memory this process may use, and how many slots fit in them."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_MAX_SLOTS = 32
_SERVICE_BYTES = 400_000_000  # This process, and the private Postgres and Redis.
# Each thread of FFmpeg holds frames of its own: 30 MB at 1080p. A slot's memory covers this many.
_MAX_CORES_A_SLOT = 4


@dataclass(frozen=True)
class Capacity:
    cores: int
    memory: int
    slots: int  # By default.


def capacity(slot_bytes: int, root: Path = Path("/")) -> Capacity:
    cores, memory = usable_cores(root), usable_memory(root)
    fitting = max(1, (memory - _SERVICE_BYTES) // slot_bytes)
    # Two if they fit, so that a short job need not wait behind one long task.
    slots = min(max(cores, 2), fitting, _MAX_SLOTS)
    return Capacity(min(cores, fitting * _MAX_CORES_A_SLOT), memory, slots)


def usable_cores(root: Path = Path("/")) -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for group in _groups(root, "cpu"):
        # No limit is `max` in cgroup v2, and -1 in v1.
        for numbers in (
            _read(group / "cpu.max"),
            _read(group / "cpu.cfs_quota_us") + _read(group / "cpu.cfs_period_us"),
        ):
            if len(numbers) == 2 and min(numbers) > 0:
                limits.append(math.ceil(numbers[0] / numbers[1]))
    return min(limits)


def usable_memory(root: Path = Path("/")) -> int:
    limits = [psutil.virtual_memory().total]
    for group in _groups(root, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _read(group / name)
    return min(limits)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Our cgroups and their parents, whose limits also apply. A container sees its own on top."""
    own = {"": Path(), controller: Path()}  # In v2 the controller has no name.
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own |= {name: Path(path.lstrip("/")) for name in controllers.split(",") if name in own}
    for name, group in own.items():
        yield from (root / "sys/fs/cgroup" / name / each for each in (group, *group.parents))


def _read(path: Path) -> list[int]:
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []
