"""Sends each file once, however many jobs and runs need it."""

from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from transcoder.cli.folders.plan import Content
from transcoder.cli.folders.stamps import FileChanged, Stamp
from transcoder.cli.folders.state import State
from transcoder.client import ApiError, AsyncClient, ClientError
from transcoder.client.arguments import OnBytes


class Uploads:
    def __init__(self, client: AsyncClient, state: State) -> None:
        self._client, self._state = client, state
        self._locks = WeakValueDictionary[Path, anyio.Lock]()  # All jobs share a watermark.

    async def send(self, path: Path, content: Content, on_bytes: OnBytes) -> str:
        """Returns the id of a whole upload of that content."""
        lock = self._locks.setdefault(path, anyio.Lock())
        async with lock:
            if upload_id := await self._earlier(path, content):
                try:
                    return await self._finish(upload_id, path, content, on_bytes)
                except ApiError as error:
                    if error.status != 404:  # One that has expired is sent anew.
                        raise
            upload_id = await self._client.create_upload(path)
            await run_sync(self._state.add_upload, path, content.digest, upload_id)
            return await self._finish(upload_id, path, content, on_bytes)

    async def _earlier(self, path: Path, content: Content) -> str | None:
        if (earlier := await run_sync(self._state.upload, path)) is None:
            return None
        digest, upload_id = earlier
        if digest == content.digest:
            return upload_id
        await self._discard(path, upload_id)
        return None

    async def _finish(self, upload_id: str, path: Path, content: Content, on_bytes: OnBytes) -> str:
        try:
            await self._client.resume_upload(upload_id, path, on_upload=on_bytes)
        finally:
            # It may hold parts of two versions, and a change is the true cause of any error.
            if await run_sync(self._digest_now, path) != content.digest:
                await self._discard(path, upload_id)
                raise FileChanged(path)
        return upload_id

    def _digest_now(self, path: Path) -> str:
        return self._state.digest(path, Stamp.of(path), check_cancelled)

    async def _discard(self, path: Path, upload_id: str) -> None:
        await run_sync(self._state.forget_upload, path)
        with suppress(ClientError):  # A job uses it, or else it will expire.
            await self._client.delete_upload(upload_id)
