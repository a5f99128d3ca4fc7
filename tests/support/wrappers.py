"""Stand-ins for FFmpeg that misbehave, or pretend to have hardware."""

import sys

from tests.support.clips import ffmpeg


def wrapper(path, body):
    """`body` is Python. It may change `args`, or exit; otherwise the real FFmpeg then runs."""
    path.write_text(
        f"#!{sys.executable} -SE\n"
        "import os, signal, sys, time\n"
        f"real, args = {str(ffmpeg())!r}, sys.argv[1:]\n"
        f"{body}\n"
        "os.execv(real, [real, *args])\n"
    )
    path.chmod(0o755)
    return path
