"""The storage routes, which are there for workers with no shared disk and need `worker`."""

from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

from transcoder.client.arguments import OnBytes, StrPath, given, ignore, path_segment
from transcoder.client.blocking import call, iteration
from transcoder.client.calls.results import FileInfo, file_info
from transcoder.client.downloads import save_file
from transcoder.client.transport import Calls
from transcoder.client.uploads import blocks, opened
from transcoder.documents import Listing, Space
from transcoder.domain.work import StoredFile


class StorageCalls(Calls):
    @call
    async def storage_free_bytes(self) -> int | None:
        """The space that is left, or None if the storage does not say."""
        return (await self._transport.call(Space, "GET", "/api/storage")).free_bytes

    @iteration
    async def stored_files(self, prefix: str = "") -> AsyncGenerator[StoredFile]:
        """In the order of their keys. A `prefix` ends in a slash."""
        after = None
        while True:
            params = given(prefix=prefix, after=after)
            page = await self._transport.call(Listing, "GET", "/api/storage/files", params=params)
            for file in page.items:
                yield file
            if (after := page.next) is None:
                return

    @call
    async def stored_info(self, key: str) -> FileInfo:
        """The size of a stored file."""
        return await file_info(self._transport, _path(key))

    @call
    async def download_stored(self, key: str, to: StrPath, *, on_bytes: OnBytes = ignore) -> Path:
        """Save a stored file."""
        return await save_file(self._transport, _path(key), Path(to), on_bytes)

    @call
    async def store(self, key: str, file: StrPath, *, on_upload: OnBytes = ignore) -> StoredFile:
        """Store a file under a running attempt's prefix, or under `probes/`."""
        async with opened(self._transport, Path(file)) as source:
            headers = {"Content-Length": str(source.size)}
            body = blocks(self._transport, source, 0, on_upload)
            reply = await self._transport.send("PUT", _path(key), headers, body)
        return self._transport.decode(StoredFile, reply)

    @call
    async def delete_stored(self, keys: Sequence[str] = (), *, prefix: str | None = None) -> None:
        """Remove files under `probes/`. All others are the service's to remove."""
        body = given(keys=list(keys), prefix=prefix)
        await self._transport.call(object, "POST", "/api/storage/delete", json=body)


def _path(key: str) -> str:
    return f"/api/storage/files/{path_segment(key)}"
