"""What `submit FOLDER` costs on a large tree that is already converted, against `os.walk`.

The record of the earlier run is written directly, so no service is needed.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.service import COMMAND
from transcoder.cli.folders.plan import Options, make_plan
from transcoder.cli.folders.scan import Scanner
from transcoder.cli.folders.state import Record, Saved, Written, opened_state


def make_tree(root, files):
    for number in range(files):
        for path in (root / f"{top}/{number // 200}/{number}.mp4" for top in ("in", "out")):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()


def record_as_converted(root):
    options = Options.of({"job_type": None, "payload": {}, "preset": None})
    with opened_state(root / "out") as state, state.transaction():
        scanner = Scanner(root / "in", state.out, "transcode", True, state.is_result, ())
        for source in scanner.scan().sources:
            plan = make_plan(source, options, lambda *file: state.digest(*file, lambda: None))
            name, modified = source.relative.encode(), (state.out / source.relative).stat()
            state.save(Record(plan.key, bytes(source.path), saved=Saved([name], {})))
            state.add_written(Written(name, "", 0, modified.st_mtime_ns, plan.key))


def walk(root):
    began = time.process_time()
    for at, _, names in os.walk(root):
        for name in names:
            os.stat(f"{at}/{name}")  # noqa: PTH116
    return time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    files = parser.parse_args().files
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        make_tree(root, files)
        record_as_converted(root)
        walked = walk(root)
        subprocess.run([*COMMAND, "submit", "in", "--out", "out"], cwd=root, check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = used.ru_utime + used.ru_stime
    print(f"os.walk and stat of both trees: {walked:.1f} CPU s")
    print(f"submit: {seconds:.1f} CPU s, {seconds / walked:.0f} times that")
    print(f"peak memory: {used.ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()
