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


def holding_chunks(path, gate, then=""):
    """Holds each run that encodes several rungs, bar the first frame's, until `gate` exists.

    So only segments that are asked for get encoded. `then` is Python, and can read `is_segment`.
    """
    body = f"""
import re
rungs, is_init = args.count('libx264'), re.search(r'end_pts=1\\b', str(args))
is_chunk, is_segment = rungs > 1 and not is_init, rungs == 1
while is_chunk and not os.path.exists('{gate}'):
    time.sleep(0.05)
"""
    return wrapper(path, body + then)
