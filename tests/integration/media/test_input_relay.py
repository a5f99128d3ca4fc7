"""FFmpeg reads a remote source through the worker, and never takes an outage for a short file."""

import asyncio
import random
import re
from contextlib import aclosing
from itertools import cycle
from urllib.parse import urlsplit

import anyio
import httpx
import pytest

from tests.support.clips import count_frames, make_clip
from tests.support.service import free_port
from transcoder.domain.errors import FileMissing, StorageUnavailable
from transcoder.domain.work import StoredFile
from transcoder.storage.local import LocalStorage
from transcoder.storage.relay import input_relay

CONTENT = random.Random(1).randbytes(1_000_000)


class Remote(LocalStorage):
    async def local_path(self, key):
        return None


class Endless(Remote):
    """Holds a file of any size, and counts what is read of it."""

    sent = 0

    async def read(self, key, start, end):
        self.sent += end - start
        yield bytes(end - start)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clip") / "in.mp4", 4)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    return StoredFile("file", len(CONTENT))


@pytest.fixture
async def client():
    async with httpx.AsyncClient(trust_env=False, timeout=None) as client:
        yield client


@pytest.mark.oldest_ffmpeg
async def test_a_job_outlasts_broken_reads_and_ignores_proxies(driver, clip, monkeypatch):
    breaks = cycle([True, False])

    class Breaking(Remote):
        async def read(self, key, start=0, end=None):
            async with aclosing(super().read(key, start, end)) as chunks:
                async for chunk in chunks:
                    if key.startswith("sources/") and len(chunk) > 5000 and next(breaks):
                        yield chunk[:5000]
                        raise StorageUnavailable("The connection was reset.")
                    yield chunk

    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.delenv("no_proxy", raising=False)
    run = await driver(storage=Breaking, chunk_seconds=2).run(clip)
    assert (count_frames(run.file()), run.tasks.count("chunk")) == (100, 2)
    assert not run.result["warnings"]
    assert re.search(r"-i http://127\.0\.0\.1:\d+/\w{32} ", str(run.commands))


@pytest.mark.oldest_ffmpeg
@pytest.mark.parametrize("fault", ["refuses", "hangs", "ends early"])
async def test_storage_that_stays_away_is_an_outage_and_not_a_bad_input(
    driver, clip, monkeypatch, fault
):
    class Away(Remote):
        async def read(self, key, start=0, end=None):
            yield clip.read_bytes()[start : min(end, clip.stat().st_size // 2)] or await fail()

    async def fail():
        if fault == "refuses":
            raise StorageUnavailable("S3 is away.")
        if fault == "hangs":
            await anyio.sleep_forever()
        return b""

    monkeypatch.setattr("transcoder.storage.relay.OUTAGE_SECONDS", 0.3)
    with pytest.raises(StorageUnavailable):
        await driver(storage=Away).run(clip)


async def test_a_file_that_has_gone_ends_the_task(tmp_path, client):
    with pytest.raises(FileMissing):
        async with input_relay(Remote(tmp_path)) as relay:
            await client.get(await relay.locate(StoredFile("gone", 10)))


@pytest.mark.parametrize(
    ("header", "status", "part"),
    [
        ("", 200, slice(None)),
        ("bytes=0-", 206, slice(None)),
        ("bytes=262140-786440", 206, slice(262140, 786441)),
        ("bytes=999999-5000000", 206, slice(-1, None)),
        ("bytes=-7", 206, slice(-7, None)),
        ("bytes=1000000-", 416, slice(0)),
        ("bytes=0-1,5-6", 200, slice(None)),
    ],
)
async def test_ranges_are_honoured(tmp_path, file, client, header, status, part):
    async with input_relay(Remote(tmp_path)) as relay:
        url = await relay.locate(file)
        reply = await client.get(url, headers={"Range": header})
        head = await client.head(url, headers={"Range": header})
    assert (reply.status_code, reply.content) == (status, CONTENT[part])
    assert (head.status_code, head.headers) == (status, reply.headers)


async def test_a_url_opens_one_file_of_one_task_while_it_runs(tmp_path, file, client):
    async with input_relay(Remote(tmp_path)) as ours, input_relay(Remote(tmp_path)) as theirs:
        url, other = httpx.URL(await ours.locate(file)), httpx.URL(await theirs.locate(file))
        for path in ("/", "/file", other.path, f"{url.path}/file"):
            assert (await client.get(url.copy_with(path=path))).status_code == 404
        assert (await client.put(url)).status_code == 404
        reader, writer = await asyncio.open_connection(url.host, url.port)
        assert (await client.get(url)).content == CONTENT
    assert await reader.read() == b""
    writer.close()


async def test_little_is_read_for_a_child_that_takes_little(tmp_path):
    storage = Endless(tmp_path)
    async with input_relay(storage) as relay:
        url = urlsplit(await relay.locate(StoredFile("file", 10**12)))
        idle = asyncio.all_tasks()
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        writer.write(f"GET {url.path} HTTP/1.1\r\n\r\n".encode())
        await reader.readexactly(1000)
        await anyio.wait_all_tasks_blocked()
        writer.close()
        await asyncio.wait(asyncio.all_tasks() - idle)
    assert storage.sent < 20_000_000


async def test_a_child_cannot_use_up_the_workers_sockets(tmp_path, file, monkeypatch):
    monkeypatch.setattr("transcoder.storage.relay._MAX_CONNECTIONS", 1)
    async with input_relay(Remote(tmp_path)) as relay:
        url = urlsplit(await relay.locate(file))
        reader, first = await asyncio.open_connection(url.hostname, url.port)
        first.write(f"GET {url.path} HTTP/1.1\r\n\r\n".encode())
        await reader.readline()
        reader, second = await asyncio.open_connection(url.hostname, url.port)
        assert await reader.read() == b""
        first.close()
        second.close()
