"""Builds the console into dist/, unless that is up to date: `python build.py [SCRIPT...]`.

It first runs the named scripts of package.json. It uses only the standard library, since
the build hook runs it before the package is installed.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent

_MADE = {"node_modules", "dist", ".node", "__pycache__", "schema.d.ts"}
_CONDA_NODE = "nodejs >=22.13,<25"
_BUILT_FROM = "dist/.built-from"


class BuildFailed(Exception):
    """The message says what to do."""


def is_built(folder: Path) -> bool:
    return _read(folder / _BUILT_FROM) == _fingerprint(folder)


def copy_sources(to: Path) -> None:
    shutil.copytree(HERE, to, ignore=lambda _, names: _MADE, copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(to):
        Path(folder).chmod(0o755)  # The original may be read-only.


def build(folder: Path, scripts: Sequence[str] = ()) -> None:
    """Only `scripts` need the packages that lint and test the console."""
    with (folder / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_built(folder) and not scripts:
            return
        print("Building the console.", file=sys.stderr)
        fingerprint = _fingerprint(folder)
        path = _path_with_node(folder)
        _install_packages(folder, path, with_tools=bool(scripts))
        for script in (*scripts, *(() if is_built(folder) else ("build",))):
            _npm(folder, path, "run", script)
        (folder / _BUILT_FROM).write_text(fingerprint)


def _sources(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name not in _MADE:
            yield from _sources(path) if path.is_dir() else (path,)


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in _sources(folder):
        digest.update(b"%b\0%b\0" % (bytes(path.relative_to(folder)), path.read_bytes()))
    return digest.hexdigest()


def _read(stamp: Path) -> str | None:
    return stamp.read_text() if stamp.is_file() else None


def _path_with_node(folder: Path) -> str:
    path = os.environ.get("PATH", os.defpath)
    if _has_good_node():
        return path
    home = folder / ".node"
    if _read(home / "installed") != _CONDA_NODE:
        print("Fetching Node from conda-forge, for the build alone.", file=sys.stderr)
        shutil.rmtree(home, ignore_errors=True)
        channel = os.environ.get("TRANSCODER_CONDA_CHANNEL") or "conda-forge"
        installer = HERE.parent / "embedded" / "conda.py"
        fetched = subprocess.run(
            [sys.executable, "-P", installer, channel, _CONDA_NODE, home / "env", home / "cache"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        if fetched.returncode:
            raise BuildFailed(
                "The console needs Node 20.19, or 22.12 or later, and conda-forge did not give"
                " one. Install Node, or name a mirror in TRANSCODER_CONDA_CHANNEL.\n"
                + fetched.stderr
            )
        shutil.rmtree(home / "cache")
        (home / "installed").write_text(_CONDA_NODE)
    return os.pathsep.join([str(home / "env" / "bin"), path])


def _has_good_node() -> bool:
    try:
        said = subprocess.run(["node", "--version"], capture_output=True, text=True).stdout
        major, minor = map(int, said.removeprefix("v").split(".")[:2])
    except (OSError, ValueError):
        return False
    is_recent = (major, minor) >= (22, 12) or (major == 20 and minor >= 19)  # As Vite asks.
    return is_recent and shutil.which("npm") is not None


def _install_packages(folder: Path, path: str, *, with_tools: bool) -> None:
    stamp = folder / "node_modules" / ".installed-from"
    whole = hashlib.sha256((folder / "package-lock.json").read_bytes()).hexdigest()
    wanted = whole if with_tools else f"{whole} without tools"
    if _read(stamp) not in (whole, wanted):
        _npm(
            folder, path, "ci", "--ignore-scripts", "--include=dev" if with_tools else "--omit=dev"
        )
        stamp.write_text(wanted)


def _npm(folder: Path, path: str, *arguments: str) -> None:
    done = subprocess.run(
        ["npm", *arguments],
        cwd=folder,
        env=os.environ | {"PATH": path, "NODE_ENV": "production"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        command = " ".join(["npm", *arguments])
        raise BuildFailed(f"{done.stdout}\nThe console's `{command}` failed: mend what it reports.")


if __name__ == "__main__":
    try:
        build(HERE, sys.argv[1:])
    except BuildFailed as error:
        sys.exit(str(error))
