"""One function for each comparison. Each runs both sides once, in turn, and returns its figures."""

import os
import shutil
import statistics
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from benchmarks.encoding import measures
from benchmarks.encoding.measures import looped, stock_arguments, timed, timed_ffmpeg
from tests.support import hls
from tests.support.clips import make_clip, run_ffmpeg, stream
from tests.support.service import Cluster
from transcoder.client import Client
from transcoder.media.codecs import video as encoders
from transcoder.media.colour import BT709
from transcoder.media.filters.conversion import SCALER
from transcoder.media.streams import HdrMetadata, Ratio, Size

TWO_MINUTES = 120
RUNGS = (360, 720, 1080)

SHAKA_INPUT = """
inputs:
  - {{name: "{0}", media_type: video}}
  - {{name: "{0}", media_type: audio}}
"""
SHAKA_PIPELINE = """
streaming_mode: vod
resolutions: [360p, 720p, 1080p]
channel_layouts: [stereo]
audio_codecs: [aac]
video_codecs: [h264]
manifest_format: [hls]
segment_size: 4
segment_per_file: false
"""


@dataclass
class Lab:
    source: Path
    folder: Path
    scores: dict = field(default_factory=dict)

    @contextmanager
    def cluster(self):
        with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), quiet=True) as cluster:
            yield cluster

    @contextmanager
    def service(self, **settings):
        with self.cluster() as cluster:
            yield cluster.serve(len(os.sched_getaffinity(0)), **settings)

    def vmaf(self, name, output, source=None):
        """Scored once: a repeat encodes the same picture."""
        if name not in self.scores:
            self.scores[name] = measures.vmaf(output, source or self.source)
        return self.scores[name]


def run_job(service, source, **fields):
    """Seconds from the start of the upload to COMPLETED, and the job."""
    start = time.perf_counter()
    job = service.complete(service.submit(source, **fields))
    return time.perf_counter() - start, job


def default(lab):
    theirs, ours = lab.folder / "stock.mp4", lab.folder / "ours.mp4"
    stock, _ = timed_ffmpeg(*stock_arguments(lab.source, theirs))
    with lab.service() as service:
        seconds, job = run_job(service, lab.source)
        service.download(job, ours)
    return {
        "times as fast": stock / seconds,
        "bytes": ours.stat().st_size / theirs.stat().st_size,
        "VMAF change": lab.vmaf("ours", ours) - lab.vmaf("stock", theirs),
        "our VMAF": lab.vmaf("ours", ours),
        "our seconds": seconds,
    }


def sandbox(lab):
    """The job of `default`, in an order that cancels a steady drift of the machine's speed.

    The sandbox's cost is in starting each program, which a tiny job shows with far less noise.
    """
    tiny = make_clip(lab.folder / "tiny.mkv", seconds=1, size="160x90")
    with lab.service() as on, lab.service(sandbox="off") as off:
        added = [run_job(on, tiny)[0] - run_job(off, tiny)[0] for _ in range(15)]
        first, second, third, fourth = (run_job(s, lab.source)[0] for s in (on, off, off, on))
    return {
        "% more time": 100 * ((first + fourth) / (second + third) - 1),
        "ms more for a tiny job": 1000 * statistics.median(added),
        "our seconds": (first + fourth) / 2,
    }


def clips(lab):
    """`default` for each file that `benchmarks.encoding.footage` made in KEEP/footage."""
    theirs, ours = lab.folder / "stock.mp4", lab.folder / "ours.mp4"
    figures, stock, seconds = {}, 0, 0
    files = sorted((lab.folder / "footage").glob("*.mp4"))
    assert files, "Run `python -m benchmarks.encoding.footage KEEP/footage CLIP...` first."
    with lab.service() as service:
        for clip in files:
            stock += timed_ffmpeg(*stock_arguments(clip, theirs))[0]
            took, job = run_job(service, clip)
            seconds += took
            service.download(job, ours)
            scores = [lab.vmaf((clip, file), file, clip) for file in (ours, theirs)]
            figures[f"{clip.stem}: bytes"] = ours.stat().st_size / theirs.stat().st_size
            figures[f"{clip.stem}: VMAF change"] = scores[0] - scores[1]
    return {"times as fast": stock / seconds, **figures}


def fast(lab):
    seconds, sizes, scores = {}, {}, {}
    with lab.service() as service:
        for speed in ("balanced", "fast"):
            seconds[speed], job = run_job(service, lab.source, payload={"speed": speed})
            service.download(job, file := lab.folder / f"{speed}.mp4")
            sizes[speed], scores[speed] = file.stat().st_size, lab.vmaf(speed, file)
    return {
        "times as fast": seconds["balanced"] / seconds["fast"],
        "bytes": sizes["fast"] / sizes["balanced"],
        "VMAF change": scores["fast"] - scores["balanced"],
        "our seconds": seconds["fast"],
    }


def watermark(lab):
    source, logo = looped(lab.source, TWO_MINUTES, lab.folder), lab.folder / "logo.png"
    Image.merge("RGBA", 4 * [Image.radial_gradient("L")]).resize((800, 400)).save(logo)
    with lab.service() as service, Client(service.url) as client:
        mark = {"input": {"uploadId": client.upload(logo)}, "opacity": 0.8}
        plain, _ = run_job(service, source)
        marked, _ = run_job(service, source, payload={"watermark": mark})
    return {"time": marked / plain, "our seconds": marked}


def cuts(lab):
    """Ten clips of 6 s from ten minutes, against the first minute as a file of its own."""
    long, short = looped(lab.source, 600, lab.folder), lab.folder / "one-minute.mp4"
    run_ffmpeg("-t 60 -i", long, "-c copy", short)
    kept = [{"start": 7.3 + 57.5 * n, "end": 13.3 + 57.5 * n} for n in range(10)]
    with lab.service() as service, Client(service.url) as client:
        # Uploads are left out, since one has ten times the bytes.
        inputs = [{"uploadId": client.upload(each)} for each in (short, long)]
        plain, _ = run_job(service, None, payload={"input": inputs[0]})
        cut, _ = run_job(service, None, payload={"input": inputs[1], "clips": kept})
    return {"time": cut / plain, "our seconds": cut}


def overhead(lab):
    source = looped(lab.source, TWO_MINUTES, lab.folder)
    with lab.service() as service:
        seconds, job = run_job(service, source)
        commands = str(service.attempts(job))
    (output,) = job["result"]["outputs"]
    size = Size(output["video"]["width"], output["video"]["height"])
    rate = Ratio(*map(int, stream(source, "video")["r_frame_rate"].split("/")))
    encoding = encoders.VideoEncoding(
        codec="h264", encoder="libx264", keyframe_interval=240, downscaled=True
    )
    threads = len(os.sched_getaffinity(0))
    bare, _ = timed_ffmpeg(
        *("-skip_loop_filter", "noref" if "noref" in commands else "default"),
        *("-i", source, "-vf", f"scale={size.width}:{size.height}:{SCALER}"),
        *encoders.arguments(encoding, size, rate, BT709, HdrMetadata(), threads),
        *("-c:a", output["audio"]["encoder"], "-movflags", "+faststart", lab.folder / "bare.mp4"),
    )
    return {"time": seconds / bare, "our seconds": seconds}


def copy(lab):
    fitting = lab.folder / "fitting.mp4"
    if not fitting.exists():
        source = looped(lab.source, TWO_MINUTES, lab.folder)
        timed_ffmpeg("-i", source, "-vf", "scale=-2:720", "-preset", "veryfast", fitting)
    stock, _ = timed_ffmpeg(*stock_arguments(fitting, lab.folder / "stock.mp4"))
    with lab.service() as service:
        seconds, _ = run_job(service, fitting)
    return {"times as fast": stock / seconds, "our seconds": seconds}


def ladder(lab):
    theirs, ours = lab.folder / "shaka", lab.folder / "ladder"
    shutil.rmtree(theirs, ignore_errors=True)
    (lab.folder / "input.yaml").write_text(SHAKA_INPUT.format(lab.source))
    (lab.folder / "pipeline.yaml").write_text(SHAKA_PIPELINE)
    shaka, _ = timed(
        *("shaka-streamer", "-i", "input.yaml", "-p", "pipeline.yaml", "-o", theirs), cwd=lab.folder
    )
    with lab.service() as service:
        seconds, job = run_job(service, lab.source, payload={"outputs": [{"kind": "hls"}]})
        (output,) = job["result"]["outputs"]
        rungs = [_download_rung(service, job, rung["path"], ours) for rung in output["renditions"]]
    their_rungs = [next(theirs.glob(f"video_{height}p*.mp4")) for height in RUNGS]
    scores = [
        statistics.fmean(lab.vmaf((side, at), rung) for at, rung in enumerate(files))
        for side, files in (("ours", rungs), ("shaka", their_rungs))
    ]
    return {
        "times as fast": shaka / seconds,
        "bytes": output["totalBytes"] / sum(file.stat().st_size for file in theirs.glob("*.mp4")),
        "VMAF change": scores[0] - scores[1],
        "our VMAF": scores[0],
        "our seconds": seconds,
    }


def _download_rung(service, job, path, folder):
    playlist = folder / path
    playlist.parent.mkdir(parents=True, exist_ok=True)
    service.download(job, playlist, path)
    for name in ("init.mp4", *(name for name, _ in hls.segments(playlist.read_text()))):
        service.download(job, playlist.with_name(name), str(Path(path).with_name(name)))
    return hls.joined(playlist)


def workers(lab):
    source, cores = looped(lab.source, TWO_MINUTES, lab.folder), sorted(os.sched_getaffinity(0))

    def seconds_on(count):
        with lab.cluster() as cluster:
            service = cluster.serve(0)
            for core in cores[:count]:
                cluster.worker(1, wrapper=("taskset", "-c", str(core)))
            return run_job(service, source)[0]

    one, two = seconds_on(1), seconds_on(2)
    return {"times as fast": one / two, "our seconds": two}


def length(lab):
    def cost(source):
        with lab.service() as service, measures.peak_memory(service) as peak:
            return run_job(service, source)[0], peak[0]

    seconds = float(stream(lab.source, "video")["duration"])
    short, long = cost(lab.source), cost(looped(lab.source, 10 * seconds, lab.folder))
    return {
        "time": long[0] / short[0],
        "peak memory": long[1] / short[1],
        "our megabytes": long[1] / 1e6,
        "our seconds": long[0],
    }


ROWS = {
    row.__name__: row
    for row in (
        *(default, sandbox, clips, fast, watermark, cuts),
        *(overhead, copy, ladder, workers, length),
    )
}
