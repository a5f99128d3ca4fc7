from types import SimpleNamespace

import pytest

from transcoder.cli.cores import capacity

GIB = 1 << 30
V1 = "4:memory:/pod/app\n2:cpu,cpuacct:/pod/app\n0::/"


@pytest.mark.parametrize(
    ("own", "files", "slots", "cores"),
    [
        ("0::/", {"memory.max": "max"}, 32, 64),
        ("0::/", {"memory.max": 2 * GIB}, 2, 8),
        ("0::/", {"memory.max": GIB // 4, "cpu.max": "200000 100000"}, 1, 2),
        ("0::/", {"memory.max": 8 * GIB, "cpu.max": "50000 100000"}, 2, 1),
        ("0::/a/b", {"a/memory.max": 4 * GIB, "a/b/memory.max": 8 * GIB}, 5, 20),
        ("0::/a", {"a/memory.max": "max", "a/memory.high": 2 * GIB}, 2, 8),
        (V1, {"memory/memory.limit_in_bytes": 9223372036854771712}, 32, 64),
        (V1, {"memory/memory.limit_in_bytes": 2 * GIB}, 2, 8),
        (V1, {"memory/pod/memory.limit_in_bytes": 4 * GIB}, 5, 20),
        (V1, {"cpu/pod/app/cpu.cfs_quota_us": 300, "cpu/pod/app/cpu.cfs_period_us": 100}, 3, 3),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 32, 64),
    ],
)
def test_slots_and_threads_fit_the_cgroup(monkeypatch, tmp_path, own, files, slots, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=256 * GIB))
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (paths | {"proc/self/cgroup": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")

    found = capacity(750_000_000, tmp_path)

    assert (found.slots, found.cores) == (slots, cores)
