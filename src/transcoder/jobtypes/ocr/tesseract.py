"""Running Tesseract."""

import asyncio
import difflib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anyio

from transcoder.app.context import Context
from transcoder.app.jobtype import Host
from transcoder.domain.errors import AttemptFailed, JobFailed, SetupError
from transcoder.jobtypes.ocr.messages import HOCR, SHEET
from transcoder.jobtypes.ocr.settings import Settings
from transcoder.media.children import child

_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "TESSDATA_PREFIX")
_NOT_LANGUAGES = {"osd", "equ"}


def clean_environment() -> dict[str, str]:
    """A program that parses a stranger's file gets none of the service's secrets."""
    kept = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    # Slots share the cores by page. Tesseract's own threads spin, and slow their neighbours.
    return kept | {"OMP_THREAD_LIMIT": "1", "LC_ALL": "C.UTF-8"}


class Tesseract:
    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings = settings
        self._host = host
        self._installed: set[str] = set()

    async def prepare(self, languages: Sequence[str]) -> Path:
        """The program, installed if need be, once it is known to have these languages."""
        try:
            program = await self._host.program("tesseract")
        except SetupError as error:
            raise AttemptFailed("ocr_unavailable", str(error)) from error
        if not self._installed.issuperset(languages):  # One may have been added since we asked.
            self._installed = await self._list_languages(program)
        for language in languages:
            if language not in self._installed:
                raise JobFailed("language_not_installed", self._lack_of(language))
        return program

    async def recognise(
        self, context: Context[Any], program: Path, languages: Sequence[str], segmentation: int
    ) -> None:
        command = [str(program), SHEET, Path(HOCR).stem, "-l", "+".join(languages)]
        command += ["--psm", str(segmentation), "-c", "tessedit_create_hocr=1"]
        # It would read every doubtful line again as light on dark. The reader finds those itself.
        command += ["-c", "tessedit_do_invert=0"]
        context.record(shlex.join(command), "")
        status, log = await self._run(command, context.scratch)
        context.record(shlex.join(command), log)
        # With one language of several unreadable it says so, carries on, and exits with 0.
        if status != 0 or "Failed loading language" in log:
            raise AttemptFailed("ocr_failed", f"Tesseract failed, with exit status {status}.")

    async def _list_languages(self, program: Path) -> set[str]:
        with anyio.move_on_after(self._settings.ocr_open_seconds):
            status, listing = await self._run([str(program), "--list-langs"], Path("/"))
            if status == 0:
                names = {line for line in listing.splitlines() if line and " " not in line}
                return names - _NOT_LANGUAGES
        raise AttemptFailed("ocr_unavailable", "Tesseract did not say which languages it has.")

    async def _run(self, command: Sequence[str], folder: Path) -> tuple[int, str]:
        async with child(
            command,
            env=clean_environment(),
            cwd=folder,
            stderr=asyncio.subprocess.STDOUT,
            memory_limit=self._settings.ocr_memory_bytes,
        ) as process:
            output, _ = await process.communicate()
            return await process.wait(), output.decode(errors="replace")

    def _lack_of(self, language: str) -> str:
        names = sorted(self._installed)
        near = difflib.get_close_matches(language.lower(), names, n=5, cutoff=0.7)
        hint = f"The nearest are: {', '.join(near)}." if near else f"It has: {', '.join(names)}."
        return f"Tesseract has no language {language!r} installed. {hint}"
