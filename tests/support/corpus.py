"""Runs a corpus's own judge against a service: `python -m tests.support.corpus SHARED`.

The service has the machine's FFmpeg. With `--both`, another has conda-forge's, like the judge.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.programs import cached_programs, conda_ffmpeg
from tests.support.service import Cluster


def main(shared, *options):
    own, conda = asyncio.run(cached_programs().get("ffmpeg")), conda_ffmpeg()
    with ExitStack() as stack:
        judges = {}
        for ffmpeg in {own, conda} if "--both" in options else {own}:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            service = stack.enter_context(Cluster(folder, quiet=True)).serve(ffmpeg=ffmpeg)
            judges[ffmpeg] = subprocess.Popen(
                [sys.executable, Path(shared, "tools/run_corpus"), "--url", service.url],
                env=os.environ | {"FFMPEG": conda, "FFPROBE": conda.with_name("ffprobe")},
                stdout=subprocess.PIPE,
                text=True,
            )
        for ffmpeg, judge in judges.items():
            print(f"{ffmpeg}: {judge.communicate()[0]}", end="")
    return any(judge.returncode for judge in judges.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
