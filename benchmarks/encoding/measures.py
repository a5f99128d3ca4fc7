"""Inputs, stopwatches and VMAF for the encoding benchmarks."""

import re
import resource
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from tests.support.clips import ffmpeg, probe, run_ffmpeg, stream

VMAF_EVERY = 7  # Scores one frame in seven, a step that no pattern of B-frames lines up with.


def stock_arguments(source, output):
    return ["-i", source, "-vf", "scale=-2:720", "-c:v", "libx264", "-c:a", "aac", output]


def timed(*command, **options):
    """Run a command, and return its wall seconds and its CPU seconds."""

    def cpu():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall, used = time.perf_counter(), cpu()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return time.perf_counter() - wall, cpu() - used


def timed_ffmpeg(*arguments):
    return timed(ffmpeg(), "-nostdin", "-y", "-v", "error", *arguments)


def looped(source, seconds, folder):
    """Whole copies of the source, joined without encoding, to about `seconds`."""
    copies = max(1, round(seconds / float(probe(source)["format"]["duration"])))
    path = folder / f"{source.stem}-x{copies}.mp4"
    if not path.exists():
        run_ffmpeg(f"-stream_loop {copies - 1} -i", source, "-c copy", path)
    return path


@cache
def _scorer():
    import imageio_ffmpeg  # Its FFmpeg has libvmaf.

    return imageio_ffmpeg.get_ffmpeg_exe()


def vmaf(output: Path, source: Path):
    """The default model, with the output scaled to the source's size and frames paired by index."""
    size = "{width}:{height}".format(**stream(source, "video"))
    # Newer FFmpegs would convert one side's colours if only the other had tags.
    by_index = "setparams=colorspace=bt709:range=tv,settb=1/30,setpts=N,format=yuv420p"
    graph = f"[0:v]{by_index},scale={size}:flags=bicubic[a];[1:v]{by_index}[b];"
    graph += f"[a][b]libvmaf=n_subsample={VMAF_EVERY}:n_threads=2"
    command = [_scorer(), "-i", output, "-i", source, "-lavfi", graph, "-an", "-f", "null", "-"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return float(re.search(r"VMAF score: ([\d.]+)", log)[1])


@contextmanager
def peak_memory(service):
    """Yields a list whose one item becomes the most that the service and its FFmpegs held."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.25):
            held = 0
            for process in (psutil.Process(service.pid), *service.descendants("ff")):
                with suppress(psutil.NoSuchProcess):
                    held += process.memory_info().rss
            peak[0] = max(peak[0], held)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()
