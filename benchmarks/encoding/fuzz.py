"""Sends cut and byte-flipped clips through a real service. Every job must end, and none retry.

python -m benchmarks.encoding.fuzz [--files 300] [--seed 1]
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.clips import make_clip, run_ffmpeg
from tests.support.service import Cluster

H264 = "-c:v libx264 -preset ultrafast -bf 2 -g 12"
CLIPS = {
    "front.mp4": f"{H264} -b:v 60k -movflags +faststart",
    "back.mov": "-c:v libx265 -preset ultrafast -x265-params log-level=none",
    "fragments.mp4": f"{H264} -movflags frag_keyframe+empty_moov",
    "clip.mkv": H264,
    "live.webm": "-c:v libvpx -deadline realtime -live 1",
    "clip.ts": f"{H264} -c:a aac",
    "clip.avi": "",
    "clip.flv": f"{H264} -c:a aac",
    "clip.mpg": "-c:v mpeg2video",
    "clip.ogg": "-vn -c:a libvorbis",
    "clip.mp3": "-vn",
    "clip.gif": "",
}


def spoil(data, chance):
    if chance.random() < 0.3:
        return data[: chance.randrange(1, len(data))]
    spoilt = bytearray(data)
    # Headers and indexes sit at the ends, and are where a flip does most harm.
    start, stop = chance.choice([(0, len(data)), (0, 1500), (len(data) - 1500, len(data))])
    for _ in range(chance.choice([1, 5, 30, 200])):
        spoilt[chance.randrange(max(start, 0), min(stop, len(data)))] ^= chance.randrange(1, 256)
    return bytes(spoilt)


def spoilt_files(folder, count, seed):
    clips = [make_clip(folder / name, 2, "96x64", options=how) for name, how in CLIPS.items()]
    for number in range(count):
        clip = clips[number % len(clips)]
        path = folder / f"{number}-{clip.name}"
        path.write_bytes(spoil(clip.read_bytes(), random.Random(f"{seed} {number}")))
        yield path


def run(service, folder, count, seed):
    """How many jobs ended in each way, and what went wrong."""
    outcomes, faults = Counter(), []
    for path, job in [(path, service.submit(path)) for path in spoilt_files(folder, count, seed)]:
        job = service.wait(job)
        outcomes[job["failureCode"] or job["status"]] += 1
        if job["status"] == "COMPLETED":
            run_ffmpeg("-xerror -i", service.download(job, folder / "out.mp4"), "-f null -")
        if job["retryCount"] or job["status"] not in ("COMPLETED", "FAILED"):
            faults.append(f"{path.name}: {job['status']}, {job['failureReason']}")
    return outcomes, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), quiet=True) as cluster,
    ):
        service = cluster.serve(retry_delay=0.1)
        outcomes, faults = run(service, Path(folder), options.files, options.seed)
    print(*(f"{count:5} {name}" for name, count in outcomes.most_common()), *faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
