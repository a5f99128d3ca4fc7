"""How the time and the memory of `backup`, `backup --check` and `restore` grow with the files.

    python -m benchmarks.backups [--files 2000 20000] [--large-mb 1000]

Each installation has jobs of 20 files of 1 kB. One more has a single large file.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support import internals
from tests.support.service import COMMAND, Cluster

_FILES_A_JOB = 20
_ADD_JOBS = """WITH added AS (
    INSERT INTO jobs (id, job_type, payload, request, priority, max_retries, status, progress,
        result, finished_at)
    SELECT gen_random_uuid(), 'echo', '{}', '{}', 'normal', 0, 'COMPLETED', 100, '{"outputs": []}',
        now()
    FROM generate_series(1, $1) RETURNING id
) INSERT INTO files (job_id, path, content_type, key, bytes, is_early)
SELECT id, n::text, 'video/mp4', concat('jobs/', id, '/', id, '/', n), $3, false
FROM added, generate_series(1, $2) AS n RETURNING key"""


def measure(cluster, *arguments):
    """Seconds, and the peak memory in MB."""
    started = time.monotonic()
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, env=cluster.environment(), stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    assert status == 0, arguments
    return time.monotonic() - started, usage.ru_maxrss / 1000


def run(folder, jobs, files_a_job, size):
    place = folder / "backup"
    with Cluster(folder / "live", quiet=True) as live, Cluster(folder / "new", quiet=True) as new:
        live.serve(0)
        for (key,) in internals.sql(live, _ADD_JOBS, jobs, files_a_job, size):
            (path := live.data.storage / key).parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines([os.urandom(min(size, 10**6))] * max(1, size // 10**6))
        return {
            "first backup": measure(live, "backup", place),
            "next backup": measure(live, "backup", place),
            "check": measure(live, "backup", place, "--check"),
            "restore": measure(new, "restore", place),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, nargs="+", default=[2000, 20_000])
    parser.add_argument("--large-mb", type=int, default=1000)
    options = parser.parse_args()
    cases = {f"{n:,} files": (n // _FILES_A_JOB, _FILES_A_JOB, 1000) for n in options.files}
    cases[f"{options.large_mb:,} MB"] = (1, 1, options.large_mb * 10**6)
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            figures = run(Path(folder), *case)
        print(
            name, *(f"{step} {s:.1f} s, {mb:.0f} MB" for step, (s, mb) in figures.items()), sep="; "
        )


if __name__ == "__main__":
    main()
