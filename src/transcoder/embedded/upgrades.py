"""Finds and installs newer builds of the programs in the cache, and removes the old ones."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from anyio.to_thread import run_sync

from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import SetupError
from transcoder.embedded.builds import Build, builds_in, lock_build
from transcoder.embedded.catalogue import numbers
from transcoder.embedded.install import MARKER, install
from transcoder.embedded.programs import Programs, usable_version


@dataclass(frozen=True)
class Offer:
    build: Build
    title: str
    spec: str
    installed: str
    newer: str | None
    has_newer_libraries: bool


async def find_offers(programs: Programs, names: Sequence[str] = ()) -> list[Offer]:
    """One for the newest build of each series. It asks the channel, unless there is none."""
    if not programs.allow_install:
        raise SetupError("TRANSCODER_AUTO_INSTALL is false, so nothing is downloaded: unset it.")
    specs = await run_sync(_specs, programs, names)
    if not specs:
        return []
    command: list[str | Path] = [sys.executable, "-P", "-m", "transcoder.embedded.solver"]
    command += [programs.channel, programs.prefixes / ".index"]
    command += [word for build, spec in specs.items() for word in (str(build.prefix), spec)]
    async with child_process(command, env=os.environ, access=None) as process:
        assert process.stdout is not None
        lines = (await process.stdout.read()).decode(errors="replace").splitlines()
        if await process.wait() != 0:
            cause = "".join(lines[-1:])[:300].rstrip(".") or "killed"
            raise SetupError(f"The channel's index could not be read ({cause}).")
    return [
        Offer(build, programs.catalogue[build.name].title, spec, **msgspec.json.decode(line))
        for (build, spec), line in zip(specs.items(), lines, strict=True)
    ]


async def upgrade(programs: Programs, offer: Offer) -> None:
    """Processes that have chosen the old build keep it. Those that start later take the new."""
    program, prefix = programs.catalogue[offer.build.name], offer.build.next_prefix
    await install(offer.title, programs.channel, offer.spec, prefix)
    if not await usable_version(program, prefix / "bin" / program.command):
        await run_sync(_remove, prefix)
        raise SetupError(f"The newer {offer.title} does not run here, so the old one stays.")


def prune(programs: Programs) -> Iterator[tuple[Build, bool]]:
    """Each build that has a successor, and whether it was removed: not if a process uses it."""
    newest = _newest(programs)
    for build in builds_in(programs.prefixes):
        if build.name in programs.catalogue and build not in newest:
            if (lock := lock_build(build.prefix, shared=False)) is not None:
                try:
                    _remove(build.prefix)
                finally:
                    os.close(lock)
            yield build, lock is not None


def _newest(programs: Programs) -> list[Build]:
    by_series: dict[str, Build] = {}
    for build in builds_in(programs.prefixes):
        if build.name in programs.catalogue:
            by_series.setdefault(build.series, build)
    return list(by_series.values())


def _specs(programs: Programs, names: Sequence[str]) -> dict[Build, str]:
    specs = {}
    for build in _newest(programs):
        program, major = programs.catalogue[build.name], build.major
        if program.keeps_major:
            record = next(build.prefix.glob(f"conda-meta/{program.package}-[0-9]*.json"))
            major = numbers(record.name.removeprefix(program.package))[0]
        if build.name in names or not names:
            specs[build] = program.spec(major)
    return specs


def _remove(prefix: Path) -> None:
    try:
        (prefix / MARKER).unlink()  # First, so that nobody chooses what is left.
        shutil.rmtree(prefix)
    except OSError as error:
        raise SetupError(
            f"{prefix} cannot be removed ({error.strerror}): run this as the cache's owner."
        ) from None
