"""Time, bytes and VMAF of x264 settings at 720p, against the stock command, on each input alone.

    python -m benchmarks.encoding.sweep INPUT.mp4... [--try "PRESET CRF PARAMS"]...

The inputs are 1080p, such as those of `benchmarks.encoding.footage`. It counts CPU time on one
thread, so it needs no quiet machine.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.encoding.measures import timed_ffmpeg, vmaf
from transcoder.media.codecs.video import DOWNSCALED_CRF_OFFSET, X264
from transcoder.media.filters.conversion import SCALER

STOCK = ("default", "flags=bicubic", "medium", 23)
SPEEDS = {
    # The first is the deblocking that a job skips on a source of a high bit rate.
    speed: (
        "all" if speed == "fast" else "noref",
        SCALER,
        preset,
        crf + DOWNSCALED_CRF_OFFSET,
        more,
    )
    for speed, (preset, crf, more) in X264.items()
}


def measure(source, output, skipped, scaler, preset, factor, params=""):
    _, cpu = timed_ffmpeg(
        *("-threads", "1", "-filter_threads", "1", "-skip_loop_filter", skipped, "-i", source),
        *(
            "-an",
            "-vf",
            f"scale=-2:720:{scaler},format=yuv420p",
            "-c:v",
            "libx264",
            "-threads",
            "1",
        ),
        *("-preset", preset, "-crf", factor, *(("-x264-params", params) if params else ()), output),
    )
    return cpu, output.stat().st_size, vmaf(output, source)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--try", dest="tries", action="append", default=[])
    options = parser.parse_args()
    candidates = {text: ("noref", SCALER, *text.split()) for text in options.tries} or SPEEDS
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.mp4")
        print(f"{'':16}{'speed':>8}{'bytes':>8}{'VMAF':>8}")
        for source in options.inputs:
            stock = measure(source, output, *STOCK)
            for name, settings in candidates.items():
                cpu, size, score = measure(source, output, *settings)
                ratios = f"{stock[0] / cpu:7.2f}x{size / stock[1]:7.2f}x{score - stock[2]:+8.2f}"
                print(f"{source.stem:16}{ratios}  {name}", flush=True)


if __name__ == "__main__":
    main()
