"""This machine's FFmpeg: what it can do, and a bench for each task."""

import dataclasses
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

import anyio

from transcoder.app.context import Context
from transcoder.app.jobtype import Host
from transcoder.domain.errors import AttemptFailed, SetupError
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.payload import TranscodePayload
from transcoder.jobtypes.transcode.recipe import RECIPE_VERSION
from transcoder.jobtypes.transcode.rules import OPTIONAL_ENCODERS
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.media.ffmpeg import hardware
from transcoder.media.ffmpeg.capabilities import Capabilities, cached, inspect
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.run import Runner

_NICENESS = 10  # So that the API and the leases get the processor first.
_LISTING_SECONDS = 60


@dataclass(frozen=True)
class _Equipment:
    runner: Runner
    capabilities: Capabilities
    accelerator: Accelerator | None


def encoder_capability(encoder: str) -> str:
    return f"encoder:{encoder}"


def fingerprint(capabilities: Capabilities) -> str:
    """Chunks join only if one recipe and one FFmpeg build made them all."""
    return f"recipe:{RECIPE_VERSION}-{capabilities.build}"


class Studio:
    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings, self._host = settings, host
        self._equipment: _Equipment | None = None
        self._lock = anyio.Lock()

    async def capabilities(self) -> list[str]:
        try:
            equipment = await self._equip()
        except AttemptFailed as error:
            raise SetupError("FFmpeg does not run. Check TRANSCODER_FFMPEG.") from error
        found = equipment.accelerator
        encoders = OPTIONAL_ENCODERS & equipment.capabilities.encoders
        encoders |= set(found.encoders.values() if found else ())
        return [
            fingerprint(equipment.capabilities),
            *map(encoder_capability, sorted(encoders)),
            *(f"hardware:{encoder}" for encoder in (found.encoders.values() if found else ())),
            *([f"hardware:{found.family}-decoding"] if found and found.decodes else []),
        ]

    async def bench(self, context: Context[TranscodePayload]) -> Bench:
        equipment, settings = await self._equip(), self._settings
        runner = dataclasses.replace(
            equipment.runner,
            directory=context.scratch,
            record=context.record,
            stall_seconds=settings.stall_seconds,
        )
        location = await context.locate(context.input)
        return Bench(
            context=context,
            source=MediaInput(runner, location, settings.max_pixels, settings.max_tracks),
            capabilities=equipment.capabilities,
            accelerator=equipment.accelerator,
            cores=self._host.cores,
            progress=context.progress,
        )

    async def _equip(self) -> _Equipment:
        async with self._lock:
            if self._equipment is None:
                runner = Runner(
                    ffmpeg_path=await self._host.program("ffmpeg"),
                    ffprobe_path=await self._host.program("ffprobe"),
                    stall_seconds=_LISTING_SECONDS,
                    memory_limit=self._settings.ffmpeg_memory_bytes or None,
                    niceness=_NICENESS,
                )
                capabilities = await inspect(runner, self._host.cache)
                accelerator = await self._find_hardware(runner, capabilities)
                self._equipment = _Equipment(runner, capabilities, accelerator)
            return self._equipment

    async def _find_hardware(
        self, runner: Runner, capabilities: Capabilities
    ) -> Accelerator | None:
        selection = self._settings.hardware
        if selection == "off":
            return None
        families = hardware.FAMILIES if selection == "auto" else (selection,)

        async def try_them() -> Accelerator:
            with tempfile.TemporaryDirectory() as scratch:
                if found := await hardware.find(runner, capabilities, families, Path(scratch)):
                    return found
            raise LookupError  # Not remembered: a driver may be installed before the next start.

        topic = f"hardware-1 {selection} {socket.gethostname()}"
        try:
            return await cached(self._host.cache, runner.ffmpeg_path, topic, Accelerator, try_them)
        except LookupError:
            return None
