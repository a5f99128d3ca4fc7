"""The real FFmpeg behind a script that can slow an encode down, or hold it at its start."""

import shlex
from contextlib import suppress

import psutil

from tests.support.clips import ffmpeg
from tests.support.service import until

_SCRIPT = """#!/bin/sh
here=${0%/*}
case "$*" in *-progress*libx264*)
    while [ -e "$here/hold" ]; do : >"$here/held"; sleep 0.05; done
    if [ -e "$here/rate" ]; then set -- -readrate "$(cat "$here/rate")" "$@"; fi
esac
"""


class Throttle:
    """`path` is for TRANSCODER_FFMPEG. A change holds for the encodes that start after it."""

    def __init__(self, folder):
        self._folder = folder
        self.path = folder / "ffmpeg"
        self.path.write_text(f'{_SCRIPT}exec {shlex.quote(str(ffmpeg()))} "$@"\n')
        self.path.chmod(0o755)

    def slow_down(self, rate=0.01):
        """Seconds of input in each second."""
        (self._folder / "rate").write_text(str(rate))

    def hold(self):
        (self._folder / "hold").touch()

    def wait_until_held(self):
        until((self._folder / "held").exists, "an encode to start")

    def release(self):
        for name in ("hold", "held", "rate"):
            (self._folder / name).unlink(missing_ok=True)


def slowed_encoder(worker):
    """Wait for the worker to run a slowed FFmpeg, and return that process."""

    def find():
        for process in worker.descendants("ffmpeg"):
            with suppress(psutil.Error):
                if "-readrate" in process.cmdline():
                    return process
        return None

    return until(find, "FFmpeg")
