"""Status requests on an idle service and on a busy one: `python -m benchmarks.api_load`.

Busy means that every slot encodes, 200 event streams are open and 20 uploads run.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from tests.support.clips import make_clip, run_ffmpeg
from tests.support.service import Cluster, until

STREAMS, UPLOADS, SLOTS = 200, 20, 4
UPLOAD_RATE = 2_500_000  # Bytes a second for each: a 20 Mbit/s uplink.
REQUEST_RATE = 50


async def request(port, head):
    """Plain sockets, so that the load costs this process little of the machine."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"{head}\r\nHost: localhost\r\n\r\n".encode())
    return reader, writer


async def follow(port, job, heard):
    reader, writer = await request(port, f"GET /api/jobs/{job['id']}/events HTTP/1.1")
    try:
        assert b"200" in await reader.readline()
        while chunk := await reader.read(1 << 16):
            heard.append(chunk.count(b"data: "))
        raise AssertionError("a stream ended")
    finally:
        writer.close()


async def upload(port):
    form = "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 1000000000"
    reader, writer = await request(port, f"POST /api/jobs HTTP/1.1\r\n{form}")
    try:
        writer.write(b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n')
        started, block = time.monotonic(), bytes(UPLOAD_RATE // 20)
        for sent in range(10**9 // len(block) - 1):
            writer.write(block)
            await writer.drain()
            await asyncio.sleep(max(0.001, started + sent / 20 - time.monotonic()))
    finally:
        writer.close()
    raise AssertionError(await reader.read())


async def latencies(port, jobs, seconds):
    """Requests leave on schedule whether or not earlier ones are answered."""

    async def ask(job, at):
        await asyncio.sleep(at - time.monotonic())
        head = f"GET /api/jobs/{job['id']} HTTP/1.1\r\nConnection: close"
        reader, writer = await request(port, head)
        reply = await reader.read()
        writer.close()
        return time.monotonic() - at, not reply.startswith(b"HTTP/1.1 200")

    start = time.monotonic() + 0.1
    asked = enumerate(islice(cycle(jobs), seconds * REQUEST_RATE))
    answers = await asyncio.gather(*(ask(job, start + n / REQUEST_RATE) for n, job in asked))
    cuts = statistics.quantiles([1000 * took for took, _ in answers], n=100)
    return cuts[49], cuts[98], sum(failed for _, failed in answers)


async def under_load(service, jobs, seconds):
    heard = []
    async with asyncio.TaskGroup() as group:
        load = [follow(service.port, job, heard) for job in islice(cycle(jobs), STREAMS)]
        tasks = [
            group.create_task(each)
            for each in load + [upload(service.port) for _ in range(UPLOADS)]
        ]
        while len(heard) < STREAMS:
            await asyncio.sleep(0.1)
        measured = await latencies(service.port, jobs, seconds)
        for task in tasks:
            task.cancel()
    return measured, sum(heard)


def busy_slots(service):
    return sum(len(worker["running"]) for worker in service.workers())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name), quiet=True) as cluster:
        second = make_clip(cluster.folder / "second.mp4", seconds=1, size="1920x1080", rate=30)
        run_ffmpeg("-stream_loop 119 -i", second, "-c copy", cluster.folder / "film.mp4")
        service = cluster.serve(SLOTS)
        done = service.complete(service.submit(second))
        idle = asyncio.run(latencies(service.port, [done], seconds // 2))

        first = service.submit(cluster.folder / "film.mp4")
        jobs = [first] + [
            service.submit(payload={"input": {"jobId": first["id"]}}) for _ in range(7)
        ]
        until(lambda: service.job(first)["progress"] > 0 and busy_slots(service) == SLOTS)
        busy, events = asyncio.run(under_load(service, jobs, seconds))
        assert service.job(jobs[-1])["status"] != "COMPLETED", "the slots ran out of work"

    for title, (median, p99, errors) in (("Idle", idle), ("Busy", busy)):
        print(f"{title}: median {median:.1f} ms, 99th percentile {p99:.1f} ms, {errors} errors")
    print(
        f"Busy against idle: {busy[1] / idle[1]:.1f}x at the 99th percentile; {events} events sent"
    )


if __name__ == "__main__":
    main()
