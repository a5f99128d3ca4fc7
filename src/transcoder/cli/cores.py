"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    allowed = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return max(1, min([allowed, *(math.ceil(quota) for quota in _quotas(root))]))


def _quotas(root: Path) -> Iterator[float]:
    groups = root / "sys/fs/cgroup"
    own = Path()
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                own = Path(line.removeprefix("0::/"))
    for group in (own, *own.parents):  # A parent's limit also applies.
        with suppress(OSError, ValueError):
            quota, period = (groups / group / "cpu.max").read_text().split()
            yield int(quota) / int(period)
    with suppress(OSError, ValueError):  # cgroup v1, where -1 is no limit.
        share = int((groups / "cpu/cpu.cfs_quota_us").read_text())
        if share > 0:
            yield share / int((groups / "cpu/cpu.cfs_period_us").read_text())
