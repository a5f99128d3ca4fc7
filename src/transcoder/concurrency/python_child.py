"""Runs one of our own packages as a confined child."""

import asyncio
import os
import sys
from importlib.util import cache_from_source
from pathlib import Path

import msgspec
from anyio.to_thread import run_sync

import transcoder
from transcoder.concurrency.subprocess import child_process

_SOURCES = Path(transcoder.__file__).parents[1]
_LIBRARIES = Path(msgspec.__file__).parents[1]  # Any folder, after `pip install --target`.
_IMPORT_ALL = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    importlib.import_module(module.name)
"""
_checked: set[str] = set()


def python_variables() -> dict[str, str]:
    """The child may read all of its PYTHONPATH. So of our own path it gets only the folders of
    installed libraries, and not the working directory or an application's, with their secrets."""
    folders = [
        folder
        for folder in (Path(entry).absolute() for entry in sys.path)
        if folder.name in ("site-packages", "dist-packages") or folder == _LIBRARIES
    ]
    return {"PYTHONPATH": os.pathsep.join(map(str, dict.fromkeys([*folders, _SOURCES])))}


async def python_command(package: str) -> list[str]:
    """A confined child cannot save bytecode, and would compile all that it imports on every run.
    So if the installer saved none, the package is first imported once outside the sandbox."""
    if package not in _checked:
        _checked.add(package)
        if await run_sync(_lacks_bytecode, _SOURCES.joinpath(*package.split("."))):
            async with child_process(
                [sys.executable, "-P", "-c", _IMPORT_ALL, package],
                env=python_variables(),
                access=None,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
            ) as process:
                await process.wait()
    return [sys.executable, "-P", "-m", package]


def _lacks_bytecode(folder: Path) -> bool:
    def is_stale(source: Path) -> bool:
        compiled = Path(cache_from_source(source))
        return not compiled.exists() or compiled.stat().st_mtime < source.stat().st_mtime

    return os.access(folder, os.W_OK) and any(map(is_stale, folder.rglob("*.py")))
