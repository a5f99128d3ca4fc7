"""Storage in an S3 bucket. The usual AWS_* variables give the endpoint and the credentials."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote

import anyio
import obstore
from anyio.abc import ObjectReceiveStream
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from transcoder.domain.errors import FileMissing, SetupError, StorageFull, StorageUnavailable
from transcoder.domain.storage_keys import is_key
from transcoder.domain.work import StoredFile
from transcoder.storage.base import CHUNK, READ_CHUNK, checked_key, checked_prefix, file_chunks

_URL = re.compile(r"(?i:s3)://(?P<bucket>[\w.-]+)(?P<prefix>/[^?#]*)?(\?part_mib=(?P<part>\d+))?")

# An upload holds a few parts in memory, and S3 takes 10,000 parts at most.
_PART_MIB = 8
_MAX_PARTS = 10_000
_ABORT_TIMEOUT = 10
_KEYS_PER_REQUEST = 1000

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
        try:
            self._store = S3Store(
                self._bucket,
                prefix=unquote(match["prefix"] or "").strip("/") or None,
                client_options={
                    "allow_http": True,  # Only where the endpoint itself says http://.
                    "pool_max_idle_per_host": str(_MAX_RANGE_REQUESTS),  # Each keeps its buffer.
                    "connect_timeout": timedelta(seconds=5),
                    "read_timeout": timedelta(seconds=120),
                    "timeout": timedelta(days=1),  # The default would cut off a long download.
                },
                # Only for transient errors. Callers retry through an outage, and report it.
                retry_config={
                    "max_retries": 3,
                    "backoff": {"max_backoff": timedelta(seconds=1)},
                    "retry_timeout": timedelta(seconds=10),
                },
            )
        except (BaseError, ValueError) as error:
            raise SetupError(
                f"S3 storage is not set up properly ({_cause(error)}): "
                "check TRANSCODER_STORAGE_URL and the AWS_* variables."
            ) from error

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
        if start or end is not None:  # S3 refuses a range that is empty.
            size = await self.size(key)
            end = size if end is None else min(end, size)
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
                    if end is None or (may_stream and end - start > READ_CHUNK):
                        self._streams[reader] = self._stream(key, start, end)
                        chunk = await anext(self._streams[reader], b"")
                    else:
                        chunk = await self._range(key, start, min(end, start + READ_CHUNK))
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
        lifetime = timedelta(seconds=seconds)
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
        if checked := [checked_key(key) for key in keys]:
            with self._errors():
                await obstore.delete_async(self._store, checked)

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

    async def _stream(self, key: str, start: int, end: int | None) -> AsyncGenerator[bytes]:
        with self._errors(reading=key):
            result = await obstore.get_async(
                self._store,
                checked_key(key),
                options=None if end is None else {"range": (start, end)},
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

    @contextmanager
    def _errors(self, reading: str | None = None) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            text = str(error)
            if "NoSuchBucket" in text:
                raise StorageUnavailable(
                    f"The S3 bucket {self._bucket} does not exist: create it, "
                    "or correct TRANSCODER_STORAGE_URL."
                ) from error
            if reading and isinstance(error, FileNotFoundError):
                raise FileMissing(reading) from error
            if re.search(r"507 Insufficient Storage|QuotaExceeded", text):
                raise StorageFull(f"The S3 bucket {self._bucket} is full.") from error
            denied = isinstance(error, PermissionDeniedError | UnauthenticatedError)
            if denied or "403 Forbidden" in text:
                raise StorageUnavailable(
                    f"S3 refused access to the bucket {self._bucket}: "
                    "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy."
                ) from error
            raise StorageUnavailable(f"S3 is away or failing ({_cause(error)}).") from error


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


def _cause(error: Exception) -> str:
    """The first line, less any URL's query. The rest is a dump for obstore's developers."""
    line = str(error).partition("\n")[0]
    return re.sub(r"\?\S+", "", line)[:300].rstrip(".")
