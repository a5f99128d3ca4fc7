"""Running Tesseract."""

import asyncio
import difflib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anyio
from loguru import logger

from transcoder.concurrency.sandbox.policy import Access
from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import AttemptFailed, JobFailed, SetupError
from transcoder.jobtypes.ocr.languages import DETECTABLE
from transcoder.jobtypes.ocr.messages import HOCR, INPUT_IMAGE, Recognise
from transcoder.jobtypes.ocr.settings import Settings
from transcoder.plugin import Context, Host

_INHERITED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "TESSDATA_PREFIX")
_NOT_LANGUAGES = {"osd", "equ"}
_FETCH_BACKOFF_SECONDS = 300  # Otherwise every page would retry a failing download.


def clean_environment() -> dict[str, str]:
    """The environment for a program that parses untrusted files: none of the service's secrets."""
    kept = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    # Pages already run in parallel, and Tesseract's OpenMP threads would busy-wait for the cores.
    return kept | {"OMP_THREAD_LIMIT": "1", "LC_ALL": "C.UTF-8"}


class Tesseract:
    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings = settings
        self._host = host
        self._installed: set[str] = set()
        # conda-forge's languages, for a Tesseract of the machine's that has only a few.
        self._fetched: set[str] = set()
        self._tessdata: Path | None = None
        self._fetching = anyio.Lock()
        self._next_fetch = float("-inf")

    async def prepare(self, languages: Sequence[str]) -> Path:
        """Tesseract's path, after installing it if needed and checking for these languages."""
        available = await self.available(languages)
        for language in languages:
            if language not in available:
                raise JobFailed("language_not_installed", _not_installed(language, available))
        return await self._program()

    async def available(self, wanted: Sequence[str]) -> set[str]:
        """Tries to fetch any of `wanted` that is missing, and returns the usable languages."""
        program = await self._program()
        if not self._installed or not (self._installed | self._fetched).issuperset(wanted):
            self._installed = await self._list_languages(program)  # One may have been added.
        if DETECTABLE.intersection(wanted) - self._installed:
            await self._fetch_languages(program)
        is_installed = self._installed.issuperset(wanted)
        return self._installed | self._fetched if is_installed else self._fetched or self._installed

    async def recognise(
        self, context: Context[Any], program: Path, request: Recognise, folder: Path
    ) -> None:
        """`folder` has the image, and gets the text."""
        languages = request.languages
        command = [str(program), INPUT_IMAGE, Path(HOCR).stem, "-l", "+".join(languages)]
        command += ["--psm", str(request.segmentation), "-c", "tessedit_create_hocr=1"]
        tessdata = None if self._installed.issuperset(languages) else self._tessdata
        command += _data_options(tessdata)
        command += ["-c", "tessedit_create_txt=1", "-c", "preserve_interword_spaces=1"]
        # Skip retrying low-confidence lines inverted: the reader inverts light-on-dark text itself.
        command += ["-c", "tessedit_do_invert=0"]
        context.record(shlex.join(command), "")
        status, log = await self._run(command, tessdata, folder)
        context.record(shlex.join(command), log)
        # If one of several languages fails to load, Tesseract logs that but still exits with 0.
        if status != 0 or "Failed loading language" in log:
            raise AttemptFailed("ocr_failed", f"Tesseract failed, with exit status {status}.")

    async def _program(self) -> Path:
        try:
            return await self._host.program("tesseract")
        except SetupError as error:
            raise AttemptFailed("ocr_unavailable", str(error)) from error

    async def _fetch_languages(self, program: Path) -> None:
        async with self._fetching:
            if self._fetched or anyio.current_time() < self._next_fetch:
                return
            try:
                prefix = (await self._host.program("tessdata")).parent.parent
            except SetupError as error:
                logger.warning("Tesseract's other languages cannot be had: {}", error)
            else:
                self._tessdata = prefix / "share" / "tessdata"
                self._fetched = await self._list_languages(program, self._tessdata)
            self._next_fetch = anyio.current_time() + _FETCH_BACKOFF_SECONDS

    async def _list_languages(self, program: Path, tessdata: Path | None = None) -> set[str]:
        command = [str(program), "--list-langs", *_data_options(tessdata)]
        with anyio.move_on_after(self._settings.ocr_open_seconds):
            status, listing = await self._run(command, tessdata)
            if status == 0:
                names = {line for line in listing.splitlines() if line and " " not in line}
                return names - _NOT_LANGUAGES
        raise AttemptFailed("ocr_unavailable", "Tesseract did not say which languages it has.")

    async def _run(
        self, command: Sequence[str], tessdata: Path | None, folder: Path | None = None
    ) -> tuple[int, str]:
        async with child_process(
            command,
            env=clean_environment(),
            access=Access(scratch=folder, read=(tessdata,) if tessdata else ()),
            cwd=folder or Path("/"),
            stderr=asyncio.subprocess.STDOUT,
            memory_limit=self._settings.ocr_memory_bytes,
        ) as process:
            assert process.stdout is not None
            output = await process.stdout.read()
            return await process.wait(), output.decode(errors="replace")


def _data_options(tessdata: Path | None) -> list[str]:
    return ["--tessdata-dir", str(tessdata)] if tessdata else []


def _not_installed(language: str, available: set[str]) -> str:
    names = sorted(available)
    near = difflib.get_close_matches(language.lower(), names, n=5, cutoff=0.7)
    hint = f"The nearest are: {', '.join(near)}." if near else f"It has: {', '.join(names)}."
    return f"Tesseract has no language {language!r} installed. {hint}"
