"""Status requests on an idle service and on a busy one: `python -m benchmarks.api_load`.

Busy means that every slot encodes, 200 event streams are open and 20 uploads run.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from tests.support.clips import make_clip, run_ffmpeg
from tests.support.service import Cluster, until

STREAMS, UPLOADS, SLOTS = 200, 20, 4
UPLOAD_RATE = 2_500_000  # Bytes a second for each: a 20 Mbit/s uplink.
UPLOAD_BYTES = 10**9
REQUEST_RATE = 50

# The head of an upload's request, and the start of its body.
FORM = (
    "POST /api/jobs HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=x",
    b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n',
)
TUS = (
    "POST /api/uploads HTTP/1.1\r\nContent-Type: application/offset+octet-stream\r\n"
    f"Tus-Resumable: 1.0.0\r\nUpload-Length: {UPLOAD_BYTES}",
    b"",
)


@dataclass
class Target:
    port: int
    headers: str = "Host: localhost"


async def request(target, head):
    """Plain sockets, so that the load costs this process little of the machine."""
    reader, writer = await asyncio.open_connection("127.0.0.1", target.port)
    writer.write(f"{head}\r\n{target.headers}\r\n\r\n".encode())
    return reader, writer


async def follow(target, job, heard):
    reader, writer = await request(target, f"GET /api/jobs/{job['id']}/events HTTP/1.1")
    try:
        assert b"200" in await reader.readline()
        while chunk := await reader.read(1 << 16):
            heard.append(chunk.count(b"data: "))
        raise AssertionError("a stream ended")
    finally:
        writer.close()


async def upload(target, kind, taken):
    head, opening = kind
    reader, writer = await request(target, f"{head}\r\nContent-Length: {UPLOAD_BYTES}")
    try:
        writer.write(opening)
        started, block = time.monotonic(), bytes(UPLOAD_RATE // 20)
        for sent in range(UPLOAD_BYTES // len(block) - 1):
            writer.write(block)
            await writer.drain()
            taken.append(len(block))
            await asyncio.sleep(max(0.001, started + sent / 20 - time.monotonic()))
    finally:
        writer.close()
    raise AssertionError(await reader.read())


async def latencies(target, jobs, seconds):
    """Requests leave on schedule whether or not earlier ones are answered."""

    async def ask(job, at):
        await asyncio.sleep(at - time.monotonic())
        head = f"GET /api/jobs/{job['id']} HTTP/1.1\r\nConnection: close"
        reader, writer = await request(target, head)
        reply = await reader.read()
        writer.close()
        return time.monotonic() - at, not reply.startswith(b"HTTP/1.1 200")

    start = time.monotonic() + 0.1
    asked = enumerate(islice(cycle(jobs), seconds * REQUEST_RATE))
    answers = await asyncio.gather(*(ask(job, start + n / REQUEST_RATE) for n, job in asked))
    cuts = statistics.quantiles([1000 * took for took, _ in answers], n=100)
    return cuts[49], cuts[98], sum(failed for _, failed in answers)


async def under_load(target, jobs, seconds, kind):
    heard, taken, started = [], [], time.monotonic()
    async with asyncio.TaskGroup() as group:
        load = [follow(target, job, heard) for job in islice(cycle(jobs), STREAMS)]
        load += [upload(target, kind, taken) for _ in range(UPLOADS)]
        tasks = [group.create_task(each) for each in load]
        while len(heard) < STREAMS:
            await asyncio.sleep(0.1)
        measured = await latencies(target, jobs, seconds)
        for task in tasks:
            task.cancel()
    return measured, sum(heard), sum(taken) / (time.monotonic() - started)


def busy_slots(service):
    return sum(len(worker["running"]) for worker in service.workers())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--key", action="store_true", help="send a stored key with each request")
    parser.add_argument("--tus", action="store_true", help="upload by tus, and not by form")
    options = parser.parse_args()
    seconds, kind = options.seconds, TUS if options.tus else FORM
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name), quiet=True) as cluster:
        second = make_clip(cluster.folder / "second.mp4", seconds=1, size="1920x1080", rate=30)
        run_ffmpeg("-stream_loop 119 -i", second, "-c copy", cluster.folder / "film.mp4")
        service = cluster.serve(SLOTS)
        target = Target(service.port)
        if options.key:
            made = cluster.run("keys", "create", "--json", "--scope", "admin")
            service.http.headers["Authorization"] = f"Bearer {json.loads(made.stdout)['key']}"
            target.headers += f"\r\nAuthorization: {service.http.headers['Authorization']}"
        done = service.complete(service.submit(second))
        idle = asyncio.run(latencies(target, [done], seconds // 2))

        first = service.submit(cluster.folder / "film.mp4")
        jobs = [first] + [
            service.submit(payload={"input": {"jobId": first["id"]}}) for _ in range(7)
        ]
        until(lambda: service.job(first)["progress"] > 0 and busy_slots(service) == SLOTS)
        busy, events, rate = asyncio.run(under_load(target, jobs, seconds, kind))
        assert service.job(jobs[-1])["status"] != "COMPLETED", "the slots ran out of work"

    for title, (median, p99, errors) in (("Idle", idle), ("Busy", busy)):
        print(f"{title}: median {median:.1f} ms, 99th percentile {p99:.1f} ms, {errors} errors")
    print(f"Busy against idle: {busy[1] / idle[1]:.1f}x at the 99th percentile")
    print(f"Load: {events} events sent, {rate / 1e6:.1f} MB/s of uploads taken")


if __name__ == "__main__":
    main()
