"""Installs a program into the cache, once, however many processes want it."""

import asyncio
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anyio.to_thread import run_sync
from loguru import logger

from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import SetupError
from transcoder.embedded.locks import lock_file, try_lock, wait_for_lock

MARKER = ".complete"

Progress = Callable[[int, int], None]


def is_complete(prefix: Path) -> bool:
    """The mark names the prefix, because one that has been moved no longer works."""
    try:
        return (prefix / MARKER).read_bytes() == bytes(prefix)
    except OSError:
        return False


async def install(title: str, channel: str, spec: str, prefix: Path) -> None:
    cache = prefix.parent
    try:
        await run_sync(_make_public, cache)
        with lock_file(cache / ".lock") as lock:
            if not try_lock(lock):
                logger.info("Waiting for another process to finish installing into {}", cache)
                await wait_for_lock(lock, every=0.2)
            if is_complete(prefix):
                return
            await run_sync(_remove, prefix)
            with _progress(title, cache) as progress:
                await _run_installer(title, channel, spec, prefix, progress)
            await run_sync(_mark_complete, prefix)
            logger.info("Installed {}", title)
    except OSError as error:
        raise SetupError(
            f"{title} cannot be installed into {cache} ({error.strerror}): "
            "set TRANSCODER_CACHE_DIR to a directory that you can write to."
        ) from error


async def _run_installer(
    title: str, channel: str, spec: str, prefix: Path, progress: Progress
) -> None:
    command = [sys.executable, "-P", "-m", "transcoder.embedded.conda"]
    command += [channel, spec, str(prefix), str(_downloads(prefix))]
    last_error = ""
    async with child_process(
        command, env=os.environ, access=None, stderr=asyncio.subprocess.STDOUT
    ) as process:
        assert process.stdout is not None
        async for line in process.stdout:
            match line.split():
                case [fetched, total] if fetched.isdigit() and total.isdigit():
                    progress(int(fetched), int(total))
                case [_, *_]:
                    last_error = line.decode(errors="replace").strip().rstrip(".")
        if await process.wait() != 0:
            raise SetupError(
                f"{title} could not be installed from {channel} ({last_error[:300] or 'killed'}): "
                "check the network and the disk and try again, or install it on the PATH yourself."
            )


@contextmanager
def _progress(title: str, cache: Path) -> Iterator[Progress]:
    logger.info("Installing {} into {}. This happens once.", title, cache)
    if not sys.stderr.isatty():
        yield _log_each_quarter(title)
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda fetched, total: bar.update(task, completed=fetched, total=total)


def _log_each_quarter(title: str) -> Progress:
    logged = 0

    def report(fetched: int, total: int) -> None:
        nonlocal logged
        if total and (quarters := 4 * fetched // total) > logged:
            logged = quarters
            logger.info("Fetched {:.0f} of {:.0f} MB for {}", fetched / 1e6, total / 1e6, title)

    return report


def _downloads(prefix: Path) -> Path:
    return prefix.parent / ".downloads"


def _make_public(folder: Path) -> None:
    """Whatever the umask: root's Postgres is run by another account."""
    if not folder.is_dir():
        _make_public(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def _remove(tree: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(tree)


def _mark_complete(prefix: Path) -> None:
    (prefix / MARKER).write_bytes(bytes(prefix))
    (prefix / MARKER).chmod(0o644)
    _remove(_downloads(prefix))  # Kept until now, so that an interrupted install resumes.
