"""Time, bytes and VMAF of x264 settings at 720p, against the stock command.

    python -m benchmarks.encoding.sweep INPUT.mp4 [NAME...]

It counts CPU time on one thread, so it needs no quiet machine.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.encoding.measures import timed_ffmpeg, vmaf
from transcoder.media.codecs.video import X264
from transcoder.media.filters.conversion import SCALER

BICUBIC = "flags=bicubic"
SHORTCUT = ("-skip_loop_filter", "noref")  # What a job uses on a 1080p source of this kind.
CANDIDATES = {
    "stock": (BICUBIC, "medium", 23, ""),
    "veryfast": (BICUBIC, "veryfast", 21.5, "rc-lookahead=20"),
    "veryfast-lanczos": (SCALER, "veryfast", 21.5, "rc-lookahead=20"),
    **{speed: (SCALER, *settings) for speed, settings in X264.items()},
}


def measure(source, output, decoding, scaler, preset, factor, params):
    _, cpu = timed_ffmpeg(
        *("-threads", "1", "-filter_threads", "1", *decoding, "-i", source, "-an"),
        *("-vf", f"scale=-2:720:{scaler},format=yuv420p", "-c:v", "libx264", "-threads", "1"),
        *("-preset", preset, "-crf", factor, *(("-x264-params", params) if params else ()), output),
    )
    return cpu, output.stat().st_size, vmaf(output, source)


def main(source, *names):
    with tempfile.TemporaryDirectory() as folder:
        output, stock = Path(folder, "out.mp4"), None
        print(f"{'':18}{'speed':>8}{'bytes':>8}{'VMAF':>8}")
        for name in dict.fromkeys(("stock", *(names or CANDIDATES))):
            cpu, size, score = measure(
                Path(source), output, SHORTCUT if name in X264 else (), *CANDIDATES[name]
            )
            stock = stock or (cpu, size)
            print(f"{name:18}{stock[0] / cpu:7.2f}x{size / stock[1]:7.2f}x{score:8.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
