"""Resumable uploads, with the key or under a minted URL."""

from collections.abc import AsyncGenerator
from pathlib import Path
from uuid import UUID

from transcoder.client import uploads
from transcoder.client.arguments import OnBytes, StrPath, api_path, given, ignore
from transcoder.client.blocking import call, iteration
from transcoder.client.transport import Calls
from transcoder.client.uploads import TUS, UPLOADS
from transcoder.documents import UploadPage, UploadUrl
from transcoder.domain.sources import UnusedUpload


class UploadCalls(Calls):
    @call
    async def upload(
        self, file: StrPath, *, to: UploadUrl | str | None = None, on_upload: OnBytes = ignore
    ) -> str:
        """Send a file by tus, resuming if the connection breaks, and return its `uploadId`.
        With `to`, a minted URL, it needs no key."""
        return await uploads.upload_resumably(self._transport, Path(file), on_upload, _endpoint(to))

    @call
    async def create_upload(self, file: StrPath, *, to: UploadUrl | str | None = None) -> str:
        """Begin an upload and send nothing, so that you can keep it and resume after a crash.
        Returns its `uploadId`, or under a minted URL its own URL, which ends in that."""
        async with uploads.opened(self._transport, Path(file)) as source:
            path = await uploads.create_upload(self._transport, source, _endpoint(to))
        return self._transport.url + path if to else path.rpartition("/")[2]

    @call
    async def resume_upload(
        self, upload_id: UUID | str, file: StrPath, *, on_upload: OnBytes = ignore
    ) -> None:
        """Send whatever the service lacks of an upload from `create_upload`."""
        async with uploads.opened(self._transport, Path(file)) as source:
            await uploads.resume_upload(self._transport, _path(upload_id), source, on_upload)

    @call
    async def delete_upload(self, upload_id: UUID | str) -> None:
        """Remove an upload that no job uses."""
        await self._transport.fetch("DELETE", _path(upload_id), headers=TUS)

    @iteration
    async def uploads(self, *, account: str | None = None) -> AsyncGenerator[UnusedUpload]:
        """Those that no job uses."""
        async for upload in self._transport.pages(UploadPage, UPLOADS, account=account):
            yield upload

    @call
    async def upload_url(
        self, *, ttl_seconds: int | None = None, max_bytes: int | None = None
    ) -> UploadUrl:
        """A tus endpoint to which a browser with no key can send one file."""
        body = given(ttlSeconds=ttl_seconds, maxBytes=max_bytes)
        return await self._transport.call(UploadUrl, "POST", "/api/upload-urls", json=body)

    @call
    async def max_upload_bytes(self, *, to: UploadUrl | str | None = None) -> int:
        """The size of the largest file that the service, or a minted URL, takes."""
        headers, _ = await self._transport.fetch("OPTIONS", _endpoint(to))
        return int(headers["Tus-Max-Size"])


def _endpoint(to: UploadUrl | str | None) -> str:
    if to is None:
        return UPLOADS
    return api_path(to.url if isinstance(to, UploadUrl) else to)


def _path(upload: UUID | str) -> str:
    text = str(upload)
    return api_path(text) if "/" in text else f"{UPLOADS}/{UUID(text)}"
