"""A running step: its context, the job's plan, and the opened input."""

import dataclasses
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct, field

from transcoder.jobtypes.transcode.plan.job import JobPlan, Replan
from transcoder.jobtypes.transcode.plan.renditions import AudioRendition, Rendition
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.jobtypes.transcode.toolchain import Toolchain
from transcoder.media.ffmpeg.capabilities import Capabilities
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.run import Runner
from transcoder.media.ffmpeg.sessions import EncoderSessions
from transcoder.media.verify.accounting import AudioDecodeStats, VideoDecodeStats
from transcoder.media.verify.checks import require
from transcoder.plugin import Context, StoredFile


class Fragment(Struct, frozen=True, kw_only=True):
    """One step's part of a rendition: a stored file, or segments that are in the index."""

    file: StoredFile | None = None
    init: bytes = b""  # The MP4 initialisation segment. Only a file's first fragment has it.
    init_digest: str = ""
    encoder: str = ""


class Encoded(Struct, frozen=True, kw_only=True):
    """What an `init`, a `chunk` or an `audio` step returns."""

    group: str
    fragments: dict[str, Fragment]  # By the rendition's id.
    byte_range: tuple[int | None, int | None] = (None, None)  # Of a sampled transport stream.
    damaged: bool = False
    video_stats: VideoDecodeStats = field(default_factory=VideoDecodeStats)
    audio_stats: dict[int, AudioDecodeStats] = {}  # By the number of the audio stream.


@dataclass(frozen=True, kw_only=True)
class TranscodeTask:
    context: Context[Any]
    job: JobPlan
    input: MediaInput
    capabilities: Capabilities
    accelerator: Accelerator | None
    sessions: EncoderSessions
    settings: Settings
    is_low_latency: bool = False

    @classmethod
    async def open(cls, toolchain: Toolchain, context: Context[Any], job: JobPlan) -> Self:
        ffmpeg = await toolchain.ffmpeg()
        opened = await toolchain.open(context, job.remuxed or context.source)
        return cls(
            context=context,
            job=job,
            input=opened.as_probed(job.source),
            capabilities=ffmpeg.capabilities,
            accelerator=ffmpeg.accelerator,
            sessions=toolchain.sessions,
            settings=toolchain.settings,
        )

    async def of_clip(self, number: int) -> Self:
        """This task, as if that clip were the whole job."""
        job, other = self.job.of_clip(number), self.job.inputs[self.job.clips[number].input].input
        if not other:
            return dataclasses.replace(self, job=job)
        location = await self.context.locate(job.remuxed or self.context.inputs[other].file)
        reader = dataclasses.replace(self.input, location=location).as_probed(job.source)
        return dataclasses.replace(self, job=job, input=reader)

    @property
    def runner(self) -> Runner:
        return self.input.runner

    def with_low_latency(self, niceness: int = 0) -> Self:
        """For a brief step that playback waits for."""
        runner = replace(self.runner, niceness=niceness, reports_through_stderr=True)
        return replace(self, input=replace(self.input, runner=runner), is_low_latency=True)

    def path(self, suffix: str) -> Path:
        """A new name in the scratch directory."""
        return self.context.scratch / f"{uuid4().hex[:12]}{suffix}"

    async def publish(self, path: Path, name: str, content_type: str, early: bool = False) -> int:
        """Publishes a finished file with no copy, and returns its size."""
        file = await self.context.save(path, name)
        return (await self.context.publish(name, file, content_type, early=early)).bytes

    def fragments(self, rendition: Rendition) -> list[Fragment]:
        """The parts of a rendition in order. Raises `Replan` if they cannot be concatenated."""
        kind = "audio" if isinstance(rendition, AudioRendition) else "chunk"
        steps = self.context.results(kind, Encoded)
        found = [step.fragments[rendition.id] for step in steps if rendition.id in step.fragments]
        require(found, "an encoded track is missing")
        group = next(step.group for step in steps if rendition.id in step.fragments)
        ranges = (step.byte_range for step in steps if step.group == group)
        if any(before[1] != after[0] for before, after in pairwise(ranges)):
            raise Replan(self.job.fallback, scan_all=True)  # A discontinuity between two chunks.
        if len({fragment.init_digest for fragment in found if fragment.file}) > 1:
            # FFmpeg would join fragments with different codec headers, and report nothing.
            raise Replan(self.job.fallback, unchunked=True)
        return found

    async def join(self, parts: Sequence[Fragment], suffix: str) -> Path:
        path = self.path(suffix)
        await anyio.Path(path).write_bytes(parts[0].init)
        for file in filter(None, (part.file for part in parts)):
            await run_sync(append, path, await self.context.fetch(file))
        return path


def append(path: Path, more: Path) -> None:
    with path.open("ab") as target, more.open("rb") as origin:
        shutil.copyfileobj(origin, target, 1 << 20)
