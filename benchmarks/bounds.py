"""What slow readers and large metadata cost: `python -m benchmarks.bounds [--s3]`."""

import argparse
import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil

from tests.support.s3 import s3_server
from tests.support.service import Cluster
from tests.support.sockets import Clients

READERS = 300
FILE_BYTES = 200_000_000
METADATA = json.dumps({"a": [[]] * 330_000}, separators=(",", ":"))


@contextmanager
def watching(service):
    """The peak rise in memory, and the slowest answer of /healthz."""
    memory = psutil.Process(service.pid).memory_info
    service.http.get("/healthz")
    before, seen, done = memory().rss, SimpleNamespace(rise=0, slowest=0), threading.Event()

    def watch():
        while not done.wait(0.005):
            seen.slowest = max(seen.slowest, service.http.get("/healthz").elapsed.total_seconds())
            seen.rise = max(seen.rise, memory().rss - before)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


def curl(url):
    """Bytes, and seconds."""
    command = ["curl", "-sSf", "-o", "/dev/null", "-w", "%{size_download} %{time_total}", url]
    return map(float, subprocess.check_output(command).split())


def speed(url):
    return max(size / seconds for size, seconds in (curl(url) for _ in range(3))) / 1e6


def slow_readers(service, name, url):
    with Clients(service.port) as clients:
        with watching(service) as seen:
            readers = [clients.get(urlsplit(url).path) for _ in range(READERS)]
            for _ in range(30):
                time.sleep(0.1)
                for reader in readers:
                    assert reader.recv(16_384)
        beside = speed(url)
    print(
        f"{name}: {seen.rise / READERS / 1e6:.2f} MB for each of {READERS} slow readers;"
        f" a fast one gets {speed(url):.0f} MB/s alone and {beside:.0f} MB/s beside them"
    )


def cpu_per_file(service, job):
    process, path = psutil.Process(service.pid), f"/api/jobs/{job['id']}/files/out.txt"
    before = sum(process.cpu_times()[:2])
    for _ in range(300):
        service.http.get(path).raise_for_status()
    return (sum(process.cpu_times()[:2]) - before) / 300


def large_metadata(cluster):
    service = cluster.serve()
    body = f'{{"jobType": "scripted", "metadata": {METADATA}}}'
    headers = {"Content-Type": "application/json"}
    with watching(service) as seen:
        for _ in range(20):
            reply = service.http.post("/api/jobs", content=body, headers=headers)
    print(f"20 submits: {seen.rise / 1e6:.0f} MB more; /healthz in {seen.slowest * 1000:.0f} ms")
    large = service.complete(reply.json()["data"])
    small = service.complete(service.submit(jobType="scripted"))
    service.stop()
    service = cluster.serve(0)  # Memory that the submits freed would hide a rise.
    with watching(service) as seen:
        size, seconds = curl(f"{service.url}/api/jobs?size=21")
    print(
        f"A list of {size / 1e6:.0f} MB in {seconds:.2f} s: {seen.rise / 1e6:.0f} MB more;"
        f" /healthz in {seen.slowest * 1000:.0f} ms"
    )
    costs = [1000 * cpu_per_file(service, job) for job in (large, small)]
    print("CPU for one file: {:.1f} ms with the metadata, {:.1f} ms without".format(*costs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--s3", action="store_true", help="Store in SeaweedFS, on loopback.")
    with ExitStack() as stack:
        folder, settings = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        if parser.parse_args().s3:
            s3 = stack.enter_context(s3_server(folder / "s3"))
            settings = {"storage_url": s3.url, **s3.env}
        cluster = stack.enter_context(Cluster(folder, quiet=True, **settings))
        service = cluster.serve()
        (folder / "file").write_bytes(os.urandom(FILE_BYTES))
        job = service.complete(service.submit(folder / "file", jobType="echo", metadata=METADATA))
        link = service.call("POST", f"/api/jobs/{job['id']}/links", 201)
        service.stop()
        for name, url in (("A file", link["baseUrl"] + "copy.bin"), ("A ZIP", link["zipUrl"])):
            service = cluster.serve(0)
            slow_readers(service, name, url)
            service.stop()
        large_metadata(cluster)


if __name__ == "__main__":
    main()
