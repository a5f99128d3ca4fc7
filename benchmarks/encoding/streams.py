"""Makes `stream` of each file through a real service, and plays every playlist to its end.

python -m benchmarks.encoding.streams FILE...
"""

import sys
import tempfile
from pathlib import Path

from tests.support.clips import probe
from tests.support.service import Cluster


def faults(service, job):
    """FFmpeg's HLS client decodes every rung and every sound, through the service."""
    output = job["result"]["outputs"][0]
    tracks = probe(service.url + output["url"], "-count_frames")["streams"]
    for rung in output["renditions"]:
        found = [t.get("nb_read_frames") for t in tracks if t.get("height") == rung["height"]]
        if found != [str(rung["frames"])]:
            yield f"{rung['path']} has {found} frames instead of {rung['frames']}"
    sounds = [track for track in tracks if track["codec_type"] == "audio"]
    lengths = [int(t["nb_read_frames"]) * 1024 / int(t["sample_rate"]) for t in sounds]
    if len(lengths) != len(output["audio"]):
        yield f"{len(lengths)} sounds instead of {len(output['audio'])}"
    if any(abs(length - output["durationSeconds"]) > 0.03 for length in lengths):
        yield f"the sound lasts {lengths} s instead of {output['durationSeconds']}"


def main(files):
    played = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), quiet=True) as cluster,
    ):
        service = cluster.serve()
        for file in files:
            job = service.wait(service.submit(file, preset="stream"))
            found = list(faults(service, job)) if job["result"] else [job["failureCode"]]
            played += not found
            heights = (
                [] if found else [r["height"] for r in job["result"]["outputs"][0]["renditions"]]
            )
            print(f"{Path(file).name}: {'; '.join(found) or heights}", flush=True)
    print(f"{played} of {len(files)} streams play to their end")
    return played != len(files)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
