"""Runs a corpus's own judge against a service: `python -m tests.support.corpus SHARED`.

It uses conda-forge's FFmpeg. With `--both` it also runs with the machine's, side by side.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from tests.support.programs import cached_programs
from tests.support.service import Cluster


def builds(both):
    own = {asyncio.run(cached_programs().get("ffmpeg"))} if both else set()
    with patch.dict(os.environ, PATH=""):  # Hides the machine's.
        return own | {asyncio.run(cached_programs().get("ffmpeg"))}


def main(shared, *options):
    with ExitStack() as stack:
        judges = {}
        for ffmpeg in builds("--both" in options):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            service = stack.enter_context(Cluster(folder, quiet=True)).serve(ffmpeg=ffmpeg)
            judges[ffmpeg] = subprocess.Popen(
                [sys.executable, Path(shared, "tools/run_corpus"), "--url", service.url],
                env=os.environ | {"FFMPEG": ffmpeg, "FFPROBE": ffmpeg.with_name("ffprobe")},
                stdout=subprocess.PIPE,
                text=True,
            )
        for ffmpeg, judge in judges.items():
            print(f"{ffmpeg}: {judge.communicate()[0]}", end="")
    return any(judge.returncode for judge in judges.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
