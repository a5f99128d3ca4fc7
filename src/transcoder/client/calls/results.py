"""Reading what a job has published, with the key or through a link."""

from pathlib import Path
from typing import Literal
from urllib.parse import urlencode

import msgspec

from transcoder.client.arguments import JobRef, OnBytes, StrPath, api_path, given, ignore, job_path
from transcoder.client.blocking import call
from transcoder.client.downloads import save_archive, save_file
from transcoder.client.errors import ClientError
from transcoder.client.transport import Calls, Transport
from transcoder.documents import Link, PlayerDocument


class FileInfo(msgspec.Struct, frozen=True):
    bytes: int
    content_type: str
    etag: str | None


class ResultCalls(Calls):
    @call
    async def download(
        self,
        job: JobRef | Link,
        to: StrPath,
        *,
        file: str | None = None,
        on_bytes: OnBytes = ignore,
    ) -> Path:
        """Save the first output, or the published file at the path `file`. A link needs `file`."""
        return await save_file(self._transport, _file_path(job, file), Path(to), on_bytes)

    @call
    async def download_zip(
        self, job: JobRef | Link, to: StrPath, *, on_bytes: OnBytes = ignore
    ) -> Path:
        """Save every published file, and `metadata.json`, as one ZIP."""
        return await save_file(self._transport, _zip_path(job), Path(to), on_bytes)

    @call
    async def download_all(
        self, job: JobRef | Link, to: StrPath, *, on_bytes: OnBytes = ignore
    ) -> list[Path]:
        """Save every published file, and `metadata.json`, in a directory."""
        return await save_archive(self._transport, _zip_path(job), Path(to), on_bytes)

    @call
    async def file_info(self, job: JobRef | Link, *, file: str | None = None) -> FileInfo:
        """The size and type of what `download` would save."""
        return await file_info(self._transport, _file_path(job, file))

    @call
    async def zip_info(self, job: JobRef | Link) -> FileInfo:
        """The size of what `download_zip` would save."""
        return await file_info(self._transport, _zip_path(job))

    @call
    async def thumbnail(
        self,
        job: JobRef | Link,
        *,
        time: float | None = None,
        width: int | None = None,
        height: int | None = None,
        fit: Literal["cover", "contain"] = "cover",
        format: Literal["jpg", "png", "webp"] = "jpg",
    ) -> bytes:
        """The frame that is on screen at `time`, as an image."""
        query = urlencode(given(time=time, width=width, height=height, fit=fit))
        path = _file_path(job, f"thumbnail.{format}?{query}")
        return (await self._transport.fetch("GET", path))[1]

    @call
    async def player(self, job: JobRef | Link) -> PlayerDocument:
        """What a player shows: the videos, poster, storyboard, chapters and subtitles."""
        return await self._transport.call(PlayerDocument, "GET", _file_path(job, "_player.json"))


async def file_info(transport: Transport, path: str) -> FileInfo:
    headers, _ = await transport.fetch("HEAD", path)
    return FileInfo(int(headers["Content-Length"]), headers["Content-Type"], headers.get("ETag"))


def _file_path(job: JobRef | Link, file: str | None) -> str:
    if not isinstance(job, Link):
        return f"{job_path(job)}/files/{file}" if file else f"{job_path(job)}/download"
    if not file:
        raise ClientError("Through a link, give the `file` to read.")
    return api_path(job.base_url) + file


def _zip_path(job: JobRef | Link) -> str:
    if not isinstance(job, Link):
        return f"{job_path(job)}/download/zip"
    if job.zip_url is None:
        raise ClientError("A restricted link has no ZIP: download its files one by one.")
    return api_path(job.zip_url)
