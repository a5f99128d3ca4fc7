"""Playing a stream while it encodes: `python -m benchmarks.on_demand INPUT.mp4 [waits] [cpu]`.

INPUT is about 25 s of 1080p with sound, and is repeated to 10 minutes and to 2 hours.

waits: the wait for `playable` and for cold segments, against bare FFmpeg, and a minute of viewing.
cpu: the job's CPU time with 20 seeks, against none.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import psutil

from benchmarks.encoding.measures import looped, peak_memory, timed_ffmpeg
from tests.support import hls
from tests.support.service import Cluster, until
from transcoder.media.codecs import video as encoders
from transcoder.media.colour import BT709
from transcoder.media.streams import HdrMetadata, Ratio, Size

SEGMENT_SECONDS, TRACKS = 4, ("1280x720", "audio-1")
CORES = len(os.sched_getaffinity(0))


def bare_segment(source, number, folder):
    """Seconds for one FFmpeg, with the rung's own encoder settings."""
    size, rate = Size(1280, 720), Ratio(30)
    encoding = encoders.VideoEncoding(
        codec="h264", encoder="libx264", keyframe_interval=120, segmented=True,
        max_bit_rate=encoders.max_bit_rate_for(size, rate, "h264", "standard"),
    )  # fmt: skip
    return timed_ffmpeg(
        *("-ss", number * SEGMENT_SECONDS, "-i", source, "-t", SEGMENT_SECONDS),
        *("-vf", "scale=-2:720", "-c:a", "aac"),
        *encoders.arguments(encoding, size, rate, BT709, HdrMetadata(), CORES),
        folder / "bare.mp4",
    )[0]


@contextmanager
def serving():
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), quiet=True) as cluster:
        yield cluster.serve(CORES)


def start(service, source=None, **payload):
    """The playable job, and the seconds since the end of its upload."""
    job = service.submit(source, payload={"preset": "stream", **payload})
    started = time.perf_counter()
    job = service.wait(job, lambda job: job["playable"])
    return job, time.perf_counter() - started


def load(service, job, number):
    """Seconds until a segment and its audio have arrived."""
    urls = [urljoin(job["playbackUrl"], f"{track}/{number + 1:05}.m4s") for track in TRACKS]
    started = time.perf_counter()
    with ThreadPoolExecutor(2) as player:
        list(player.map(lambda url: hls.fetch(service.http, url), urls))
    return time.perf_counter() - started


def seek(service, job, number):
    """Loads one segment, and lets the encoding ahead of it finish before the next seek."""
    seconds, end = load(service, job, number), (number + 3) * SEGMENT_SECONDS - 0.5

    def is_encoded():
        time.sleep(0.2)
        tracks = service.call("GET", f"/api/jobs/{job['id']}/tracks")["items"]
        runs = next(track["encoded"] for track in tracks if track["name"] == TRACKS[0])
        return any(first < end < last for first, last in runs)

    until(is_encoded)
    return seconds


def watch(service, job, first):
    """Plays a minute with up to 30 s of buffer. Returns the least that was buffered."""
    load(service, job, first)
    started, buffered = time.perf_counter(), []
    for ahead in range(1, 60 // SEGMENT_SECONDS):
        needed_at = started + ahead * SEGMENT_SECONDS
        time.sleep(max(0, needed_at - 30 - time.perf_counter()))
        load(service, job, first + ahead)
        buffered.append(needed_at - time.perf_counter())
    return min(buffered)


def waits(reel, folder, seeks):
    # The same points of the reel in both inputs: 25 segments are four copies of it.
    points, found = random.Random(1).sample(range(50, 125, 4), seeks), {}
    for name, seconds, offset in (("10 min", 600, 0), ("2 h", 7200, 1500)):
        source = looped(reel, seconds, folder)
        bare = [bare_segment(source, offset + number, folder) for number in points]
        with serving() as service:
            job, playable = start(service, source)
            repeats = [playable]
            for _ in range(4):  # Of the stored source, since 2 hours are slow to upload.
                service.call("POST", f"/api/jobs/{job['id']}/cancel")
                until(lambda: not service.descendants("ff"))
                job, seconds = start(service, input={"jobId": job["id"]})
                repeats.append(seconds)
            with peak_memory(service) as peak:
                cold = [seek(service, job, offset + number) for number in points]
            playable = statistics.median(repeats)
            ratio = statistics.median(ours / its for ours, its in zip(cold, bare, strict=True))
            found[name] = (playable, wait := statistics.median(cold), peak[0])
            print(f"{name}: bare FFmpeg takes {statistics.median(bare):.2f} s for a segment")
            print(f"  playable after {playable:.2f} s, {playable / statistics.median(bare):.2f}x")
            print(f"  ({repeats[0]:.2f} s after the upload itself)")
            print(f"  a cold segment in {wait:.2f} s, {ratio:.2f}x; worst {max(cold):.2f} s")
            print(f"  peak memory {peak[0] / 1e6:.0f} MB", flush=True)
            if not offset:
                print(f"  least buffer in a minute's viewing: {watch(service, job, 130):.1f} s")
    ratios = [f"{long / short:.2f}x" for short, long in zip(*found.values(), strict=True)]
    print("2 h against 10 min: playable {}, cold segment {}, memory {}".format(*ratios))


def cpu(reel, folder, seconds):
    source, count = looped(reel, seconds, folder), int(seconds // SEGMENT_SECONDS)

    def cost(points):
        with serving() as service:
            job, _ = start(service, source)
            for number in points:
                seek(service, job, number)
            service.complete(job)
            tasks = sum(each["task"]["kind"] == "segment" for each in service.attempts(job))
            processes = (psutil.Process(service.pid), *service.descendants())
            return sum(sum(process.cpu_times()[:4]) for process in processes), tasks

    # From the second half, so that the job's own chunks have not reached them.
    points = random.Random(1).sample(range(count // 2 - 3, count - 3, 3), round(seconds / 30))
    with ThreadPoolExecutor(2) as pool:  # Side by side, since the cores' speed drifts.
        (sought, tasks), (alone, _) = pool.map(cost, (points, []))
    print(f"CPU with {len(points)} seeks ({tasks} tasks): {sought:.0f} s, against {alone:.0f} s")
    print(f"  {sought / alone:.3f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("input", type=Path)
    parser.add_argument("parts", nargs="*", metavar="waits|cpu")
    parser.add_argument("--seeks", type=int, default=7, help="for waits")
    parser.add_argument("--seconds", type=int, default=600, help="for cpu: a seek for each 30")
    parser.add_argument("--keep", type=Path, help="a folder in which made inputs are kept")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        reel, folder = options.input.absolute(), (options.keep or Path(scratch)).absolute()
        if "waits" in (options.parts or ["waits"]):
            waits(reel, folder, options.seeks)
        if "cpu" in (options.parts or ["cpu"]):
            cpu(reel, folder, options.seconds)


if __name__ == "__main__":
    main()
