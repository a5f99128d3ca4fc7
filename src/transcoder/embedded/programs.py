"""Chooses each program: a setting, else the machine's, else the cache's, else a new install."""

import asyncio
import os
import shutil
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import SetupError
from transcoder.embedded.account import unprivileged_account
from transcoder.embedded.builds import builds_in, lock_build
from transcoder.embedded.catalogue import CATALOGUE, Program, numbers
from transcoder.embedded.install import install

# Generous, because the first run after a boot loads a hundred libraries from a cold disk.
_BANNER_TIMEOUT = 30


@dataclass(frozen=True)
class Found:
    path: Path
    version: str


class Programs:
    def __init__(
        self,
        cache: Path,
        *,
        overrides: Mapping[str, Path] = {},
        allow_install: bool = True,
        catalogue: Mapping[str, Program] = CATALOGUE,
        channel: str = "conda-forge",
    ) -> None:
        self.prefixes = cache.expanduser().resolve() / "programs"
        self.overrides = overrides
        self.allow_install = allow_install
        self.catalogue = catalogue
        self.channel = channel
        self._chosen: dict[tuple[str, int | None], Found] = {}
        self._choosing: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._installing = anyio.Lock()
        self._held: set[Path] = set()

    async def get(self, name: str, *, major: int | None = None) -> Path:
        """The program's path, after installing it if need be. `major` demands that version."""
        if name in self.overrides:
            return await run_sync(self._override, name)
        if found := await self.find(name, major=major):
            return found.path
        await self._install(self._provider(name), major)
        if found := await self.find(name, major=major):
            return found.path
        raise SetupError(self._failure_message(self._provider(name)))

    async def ensure(self, *names: str) -> None:
        for name in names:
            await self.get(name)

    async def find(self, name: str, *, major: int | None = None) -> Found | None:
        """Never installs. A setting that names no usable program is a `SetupError`."""
        provider = self._provider(name)
        if name in self.overrides:
            return await _describe(self.catalogue[provider], await run_sync(self._override, name))
        if name == provider:
            return await self._choose(name, major)
        if provider in self.overrides:
            beside = (await run_sync(self._override, provider)).with_name(name)
            if await run_sync(_is_executable, beside):
                return await _describe(self.catalogue[provider], beside)
        found = await self._choose(provider, major)
        return found and Found(found.path.with_name(name), found.version)

    def _provider(self, name: str) -> str:
        """The entry that brings this program: its own, or the one that it is a companion of."""
        for key, program in self.catalogue.items():
            if name == key or name in program.companions:
                return key
        raise KeyError(name)

    def _override(self, name: str) -> Path:
        given = self.overrides[name].expanduser()
        path = shutil.which(given) or (str(given) if _is_executable(given) else None)
        if path is None:
            raise SetupError(
                f"{_setting(name)} names {given}, which is not a program that can be run: "
                "correct it, or unset it."
            )
        self._hold(Path(path))
        return Path(path).absolute()

    def _hold(self, path: Path) -> None:
        """Keeps `programs prune` from removing its build for as long as we may run it."""
        if path in self._held:
            return
        self._held.add(path)
        for prefix in path.resolve().parents:
            if prefix.parent == self.prefixes and (lock := lock_build(prefix, shared=True)):
                weakref.finalize(self, os.close, lock)

    async def _choose(self, name: str, major: int | None) -> Found | None:
        program = self.catalogue[name]
        async with self._choosing[name]:
            if (name, major) in self._chosen:
                return self._chosen[name, major]
            for path in await run_sync(self._candidates, name):
                version = await usable_version(program, path)
                if version and _has_major(version, major):
                    await run_sync(self._hold, path)
                    self._chosen[name, major] = Found(path, version)
                    return self._chosen[name, major]
        return None

    def _candidates(self, name: str) -> Sequence[Path]:
        program = self.catalogue[name]
        machine = [Path(folder).absolute() for folder in os.get_exec_path() if folder]
        for pattern in program.folders:
            machine += sorted(Path("/").glob(pattern), key=_by_number, reverse=True)
        installed = [each.prefix / "bin" for each in builds_in(self.prefixes) if each.name == name]
        return [
            folder / program.command
            for folder in dict.fromkeys(installed if program.is_data else [*machine, *installed])
            if all(_is_executable(folder / each) for each in (program.command, *program.companions))
        ]

    async def _install(self, name: str, major: int | None) -> None:
        program = self.catalogue[name]
        title = program.title if major is None else f"{program.title} {major}"
        if not self.allow_install:
            raise SetupError(
                f"No usable {title} was found and TRANSCODER_AUTO_INSTALL is false: "
                "install it on the PATH, or unset that to have it fetched from conda-forge."
            )
        prefix = self.prefixes / (name if major is None else f"{name}@{major}")
        async with self._installing:
            await install(title, self.channel, program.spec(major), prefix)

    def _failure_message(self, name: str) -> str:
        program = self.catalogue[name]
        if program.refuses_root and (account := unprivileged_account()):
            return (
                f"{program.title} cannot run as root, and the account {account.name} cannot run "
                f"the one in {self.prefixes}: set TRANSCODER_CACHE_DIR to a directory that every "
                "user can reach, or start as an ordinary user."
            )
        return (
            f"The {program.title} in {self.prefixes} does not run: remove that directory to have "
            "it installed again, or set TRANSCODER_CACHE_DIR to a disk that may hold programs."
        )


async def usable_version(program: Program, path: Path) -> str | None:
    banner = await _banner(program, path)
    return program.version_in(banner) if program.meets_requirements(banner) else None


async def _describe(program: Program, path: Path) -> Found:
    """A program named by a setting may be a wrapper, and is trusted whatever it answers."""
    return Found(path, program.version_in(await _banner(program, path)) or "unknown")


async def _banner(program: Program, path: Path) -> str:
    """The program's version output, when run as the account that would run it."""
    account = unprivileged_account() if program.refuses_root else None
    with anyio.move_on_after(_BANNER_TIMEOUT):
        async with child_process(
            [*(account.launcher() if account else ()), path, program.version_argument],
            env={k: v for k, v in os.environ.items() if not k.startswith(("TRANSCODER_", "AWS_"))},
            access=None,
            cwd=Path("/"),
            stderr=asyncio.subprocess.STDOUT,
        ) as process:
            assert process.stdout is not None
            return (await process.stdout.read()).decode(errors="replace")
    return ""


def _is_executable(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()


def _has_major(version: str, major: int | None) -> bool:
    return major is None or numbers(version)[:1] == (major,)


def _by_number(path: Path) -> tuple[int, ...]:
    return numbers(str(path))


def _setting(name: str) -> str:
    return f"TRANSCODER_{name.upper().replace('-', '_')}"
