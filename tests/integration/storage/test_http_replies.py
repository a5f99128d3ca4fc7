"""What a worker makes of replies that a healthy API does not give."""

import asyncio
import socket
from contextlib import aclosing, asynccontextmanager

import pytest

from tests.integration.storage.streams import chunks, joined
from transcoder.domain.errors import StorageFull, StorageUnavailable
from transcoder.storage.backends import open_storage


@asynccontextmanager
async def answered_with(status, body, length=None):
    async def answer(reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        if request.startswith(b"PUT"):
            await reader.readuntil(b"0\r\n\r\n")
        head = f"HTTP/1.1 {status} Reason\r\nContent-Length: {length or len(body)}\r\n"
        writer.write(f"{head}Connection: close\r\n\r\n".encode())
        writer.write(b"" if request.startswith(b"HEAD") else body)
        writer.close()
        await writer.wait_closed()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with aclosing(open_storage(url, api_key="key")) as storage:
            yield storage


@pytest.mark.parametrize("status", [301, 404, 500, 502, 503])
async def test_a_proxys_page_is_an_outage_and_never_a_missing_file(status):
    async with answered_with(status, b"<h1>No upstream</h1>") as storage:
        for ask in (storage.size("a"), joined(storage.read("a")), storage.write("a", chunks(b"x"))):
            with pytest.raises(StorageUnavailable, match=f"answered {status}"):
                await ask


async def test_a_full_store_is_full():
    async with answered_with(507, b'{"status": 507, "code": "storage_full"}') as storage:
        with pytest.raises(StorageFull):
            await storage.write("a", chunks(b"x"))


async def test_a_file_too_large_for_a_proxy_is_not_waited_for():
    async with answered_with(413, b"<h1>Too large</h1>") as storage:
        with pytest.raises(StorageFull, match="proxy's limit"):
            await storage.write("a", chunks(b"x"))


@pytest.mark.parametrize("body", [b"<h1>Welcome</h1>", b'{"data": "welcome"}'])
async def test_a_write_that_some_other_server_accepts_is_an_error(body):
    async with answered_with(200, body) as storage:
        with pytest.raises(StorageUnavailable, match="TRANSCODER_STORAGE_URL"):
            await storage.write("a", chunks(b"x"))


async def test_a_read_cut_short_is_an_outage_and_not_a_short_file():
    async with answered_with(200, b"half", length=8) as storage:
        with pytest.raises(StorageUnavailable):
            await joined(storage.read("a"))


async def test_a_whole_file_does_not_pass_for_a_range():
    async with answered_with(200, b"0123456789") as storage:
        with pytest.raises(StorageUnavailable, match="ignores Range"):
            await joined(storage.read("a", 5))


async def test_an_api_that_is_not_listening_is_down():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        async with aclosing(open_storage(url)) as storage:
            with pytest.raises(StorageUnavailable, match="is away"):
                await storage.free_bytes()
