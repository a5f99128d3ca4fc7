"""The files that a program needs in order to run: its own, its libraries, and a GPU's."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from cachetools.func import ttl_cache

DEVICES = tuple(Path("/dev", name) for name in ("null", "zero", "random", "urandom"))

# Not the whole of a prefix, which may be a home directory or hold an application's secrets.
_IN_PREFIX = (
    *("bin", "sbin", "lib", "lib32", "lib64", "libexec", "pyvenv.cfg", "ssl/openssl.cnf"),
    *("etc/fonts", "fonts", "share/fonts", "share/fontconfig", "var/cache/fontconfig"),
    *("share/tessdata", "etc/OpenCL", "share/libdrm"),
)
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
_SYSTEM = (
    *("/usr/share", "/usr/local/share", "/nix/store", "/gnu/store"),
    *("/home/linuxbrew/.linuxbrew/Cellar", "/home/linuxbrew/.linuxbrew/lib"),
    *("/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/localtime", "/etc/mime.types"),
    *("/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies", "/etc/gcrypt"),
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/sys/crypto"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm"),
)
_SEARCH_VARIABLES = ("LD_LIBRARY_PATH", "LIBVA_DRIVERS_PATH", "TESSDATA_PREFIX", "PYTHONPATH")
_GPU_DEVICES = ("dri", "nvidia*", "kfd", "dxg")
# Drivers read /proc/self, which cannot be granted before the child exists. Landlock still refuses
# another process's memory, environment and open files.
GPU_FILES = tuple(
    map(Path, ("/proc", "/sys", "/etc/libva.conf", "/etc/drirc", "/etc/nvidia", "/etc/vulkan"))
)
_ABSOLUTE_PATH = re.compile(r"(?<![\w.}/])/[\w.+@/-]+")
_MAX_SCRIPT_BYTES = 1 << 16


def gpu_devices() -> list[Path]:
    return [path for pattern in _GPU_DEVICES for path in Path("/dev").glob(pattern)]


def readable(
    program: Path, env: Mapping[str, str], extra: tuple[Path, ...], private: tuple[Path, ...]
) -> tuple[frozenset[Path], frozenset[Path]]:
    """What may be read with all that is beneath it, and the folders that may only be listed."""
    searched = tuple(path for name in _SEARCH_VARIABLES for path in _folders(env.get(name, "")))
    return _readable(program, _folders(env.get("PATH", "")), searched + extra, private)


@ttl_cache(ttl=60)  # It takes longer than starting the child.
def _readable(
    program: Path, commands: tuple[Path, ...], extra: tuple[Path, ...], private: tuple[Path, ...]
) -> tuple[frozenset[Path], frozenset[Path]]:
    wanted = [*_system_files(), *_program_files(program, commands, set()), *extra]
    hidden = {Path(os.path.realpath(path)) for path in private}
    whole, listed = set[Path](), set[Path]()

    def add(path: Path) -> None:
        """Landlock cannot deny part of a folder, so such a folder is granted entry by entry."""
        if path in hidden:
            return
        if not any(each.is_relative_to(path) for each in hidden):
            whole.add(path)
            return
        listed.add(path)
        for entry in _matching(path, "*"):
            if not entry.is_symlink():
                add(entry)

    for path in _existing(wanted):
        add(path)
    return frozenset(path for path in whole if whole.isdisjoint(path.parents)), frozenset(listed)


def _system_files() -> Iterator[Path]:
    yield from map(Path, _SYSTEM)
    yield from (Path(prefix, name) for prefix in _SYSTEM_PREFIXES for name in _IN_PREFIX)
    for file in (Path("/etc/ld.so.conf"), *_matching(Path("/etc/ld.so.conf.d"), "*.conf")):
        yield from (Path(line) for line in _start_of(file).splitlines() if line.startswith("/"))


def _program_files(program: Path, commands: tuple[Path, ...], seen: set[Path]) -> Iterator[Path]:
    """For a script, also those of its interpreter and of the programs that it names."""
    if program in seen:
        return
    seen.add(program)
    yield program
    if program == Path(sys.executable):  # After `venv --copies`, no link leads to its library.
        yield from (Path(sys.base_prefix, name) for name in _IN_PREFIX)
    for path in {program, Path(os.path.realpath(program))}:
        if path.parent.name in ("bin", "sbin"):
            yield from (path.parents[1] / name for name in _IN_PREFIX)
        else:
            for pattern in ("lib", "*.so", "*.so.*"):
                yield from _matching(path.parent, pattern)
    if (script := _start_of(program)).startswith("#!"):
        words = set(re.findall(r"[\w.+-]+", script))
        named = [folder / word for folder in (program.parent, *commands) for word in words]
        named += _matching(program.parent, f"{program.name}?*")  # As in `exec "$0.real"`.
        for path in (*map(Path, _ABSOLUTE_PATH.findall(script)), *named):
            if os.access(path, os.X_OK) and path.is_file():
                yield from _program_files(path, commands, seen)


def _folders(variable: str) -> tuple[Path, ...]:
    return tuple(Path(entry) for entry in variable.split(os.pathsep) if entry.startswith("/"))


def _existing(paths: Iterable[Path]) -> Iterator[Path]:
    for path in set(paths):
        if os.access(path, os.F_OK):
            yield path.resolve()


def _matching(folder: Path, pattern: str) -> list[Path]:
    with suppress(PermissionError, FileNotFoundError):
        return list(folder.glob(pattern))
    return []


def _start_of(path: Path) -> str:
    with suppress(PermissionError, FileNotFoundError, IsADirectoryError), path.open("rb") as file:
        return os.fsdecode(file.read(_MAX_SCRIPT_BYTES))
    return ""
