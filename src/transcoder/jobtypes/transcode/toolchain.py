"""This machine's FFmpeg and video hardware, and the capabilities that they give a worker."""

import dataclasses
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync
from loguru import logger

from transcoder import speech
from transcoder.concurrency.sandbox import paths, policy
from transcoder.domain.errors import AttemptFailed, SetupError
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.media.codecs.video import SOFTWARE
from transcoder.media.ffmpeg import hardware
from transcoder.media.ffmpeg.capabilities import Capabilities, cached, inspect
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.log import Log
from transcoder.media.ffmpeg.run import Runner
from transcoder.media.ffmpeg.sessions import EncoderSessions
from transcoder.plugin import Context, Host, StoredFile

# Raise it whenever a change makes plans or chunks incompatible with an earlier release's.
_PLAN_VERSION = 3
_OPTIONAL_ENCODERS = frozenset((*SOFTWARE.values(), "libmp3lame", "libopus", "libwebp"))
_NVIDIA_DRIVER, _NVIDIA_MEMORY = Path("/proc/driver/nvidia"), Path("/dev/nvidia-uvm")


def encoder_capability(encoder: str) -> str:
    return f"encoder:{encoder}"


@dataclass(frozen=True)
class Ffmpeg:
    runner: Runner
    capabilities: Capabilities
    accelerator: Accelerator | None

    @property
    def build_capability(self) -> str:
        """Chunks join only if one version of the plan and one FFmpeg build made them all."""
        return f"recipe:{_PLAN_VERSION}-{self.capabilities.build}"


class Toolchain:
    def __init__(self, settings: Settings, host: Host) -> None:
        self.settings, self._host = settings, host
        self.sessions = EncoderSessions(settings.nvenc_sessions, settings.stall_seconds)
        self._ffmpeg: Ffmpeg | None = None
        self._lock = anyio.Lock()

    async def ffmpeg(self) -> Ffmpeg:
        async with self._lock:
            if self._ffmpeg is None:
                memory = self.settings.ffmpeg_memory_bytes or None
                runner = dataclasses.replace(await self._host.runner(), memory_limit=memory)
                capabilities = await inspect(runner, self._host.cache)
                accelerator = await self._find_hardware(runner, capabilities)
                self._ffmpeg = Ffmpeg(runner, capabilities, accelerator)
            return self._ffmpeg

    async def capabilities(self) -> list[str]:
        try:
            ffmpeg = await self.ffmpeg()
        except AttemptFailed as error:
            raise SetupError(f"{error.reason} Check TRANSCODER_FFMPEG.") from error
        found = ffmpeg.accelerator
        in_hardware = list(found.encoders.values()) if found else []
        encoders = {*in_hardware, *(_OPTIONAL_ENCODERS & ffmpeg.capabilities.encoders)}
        return [
            ffmpeg.build_capability,
            *map(encoder_capability, sorted(encoders)),
            *([speech.CAPABILITY] if self.settings.speech and speech.is_installed() else []),
            *(f"hardware:{encoder}" for encoder in in_hardware),
            *([f"hardware:{found.family}-decoding"] if found and found.decodes else []),
        ]

    async def runner(self, context: Context[Any]) -> Runner:
        return dataclasses.replace(
            (await self.ffmpeg()).runner,
            directory=context.scratch,
            record=context.record,
            niceness=context.niceness,
            stall_seconds=self.settings.stall_seconds,
            variables={"FONTCONFIG_PATH": str(context.scratch)},  # See `fonts.install`.
        )

    async def open(self, context: Context[Any], file: StoredFile | None) -> MediaInput:
        """With no `file`, as in an addition that needs no source, only its `runner` works."""
        runner = await self.runner(context)
        location = await context.locate(file) if file else ""
        return MediaInput(runner, location, self.settings.max_pixels, self.settings.max_tracks)

    async def _find_hardware(
        self, runner: Runner, capabilities: Capabilities
    ) -> Accelerator | None:
        selection = self.settings.hardware
        if selection == "off":
            return None
        families = hardware.FAMILIES if selection == "auto" else (selection,)
        if "nvidia" in families:
            await _create_nvidia_devices(runner)

        async def find(is_confined: bool) -> Accelerator | None:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                trial = dataclasses.replace(runner, directory=folder, is_confined=is_confined)
                return await hardware.find(trial, capabilities, families, folder)

        async def detect() -> Accelerator:
            if found := await find(is_confined=True):
                return found
            devices = await run_sync(paths.gpu_devices)
            if devices and policy.current().abi and await find(is_confined=False):
                logger.warning(
                    "The video hardware works only outside the sandbox, so it is not used: add its"
                    " driver's files to TRANSCODER_SANDBOX_READ_PATHS or _WRITE_PATHS."
                )
            raise LookupError  # Not cached: a driver may be installed before the next start.

        topic = f"hardware-2 {selection} {socket.gethostname()}"
        try:
            return await cached(self._host.cache, runner.ffmpeg_path, topic, Accelerator, detect)
        except LookupError:
            return None


async def _create_nvidia_devices(runner: Runner) -> None:
    """The driver does so on first use, by a setuid program that a confined FFmpeg cannot run."""
    if await run_sync(lambda: _NVIDIA_DRIVER.exists() and not _NVIDIA_MEMORY.exists()):
        command = [str(runner.ffmpeg_path), "-init_hw_device", "cuda"]
        await dataclasses.replace(runner, is_confined=False).run(command, lambda _: True, Log())
