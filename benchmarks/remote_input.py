"""A job's time from S3: `python -m benchmarks.remote_input INPUT [--baseline CHECKOUT]`.

It is compared with the same job from a directory. S3 is SeaweedFS, on loopback. The second input is
uncompressed video, whose time is mostly that of reading it. Uploads are not timed.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.clips import make_clip
from tests.support.s3 import s3_server
from tests.support.service import Cluster

PAYLOAD = {"preset": "360p", "speed": "fast"}


def seconds_of_job(service, earlier):
    started = time.perf_counter()
    service.complete(service.submit(payload=PAYLOAD | {"input": {"jobId": earlier["id"]}}))
    return time.perf_counter() - started


def compare(services, source, repeats):
    stored = {name: service.submit(source, jobType="echo") for name, service in services.items()}
    times = {name: [] for name in services}
    for name, service in services.items():
        service.complete(stored[name])
    for _ in range(repeats):
        for name, service in services.items():
            times[name].append(seconds_of_job(service, stored[name]))
    print(f"{source.name}, {source.stat().st_size / 1e6:.0f} MB")
    for name, runs in times.items():
        ratio = statistics.median(runs) / statistics.median(times["directory"])
        print(f"  {name}: {ratio:.2f}x the time ({', '.join(f'{run:.2f} s' for run in runs)})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("--baseline", type=Path, help="A checkout of a release to compare with.")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3 = stack.enter_context(s3_server(folder / "server"))

        def serve(name, source=None):
            (folder / name).mkdir()
            cluster = stack.enter_context(Cluster(folder / name, quiet=True))
            if name != "directory":
                cluster.settings |= {"storage_url": f"{s3.url}/{name}", **s3.env}
            if source:
                cluster.settings["PYTHONPATH"] = f"{source}:{cluster.settings['PYTHONPATH']}"
            return cluster.serve()

        services = {name: serve(name) for name in ("directory", "s3")}
        if options.baseline:
            services["baseline"] = serve("baseline", options.baseline.resolve() / "src")
        raw = make_clip(folder / "raw.nut", 6, "1280x720", options="-c:v rawvideo -c:a pcm_s16le")
        for source in (options.input, raw):
            compare(services, source, options.repeats)


if __name__ == "__main__":
    main()
