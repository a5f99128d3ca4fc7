import asyncio
import random
from contextlib import suppress
from urllib.parse import urlsplit

import anyio
import psutil
import pytest

from tests.integration.storage.streams import chunks, joined, listed
from tests.support.service import until
from tests.support.sockets import Clients, is_closed
from transcoder.domain.errors import StorageUnavailable
from transcoder.storage.backends import open_storage

PART = bytes(8 << 20)


@pytest.mark.parametrize("ending", ["anyio cancel", "asyncio cancel", "error"])
async def test_an_abandoned_write_leaves_no_multipart_upload(s3, prefix, ending):
    async def interrupted():
        for _ in range(3):
            yield PART
        assert len(s3.unfinished_uploads()) == 1
        match ending:
            case "anyio cancel":
                scope.cancel()
            case "asyncio cancel":
                task.cancel()
            case "error":
                raise ConnectionResetError
        await anyio.sleep_forever()

    async def write():
        with scope:
            await open_storage(s3.url).write(f"{prefix}f", interrupted())

    scope = anyio.CancelScope()
    task = asyncio.create_task(write())
    with suppress(asyncio.CancelledError, ConnectionResetError):
        await task
    assert s3.unfinished_uploads() == []


async def test_two_prefixes_of_one_bucket_are_two_stores(s3):
    one, two = open_storage(f"{s3.url}-a/"), open_storage(f"{s3.url}-ab?part_mib=5")
    await one.write("store-id", chunks(b"one"))
    await two.write("store-id", chunks(b"two"))
    assert await listed(one, "") == ["store-id"]
    assert await joined(one.read("store-id")) == b"one"


async def test_a_missing_bucket_is_not_a_missing_file(s3):
    storage = open_storage("s3://no-such-bucket")
    for ask in (storage.size, lambda key: joined(storage.read(key))):
        with pytest.raises(StorageUnavailable, match="bucket no-such-bucket does not exist"):
            await ask("store-id")


async def test_wrong_credentials_are_named_and_not_shown(s3, prefix, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
    storage = open_storage(s3.url)
    for ask in (storage.size, lambda key: storage.write(key, chunks(PART))):
        with pytest.raises(StorageUnavailable, match="AWS_SECRET_ACCESS_KEY") as raised:
            await ask(f"{prefix}f")
        assert "mistyped-secret" not in str(raised.value)


async def test_an_outage_is_reported_as_one_and_then_passes(s3, prefix):
    storage, key = open_storage(s3.url), f"{prefix}f"
    await storage.write(key, chunks(b"kept"))
    s3.stop()
    try:
        outcomes = await asyncio.gather(
            storage.size(key),
            joined(storage.read(key)),
            storage.write(f"{key}2", chunks(b"small")),
            storage.write(f"{key}3", chunks(PART, PART, PART)),
            listed(storage, prefix),
            storage.delete([key]),
            return_exceptions=True,
        )
    finally:
        s3.start()
    assert [type(outcome) for outcome in outcomes] == [StorageUnavailable] * 6
    assert await joined(storage.read(key)) == b"kept"


async def test_readers_that_pause_hold_no_response_open_and_lose_no_byte(s3, prefix):
    def connections():
        port = urlsplit(s3.env["AWS_ENDPOINT_URL"]).port
        return sum(each.raddr[1:] == (port,) for each in psutil.Process().net_connections("tcp"))

    storage, key, content = open_storage(s3.url), f"{prefix}f", random.Random(1).randbytes(8 << 20)
    await storage.write(key, chunks(content))
    before = connections()
    readers = [storage.read(key, *span) for span in [(), (5, 1 << 20), (7 << 20,)] * 20]

    firsts = await asyncio.gather(*map(anext, readers))
    with anyio.fail_after(30):
        while connections() - before > 16:  # Those that the pool keeps for reuse.
            await anyio.sleep(0.05)

    assert max(map(len, firsts)) <= 128 << 10
    wanted = [content, content[5 : 1 << 20], content[7 << 20 :]] * 20
    for first, reader, whole in zip(firsts, readers, wanted, strict=True):
        assert first + await joined(reader) == whole


def test_the_service_drops_a_reader_of_s3_that_takes_nothing(s3, cluster, tmp_path):
    content = random.Random(1).randbytes(4 << 20)
    (tmp_path / "file").write_bytes(content)
    service = cluster.serve(storage_url=f"{s3.url}-readers", send_timeout_seconds=2)
    job = service.complete(service.submit(tmp_path / "file", jobType="echo"))
    path = f"/api/jobs/{job['id']}/download"

    with Clients(service.port) as clients:
        silent = [clients.get(each, buffer=4096) for each in [path, f"{path}/zip"] * 20]
        assert service.http.get(path).content == content
        until(lambda: all(map(is_closed, silent)), "the readers to be dropped")
