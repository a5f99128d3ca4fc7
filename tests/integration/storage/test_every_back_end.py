"""The `Storage` contract, on each back end."""

import asyncio
import random
from contextlib import aclosing
from pathlib import Path

import anyio
import httpx
import pytest

from tests.integration.storage.streams import chunks, joined, listed
from transcoder.domain.errors import FileMissing
from transcoder.domain.storage_keys import PROBES
from transcoder.domain.work import StoredFile
from transcoder.storage.relay import input_relay
from transcoder.storage.self_test import try_writing

MIB = 1 << 20
# Longer than two of S3's parts, and a multiple of no buffer.
LARGE = random.Random(1).randbytes(17 * MIB + 13)


@pytest.mark.parametrize("size", [0, 1, MIB - 1, MIB, 8 * MIB, len(LARGE)])
async def test_what_is_written_is_read_back(storage, prefix, size):
    content, key = LARGE[:size], f"{prefix}a/b.bin"
    pieces = [content[at : at + 300_001] for at in range(0, size, 300_001)]
    assert await storage.write(key, chunks(b"", *pieces, b"")) == size
    assert await storage.size(key) == size
    assert await joined(storage.read(key)) == content


@pytest.mark.parametrize("size", [0, 10, len(LARGE)])
async def test_a_local_file_is_stored_and_stays_where_it_is(storage, prefix, tmp_path, size):
    path = tmp_path / "a file.bin"
    path.write_bytes(LARGE[:size])
    assert await storage.put(f"{prefix}f", path) == size
    path.unlink()
    assert await joined(storage.read(f"{prefix}f")) == LARGE[:size]


async def test_a_missing_local_file_is_not_an_outage(storage, prefix, tmp_path):
    with pytest.raises(FileNotFoundError):
        await storage.put(f"{prefix}f", tmp_path / "absent")


async def test_a_write_can_be_repeated(storage, prefix):
    await storage.write(f"{prefix}f", chunks(b"first try"))
    await storage.write(f"{prefix}f", chunks(b"second"))
    assert await joined(storage.read(f"{prefix}f")) == b"second"


@pytest.mark.parametrize("content", [b"", b"0123456789"])
async def test_a_range_is_a_slice(storage, prefix, content):
    await storage.write(f"{prefix}f", chunks(content))
    for start in (0, 1, 9, 10, 11):
        for end in (None, 0, 1, 5, 10, 99):
            assert await joined(storage.read(f"{prefix}f", start, end)) == content[start:end]


async def test_a_read_comes_in_bounded_chunks_and_may_be_left_early(storage, prefix):
    await storage.write(f"{prefix}f", chunks(LARGE))
    async with aclosing(storage.read(f"{prefix}f", 5)) as stream:
        first = await anext(stream)
    assert isinstance(first, bytes)
    assert 0 < len(first) <= 2 * MIB
    assert first == LARGE[5 : 5 + len(first)]


@pytest.mark.parametrize("name", ["absent", "folder/file/below"])
async def test_a_key_with_no_file_is_missing(storage, prefix, name):
    await storage.write(f"{prefix}folder/file", chunks(b"x"))
    key = prefix + name
    for ask in (storage.size, lambda key: joined(storage.read(key))):
        with pytest.raises(FileMissing):
            await ask(key)
    with pytest.raises(FileMissing):
        await joined(storage.read(key, 2, 5))


@pytest.mark.parametrize("size", [10, len(LARGE)])
@pytest.mark.parametrize("error", [OSError("the caller's"), httpx.ReadError("the caller's")])
async def test_the_callers_error_passes_through_and_leaves_no_file(storage, prefix, size, error):
    async def failing():
        yield LARGE[:size]
        raise error

    with pytest.raises(type(error)) as raised:
        await storage.write(f"{prefix}f", failing())
    assert raised.value is error
    assert await listed(storage, prefix) == []


async def test_a_write_is_unseen_until_it_is_whole_and_for_ever_if_cancelled(storage, prefix):
    halfway = asyncio.Event()

    async def stalling():
        yield LARGE
        halfway.set()
        await anyio.sleep_forever()

    async with anyio.create_task_group() as group:
        group.start_soon(storage.write, f"{prefix}f", stalling())
        await halfway.wait()
        assert await listed(storage, prefix) == []
        group.cancel_scope.cancel()
    with pytest.raises(FileMissing):
        await storage.size(f"{prefix}f")


@pytest.mark.parametrize("operation", ["write", "delete"])
async def test_a_self_test_that_is_cancelled_leaves_no_file(storage, monkeypatch, operation):
    real = getattr(storage, operation)

    async def cancelling(*arguments):
        if operation == "write":
            await real(*arguments)
        task.cancel()
        await anyio.lowlevel.checkpoint()
        return await real(*arguments)

    before = await listed(storage, PROBES)
    monkeypatch.setattr(storage, operation, cancelling)
    with anyio.CancelScope() as task:
        await try_writing(storage)

    assert task.cancelled_caught
    assert await listed(storage, PROBES) == before


async def test_a_located_file_can_be_read_by_range_without_a_key(storage, prefix):
    await storage.write(f"{prefix}f", chunks(b"0123456789"))
    async with input_relay(storage) as relay, httpx.AsyncClient(trust_env=False) as client:
        location = await relay.locate(StoredFile(f"{prefix}f", 10))
        if location.startswith("/"):
            assert Path(location).read_bytes() == b"0123456789"
        else:
            reply = await client.get(location, headers={"Range": "bytes=3-5"})
            assert (reply.status_code, reply.content) == (206, b"345")


async def test_files_are_listed_in_key_order_from_any_point(storage, prefix):
    keys = sorted(prefix + name for name in ["c-d", "c.d", "a/b", "a/c/d", "a0", "B", "b/a", "_"])
    for key in reversed(keys):
        await storage.write(key, chunks(b"abc"))
    assert [file async for file in storage.list(prefix)] == [StoredFile(key, 3) for key in keys]
    for at, key in enumerate(keys):
        assert await listed(storage, prefix, key) == keys[at + 1 :]
    assert await listed(storage, f"{prefix}a/") == [f"{prefix}a/b", f"{prefix}a/c/d"]
    assert await listed(storage, f"{prefix}a0/") == []
    assert await listed(storage, f"{prefix}absent/") == []
    assert [key for key in await listed(storage, "") if key.startswith(prefix)] == keys


async def test_more_files_than_a_page_holds_are_listed_and_deleted(storage, prefix):
    keys = [f"{prefix}{number:04}" for number in range(1010)]
    for first in range(0, len(keys), 10):
        await asyncio.gather(*(storage.write(key, chunks()) for key in keys[first : first + 10]))
    assert await listed(storage, prefix) == keys
    await storage.delete_prefix(prefix)
    assert await listed(storage, prefix) == []


async def test_delete_takes_only_what_it_names(storage, prefix):
    for name in ("a", "b", "c/d"):
        await storage.write(prefix + name, chunks(b"x"))
    await storage.delete([])
    await storage.delete([f"{prefix}a", f"{prefix}absent"])
    assert await listed(storage, prefix) == [f"{prefix}b", f"{prefix}c/d"]


async def test_deleting_a_prefix_spares_names_that_only_begin_like_it(storage, prefix):
    for name in ("a/x", "a/y/z", "ab/x", "b"):
        await storage.write(prefix + name, chunks(b"x"))
    for name in ("a/", "a/", "b/"):
        await storage.delete_prefix(prefix + name)
    assert await listed(storage, prefix) == [f"{prefix}ab/x", f"{prefix}b"]


@pytest.mark.parametrize("text", ["", "/a", "../a", "a/../b", "a//b", ".a", "a b", "a?b", "a\n"])
async def test_text_that_is_not_a_key_is_refused(storage, text):
    for ask in (
        storage.size,
        lambda key: storage.write(key, chunks(b"x")),
        lambda key: joined(storage.read(key)),
        lambda key: storage.delete([key]),
        lambda key: storage.delete_prefix(f"{key}/"),
        storage.delete_prefix,
    ):
        with pytest.raises(ValueError, match="Not a storage"):
            await ask(text)


async def test_free_space_is_a_size_or_unknown(storage):
    free = await storage.free_bytes()
    assert free is None or free > 0
