"""What segments and thumbnails cost: `python -m benchmarks.delivery [--baseline CHECKOUT] [--s3]`.

Streams are encoded small, and their segments are then padded in storage to the size of a real
stream's, since delivery does not look inside them.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support.clips import make_clip
from tests.support.delivery import start_delivery
from tests.support.internals import sql
from tests.support.s3 import s3_server
from tests.support.service import Cluster

SMALL, LARGE = 77_000, 1_300_000
SEGMENT_SECONDS = 4
AUDIENCE = 200
ROWS = ("small", "bypass", "audience", "thumbnails")


class Stream:
    def __init__(self, service, folder, seconds):
        clip = make_clip(folder / f"{seconds}.mp4", seconds, "128x72", rate=2, audio=False)
        self.service = service
        self.job = service.complete(service.submit(clip, payload={"outputs": [{"kind": "hls"}]}))
        self.paths = [f"hls/128x72/{n + 1:05}.m4s" for n in range(seconds // SEGMENT_SECONDS)]

    def pad(self, size, s3=None):
        query = "UPDATE files SET bytes = $2 WHERE job_id = $1 AND path LIKE '%.m4s' RETURNING key"
        content = os.urandom(size)
        for (key,) in sql(self.service, query, self.job["id"], size):
            if s3:
                s3.put(f"transcoder/{key}", content)
            else:
                (self.service.data.storage / key).write_bytes(content)
        return self

    def links(self, count, limited=True):
        """Each one's path."""
        route, found = f"/api/jobs/{self.job['id']}/links", []
        for n in range(count):
            fields = {"outputs": ["hls"], "viewer": str(n), "maxResolution": 720} if limited else {}
            found.append(
                urlsplit(self.service.call("POST", route, 201, json=fields)["baseUrl"]).path
            )
        return found


class Connection:
    """Plain sockets, so that the load costs this process little of the machine."""

    async def open(self, url):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        return self

    async def get(self, path):
        """The status, and the body's size."""
        self.writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        head = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        left = size = int(head.partition(b"content-length:")[2].split()[0])
        while left:
            left -= len(await self.reader.read(left))
        return int(head.split()[1]), size


def cpu_per_segment(stream, url, links, expected):
    """Seconds of `serve`'s CPU, when each link's viewer fetches every segment in turn."""

    async def watch(link):
        connection = await Connection().open(url)
        for path in stream.paths:
            assert await connection.get(link + path) == expected
        connection.writer.close()

    async def everyone():
        await asyncio.gather(*map(watch, links))

    process = psutil.Process(stream.service.pid)
    before = sum(process.cpu_times()[:2])
    asyncio.run(everyone())
    return (sum(process.cpu_times()[:2]) - before) / (len(links) * len(stream.paths))


def small_segments(name, service, folder):
    """The rates with 30 viewers of one stream, and with one viewer, whom no cache can help."""
    limited, rates = name != "Baseline", []
    for seconds, viewers in ((400, 30), (1200, 1)):
        stream = Stream(service, folder, seconds).pad(SMALL)
        links = stream.links(viewers, limited)
        rates.append(1 / cpu_per_segment(stream, service.url, links, (200, SMALL)))
    print(f"{name}: {rates[0]:.0f} segments of 77 kB for each CPU second; {rates[1]:.0f} if alone")
    return rates


def bypassing(cluster, service):
    stream = Stream(service, cluster.folder, 120).pad(LARGE)
    urls = {
        "through serve": service.url,
        "by nginx's cache": start_delivery(cluster, service).url,
        "by nginx from the directory": start_delivery(cluster, service, from_directory=True).url,
    }
    links = stream.links(40)
    report_costs({n: cpu_per_segment(stream, url, links, (200, LARGE)) for n, url in urls.items()})


def redirecting(folder):
    costs = {}
    with s3_server(folder / "s3") as s3, new_cluster(folder, "bucket") as cluster:
        for mode, expected in (("direct", (200, LARGE)), ("redirect", (307, 0))):
            service = cluster.serve(segment_delivery=mode, storage_url=s3.url, **s3.env)
            stream = Stream(service, cluster.folder, 120).pad(LARGE, s3)
            costs[f"from S3, {mode}"] = cpu_per_segment(
                stream, service.url, stream.links(20), expected
            )
            service.stop()
    report_costs(costs)


def report_costs(costs):
    through = next(iter(costs.values()))
    for name, cost in costs.items():
        print(f"1.3 MB {name}: {cost * 1000:.2f} ms of CPU, {cost / through:.2f}x")


def audience(cluster, service):
    """All start at once, and fetch a segment only when the one before it starts to play."""
    stream = Stream(service, cluster.folder, 24).pad(LARGE)
    nginx = start_delivery(cluster, service)

    async def watch(link):
        """The wait for the first segment, and the least time that a later one had to spare."""
        connection, asked = await Connection().open(nginx.url), time.monotonic()
        for path in ("hls/master.m3u8", "hls/128x72/index.m3u8", "hls/128x72/init.mp4"):
            assert (await connection.get(link + path))[0] == 200
        arrivals = []
        for number, path in enumerate(stream.paths):
            if number:
                await asyncio.sleep(arrivals[0] + (number - 1) * SEGMENT_SECONDS - time.monotonic())
            assert await connection.get(link + path) == (200, LARGE)
            arrivals.append(time.monotonic())
        connection.writer.close()
        spare = (arrivals[0] + n * SEGMENT_SECONDS - at for n, at in enumerate(arrivals) if n)
        return arrivals[0] - asked, min(spare)

    async def everyone(links):
        return await asyncio.gather(*map(watch, links))

    waits, spares = zip(*asyncio.run(everyone(stream.links(AUDIENCE))), strict=True)
    nginx.stop()
    fetches = [line.split() for line in nginx.fetches.read_text().splitlines()]
    reads = Counter(key for status, key in fetches if status != "HIT")
    print(
        f"{AUDIENCE} viewers got {len(fetches)} segments from {reads.total()} reads of"
        f" {len(stream.paths)} files. {sum(spare < 0 for spare in spares)} stalled: the closest had"
        f" {min(spares):.1f} s to spare, and the slowest started after {max(waits):.1f} s"
    )


def thumbnails(service, folder):
    streams = {seconds: Stream(service, folder, seconds) for seconds in (25, 7200)}
    links = {seconds: stream.links(1)[0] for seconds, stream in streams.items()}
    service.http.get(f"{Stream(service, folder, 4).links(1)[0]}thumbnail.jpg")  # Loads Pillow.
    times = {seconds: [] for seconds in streams}
    for n in range(21):
        for seconds, link in links.items():
            reply = service.http.get(f"{link}thumbnail.jpg?time={seconds * (21 - n) / 22:.2f}")
            times[seconds].append(1000 * reply.raise_for_status().elapsed.total_seconds())
    for name, pick in (
        ("The first thumbnail", lambda all: all[0]),
        ("The median", statistics.median),
    ):
        short, long = map(pick, times.values())
        print(f"{name}: {short:.0f} ms from 25 s, {long:.0f} ms from 2 hours, {long / short:.2f}x")


def new_cluster(folder, name):
    (folder / name).mkdir()
    return Cluster(folder / name, quiet=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="A checkout of a release to compare with.")
    parser.add_argument(
        "--s3", action="store_true", help="Also redirect to SeaweedFS, on loopback."
    )
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=ROWS)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(new_cluster(folder, "ours"))
        service = cluster.serve(api_key="key", segment_delivery="nginx")
        if "small" in options.rows:
            ours = small_segments("This checkout", service, folder)
            if options.baseline:
                with new_cluster(folder, "baseline") as other:
                    old = other.serve(api_key="key", PYTHONPATH=options.baseline.resolve() / "src")
                    theirs = small_segments("Baseline", old, folder)
                print(f"{ours[0] / theirs[0]:.1f}x as many; {ours[1] / theirs[1]:.1f}x if alone")
        if "bypass" in options.rows:
            bypassing(cluster, service)
        if options.s3:
            redirecting(folder)
        if "audience" in options.rows:
            audience(cluster, service)
        if "thumbnails" in options.rows:
            thumbnails(service, folder)


if __name__ == "__main__":
    main()
