"""Storage in an S3 bucket. The usual AWS_* variables give the endpoint and the credentials."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import anyio
import obstore
from anyio.abc import ObjectReceiveStream
from anyio.to_thread import run_sync
from obstore.store import S3Store

from transcoder.domain.errors import FileMissing, SetupError, StorageFull, StorageUnavailable
from transcoder.domain.storage_keys import is_key
from transcoder.domain.work import StoredFile
from transcoder.storage.base import CHUNK, READ_CHUNK, checked_key, checked_prefix, file_chunks
from transcoder.storage.s3_client import open_bucket, s3_errors

_URL = re.compile(r"(?i:s3)://(?P<bucket>[\w.-]+)(?P<prefix>/[^?#]*)?(\?part_mib=(?P<part>\d+))?")

# An upload holds a few parts in memory, and S3 takes 10,000 parts at most.
_PART_MIB = 8
_MAX_PARTS = 10_000
_ABORT_TIMEOUT = 10
_KEYS_PER_REQUEST = 1000
_DELETES_AT_ONCE = 16
_REFUSAL = re.compile(r"status code: (40[0-5]|411|501) ")  # Unlike a failure, it would recur.
# A signed URL dies with the credentials that signed it. obstore renews a role's when they have five
# minutes left, and the last minute is a margin for clocks.
_MAX_URL_SECONDS = 240

_MAX_STREAMS = 16
_MAX_RANGE_REQUESTS = 16
# A reader gets a stream if it takes a chunk within the first time, and loses it after the second.
_FAST_SECONDS = 0.1
_STALL_SECONDS = 0.5


class S3Storage:
    def __init__(self, url: str) -> None:
        match = _URL.fullmatch(url)
        part_mib = int(match["part"] or _PART_MIB) if match else 0
        if match is None or not 5 <= part_mib <= 5120:
            raise SetupError(
                "TRANSCODER_STORAGE_URL must look like s3://bucket/prefix, with an optional "
                "?part_mib= from 5 to 5120: put the credentials and endpoint in AWS_* variables."
            )
        self._part_size = part_mib << 20
        self._bucket = match["bucket"]
        self._streams: dict[object, AsyncIterator[bytes]] = {}
        self._range_requests = asyncio.Semaphore(_MAX_RANGE_REQUESTS)
        self._prefix = unquote(match["prefix"] or "").strip("/") or None
        self._store = self._open()
        self._singly: S3Store | None = None  # For deleting without DeleteObjects.
        self._has_bulk_delete = True
        self._errors = partial(s3_errors, self._bucket)

    async def write(self, key: str, chunks: AsyncIterable[bytes]) -> int:
        return await self._write(checked_key(key), aiter(chunks), self._part_size)

    async def put(self, key: str, path: Path) -> int:
        size = (await anyio.Path(path).stat()).st_size
        part_size = max(self._part_size, size // _MAX_PARTS + 1)
        async with aclosing(file_chunks(path)) as chunks:
            return await self._write(checked_key(key), chunks, part_size)

    async def read(self, key: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes]:
        """An open response buffers megabytes, so only a reader that keeps up has one.

        Any other gets one small range at a time, and holds no connection in between.
        """
        checked_key(key)
        if end is not None and end <= start:
            await self.size(key)
        loop, reader, pause = asyncio.get_running_loop(), object(), 0.0
        try:
            while end is None or start < end:
                if reader in self._streams:
                    try:
                        chunk = await anext(self._streams[reader], b"")
                    except StorageUnavailable:  # The connection was cut. Go on from there.
                        del self._streams[reader]
                        continue
                else:
                    may_stream = pause < _FAST_SECONDS and len(self._streams) < _MAX_STREAMS
                    if end is None and (start or not may_stream):
                        end = await self.size(key)
                        continue
                    try:
                        if end is None or (may_stream and end - start > READ_CHUNK):
                            self._streams[reader] = self._stream(key, start, end)
                            chunk = await anext(self._streams[reader], b"")
                        else:
                            chunk = await self._range(key, start, min(end, start + READ_CHUNK))
                    except StorageUnavailable:
                        if end is None or start < await self.size(key):
                            raise
                        return  # S3 refuses a range that begins past the end.
                if not chunk:
                    return
                start += len(chunk)
                stall = loop.call_later(_STALL_SECONDS, self._streams.pop, reader, None)
                yielded_at = loop.time()
                yield chunk
                stall.cancel()
                pause = loop.time() - yielded_at
        finally:
            self._streams.pop(reader, None)

    async def size(self, key: str) -> int:
        checked_key(key)
        with self._errors(reading=key):
            with suppress(FileNotFoundError):
                return (await obstore.head_async(self._store, key))["size"]
            # Only the body of a GET tells a missing file from a missing bucket.
            return (await obstore.get_async(self._store, key)).meta["size"]

    async def local_path(self, key: str) -> Path | None:
        return None

    async def signed_url(self, key: str, seconds: int) -> str:
        lifetime = timedelta(seconds=min(seconds, _MAX_URL_SECONDS))
        with self._errors():
            return await obstore.sign_async(self._store, "GET", checked_key(key), lifetime)

    async def list(self, prefix: str, after: str = "") -> AsyncGenerator[StoredFile]:
        folder = checked_prefix(prefix) if prefix else None
        offset = checked_key(after) if after else None
        with self._errors():
            async for page in obstore.list(self._store, folder, offset=offset, chunk_size=1000):
                for meta in page:
                    if is_key(meta["path"]) and meta["path"].startswith(prefix):
                        yield StoredFile(meta["path"], meta["size"])

    async def delete(self, keys: Sequence[str]) -> None:
        """Google Cloud Storage has no DeleteObjects, and servers refuse it in many ways."""
        if not (checked := [checked_key(key) for key in keys]):
            return None
        if not self._has_bulk_delete:
            return await self._delete_singly(checked)
        try:
            with self._errors():
                await obstore.delete_async(self._store, checked)
        except StorageUnavailable as error:
            await self._delete_singly(checked)
            self._has_bulk_delete = not _REFUSAL.search(str(error.__cause__))

    async def delete_prefix(self, prefix: str) -> None:
        """obstore cannot list a killed process's parts, so a bucket rule removes them."""
        batch = []
        async with aclosing(self.list(checked_prefix(prefix))) as files:
            async for file in files:
                batch.append(file.key)
                if len(batch) == _KEYS_PER_REQUEST:
                    await self.delete(batch)
                    batch.clear()
        await self.delete(batch)

    async def delete_temp_files(self, prefix: str) -> None:
        """Left to the bucket's rule for incomplete multipart uploads."""

    async def free_bytes(self) -> int | None:
        return None

    async def aclose(self) -> None:
        pass

    def _open(self, **options: bool) -> S3Store:
        return open_bucket(
            self._bucket,
            {
                "pool_max_idle_per_host": str(_MAX_RANGE_REQUESTS),  # Each keeps its buffer.
                "connect_timeout": timedelta(seconds=5),
                "read_timeout": timedelta(seconds=120),
                "timeout": timedelta(days=1),  # The default would cut off a long download.
            },
            prefix=self._prefix,
            # Only for transient errors. Callers retry through an outage, and report it.
            retry_config={
                "max_retries": 3,
                "backoff": {"max_backoff": timedelta(seconds=1)},
                "retry_timeout": timedelta(seconds=10),
            },
            **options,
        )

    async def _delete_singly(self, keys: Sequence[str]) -> None:
        store = self._singly = self._singly or await run_sync(
            partial(self._open, disable_bulk_delete=True)
        )

        async def delete(key: str) -> None:
            # Amazon answers 204 for a missing key, and Google 404.
            with suppress(FileMissing), self._errors(reading=key):
                await obstore.delete_async(store, key)

        for first in range(0, len(keys), _DELETES_AT_ONCE):
            batch = map(delete, keys[first : first + _DELETES_AT_ONCE])
            for failure in await asyncio.gather(*batch, return_exceptions=True):
                if failure:
                    raise failure

    async def _stream(self, key: str, start: int, end: int | None) -> AsyncGenerator[bytes]:
        with self._errors(reading=key):
            result = await obstore.get_async(
                self._store, key, options=None if end is None else {"range": (start, end)}
            )
            async for received in result.stream(CHUNK):
                view = memoryview(received)
                for at in range(0, len(view), READ_CHUNK):
                    yield bytes(view[at : at + READ_CHUNK])

    async def _range(self, key: str, start: int, end: int) -> bytes:
        async with self._range_requests:
            with self._errors(reading=key):
                return bytes(await obstore.get_range_async(self._store, key, start=start, end=end))

    async def _write(self, key: str, chunks: AsyncIterator[bytes], part_size: int) -> int:
        batch = await _gather(chunks, part_size)
        if len(batch) < part_size:
            with self._errors():
                await obstore.put_async(self._store, key, batch, use_multipart=False)
            return len(batch)

        # obstore aborts a multipart upload when its source fails, but not when it is cancelled.
        # So it runs in a task that is never cancelled, and we make its source fail instead.
        send, receive = anyio.create_memory_object_stream[bytes]()
        upload = asyncio.create_task(self._upload(key, receive, part_size))
        size = 0
        try:
            with send, suppress(anyio.BrokenResourceError):
                while batch:
                    size += len(batch)
                    self._check_fits(size, part_size)
                    await send.send(batch)
                    batch = await _gather(chunks, part_size)
                await send.send(b"")
            if failure := await asyncio.shield(upload):
                raise failure
            return size
        finally:
            with anyio.CancelScope(shield=True):
                await asyncio.wait([upload], timeout=_ABORT_TIMEOUT)

    async def _upload(
        self, key: str, receive: ObjectReceiveStream[bytes], part_size: int
    ) -> Exception | None:
        async with receive, aclosing(_source(receive)) as source:
            try:
                with self._errors():
                    await obstore.put_async(
                        self._store, key, source, chunk_size=part_size, max_concurrency=1
                    )
            except Exception as error:  # Returned, because the writer may have left.
                return error
        return None

    def _check_fits(self, size: int, part_size: int) -> None:
        if size > part_size * _MAX_PARTS:
            raise StorageFull(
                f"S3 takes {part_size * _MAX_PARTS // 10**9} GB in one upload at this part size: "
                "raise ?part_mib= in TRANSCODER_STORAGE_URL."
            )


async def _source(receive: ObjectReceiveStream[bytes]) -> AsyncGenerator[bytes]:
    """Empty bytes end the file. A stream that closes without them abandons it."""
    async for batch in receive:
        if not batch:
            return
        yield batch
    # A part still on its way could land after the abort, and stay. obstore sends one part at a
    # time, and waits for it before it takes more.
    yield b"\0"
    raise ConnectionAbortedError


async def _gather(chunks: AsyncIterator[bytes], at_least: int) -> bytes:
    """Fewer bytes only at the end."""
    pieces, size = [], 0
    while size < at_least and (chunk := await anext(chunks, None)) is not None:
        pieces.append(chunk)
        size += len(chunk)
    return b"".join(pieces)
