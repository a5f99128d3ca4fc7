"""Thumbnails of any frame, made on request from the published stream or file.

Anyone who has a link can ask for them, so all that they cost is bounded. They are cached in memory
and never stored. A few are made at a time, at FFmpeg's low priority; those who ask take turns, and
each has an allowance.
"""

import asyncio
import dataclasses
import time
from collections.abc import Hashable, Sequence
from contextlib import aclosing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import anyio
from anyio.to_thread import run_sync
from cachetools import LRUCache, TTLCache
from msgspec import Meta, Struct

from transcoder.app.services import Services
from transcoder.domain.errors import Refused
from transcoder.domain.work import StoredFile
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.thumbnail import Format, decode_frame, encode_image
from transcoder.playback.frames import Fit, Frame
from transcoder.storage.relay import InputRelay, input_relay

_MAX_REQUESTERS = 10_000
_ENTRY_BYTES = 1000  # What the cache spends on a thumbnail besides its image.


class ThumbnailSettings(Struct, frozen=True, kw_only=True):
    thumbnail_cache_bytes: Annotated[
        int, Meta(ge=0, description="The memory in which each `serve` keeps thumbnails.")
    ] = 64_000_000
    thumbnail_processes: Annotated[
        int, Meta(gt=0, description="How many thumbnails each `serve` makes at a time.")
    ] = 2
    thumbnails_per_minute: Annotated[
        int,
        Meta(
            gt=0,
            description="New thumbnails for one link or account, and the most that may wait for"
            " it. More get 429.",
        ),
    ] = 300


class Thumbnail(Struct, frozen=True):
    """All that the image depends on. A stored file never changes, so it never goes stale."""

    keys: tuple[str, ...]  # Of the frame's files in storage.
    frame: Frame
    fit: Fit
    format: Format


@dataclasses.dataclass
class _Requester:
    turn: asyncio.Lock = dataclasses.field(default_factory=asyncio.Lock)
    waiting: int = 0
    minute: int = 0
    made: int = 0  # In that minute.


class Thumbnails:
    def __init__(self, services: Services, settings: ThumbnailSettings) -> None:
        self._services, self._settings = services, settings
        self._images = LRUCache[Thumbnail, bytes](settings.thumbnail_cache_bytes, _weight)
        self._making: dict[Thumbnail, anyio.Event] = {}
        self._processes = asyncio.Semaphore(settings.thumbnail_processes)
        self._requesters: TTLCache[Hashable, _Requester] = TTLCache(_MAX_REQUESTERS, ttl=600)

    async def get(self, thumbnail: Thumbnail, requester_id: Hashable) -> bytes:
        while making := self._making.get(thumbnail):
            await making.wait()
        if (image := self._images.get(thumbnail)) is not None:
            return image
        requester = self._admit(requester_id)
        requester.waiting += 1
        self._making[thumbnail] = anyio.Event()
        try:
            async with requester.turn, self._processes:
                image = await self._make(thumbnail)
            if _weight(image) <= self._images.maxsize:
                self._images[thumbnail] = image
            return image
        finally:
            requester.waiting -= 1
            self._making.pop(thumbnail).set()

    def _admit(self, requester_id: Hashable) -> _Requester:
        requester = self._requesters.get(requester_id) or _Requester(minute=_minute())
        self._requesters[requester_id] = requester
        if requester.minute != _minute():
            requester.minute, requester.made = _minute(), 0
        if max(requester.made, requester.waiting) >= (most := self._settings.thumbnails_per_minute):
            reason = f"A link or an account gets {most} new thumbnails a minute."
            raise Refused("rate_limited", reason)
        requester.made += 1
        return requester

    async def _make(self, thumbnail: Thumbnail) -> bytes:
        frame, temporary = thumbnail.frame, await run_sync(TemporaryDirectory)
        try:
            folder = Path(temporary.name)
            runner = dataclasses.replace(await self._services.host.runner(), directory=folder)
            async with input_relay(self._services.storage) as relay:
                video = MediaInput(runner, await self._locate(thumbnail.keys, folder, relay))
                decoded = await decode_frame(
                    video, folder, seek=frame.seek, number=frame.number, hdr=frame.hdr
                )
            adds_bars = thumbnail.fit == "contain"
            return await run_sync(encode_image, decoded, frame.size, adds_bars, thumbnail.format)
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(temporary.cleanup)

    async def _locate(self, keys: Sequence[str], folder: Path, relay: InputRelay) -> str:
        """FFmpeg seeks in a whole file where it is. A segment is joined to its init segment."""
        storage = self._services.storage
        if len(keys) == 1:
            return await relay.locate(StoredFile(keys[0], await storage.size(keys[0])))
        async with await anyio.open_file(path := folder / "segment.mp4", "wb") as joined:
            for key in keys:
                async with aclosing(storage.read(key)) as chunks:
                    async for chunk in chunks:
                        await joined.write(chunk)
        return str(path)


def _weight(image: bytes) -> int:
    return len(image) + _ENTRY_BYTES


def _minute() -> int:
    return int(time.monotonic() // 60)
