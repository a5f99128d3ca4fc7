"""What a running task works with."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from uuid import uuid4

import anyio
from anyio.to_thread import run_sync

from transcoder.app.context import Context
from transcoder.domain.work import Publication, StoredFile
from transcoder.jobtypes.transcode.payload import TranscodePayload
from transcoder.media.ffmpeg.capabilities import Capabilities
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.run import Runner
from transcoder.media.streams import Source


@dataclass(frozen=True, kw_only=True)
class Bench:
    context: Context[TranscodePayload]
    source: MediaInput
    capabilities: Capabilities
    accelerator: Accelerator | None
    cores: int
    progress: Callable[[float], None]
    # One task does the whole job, so its intermediate files need not go to storage.
    alone: bool = False
    _local: dict[str, Path] = field(default_factory=dict)

    @property
    def runner(self) -> Runner:
        return self.source.runner

    def with_runner(self, runner: Runner) -> Self:
        return replace(self, source=replace(self.source, runner=runner))

    def reading(self, source: Source) -> Self:
        """Opens the input as the probe found that it must be opened."""
        return replace(
            self,
            source=replace(
                self.source, deep=source.late_tracks, demuxer_options=source.demuxer_options
            ),
        )

    def path(self, suffix: str) -> Path:
        """A new name in the scratch directory."""
        return self.context.scratch / f"{uuid4().hex[:12]}{suffix}"

    async def keep(self, path: Path) -> StoredFile:
        """Hand an intermediate file on to the task that assembles."""
        if not self.alone:
            return await self.context.save(path, f"parts/{path.name}")
        self._local[path.name] = path
        return StoredFile(path.name, (await anyio.Path(path).stat()).st_size)

    async def fetch(self, file: StoredFile) -> Path:
        return self._local.get(file.key) or await self.context.fetch(file)

    async def join(self, head: bytes, files: Sequence[StoredFile], suffix: str) -> Path:
        """A new file of `head` and then each of `files`."""
        path = self.path(suffix)
        await anyio.Path(path).write_bytes(head)
        for file in files:
            await run_sync(_append, path, await self.fetch(file))
        return path

    async def publish(self, path: Path, name: str, content_type: str) -> tuple[Publication, int]:
        stored = await self.context.save(path, name)
        return Publication(name, content_type, stored), stored.bytes

    async def publish_data(
        self, data: bytes, name: str, content_type: str
    ) -> tuple[Publication, int]:
        path = self.path("")
        await anyio.Path(path).write_bytes(data)
        return await self.publish(path, name, content_type)


def _append(path: Path, more: Path) -> None:
    with path.open("ab") as target, more.open("rb") as origin:
        shutil.copyfileobj(origin, target, 1 << 20)
