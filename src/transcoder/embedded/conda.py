"""Installs one conda package: `python -m transcoder.embedded.conda CHANNEL SPEC PREFIX DOWNLOADS`.

It is a process of its own so that the solver's memory is given back, and Ctrl-C can stop it at
any point. It prints the bytes fetched and the bytes in all, a pair to a line.
"""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler.install import InstallerReporter


class _Reporter(InstallerReporter):
    def __init__(self, records: Sequence[rattler.RepoDataRecord]) -> None:
        self._sizes = {record.name.normalized: record.size or 0 for record in records}
        self._names: dict[int, str] = {}
        self._fetched: dict[str, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names[operation] = package_name
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._report(self._names[download_idx], progress)

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        name = self._names[cache_entry]
        self._report(name, self._sizes[name])

    def _report(self, name: str, fetched: int) -> None:
        self._fetched[name] = fetched
        os.write(1, b"%d %d\n" % (sum(self._fetched.values()), sum(self._sizes.values())))


async def _install(channel: str, spec: str, prefix: Path, downloads: Path) -> None:
    records = await rattler.solve(
        [channel],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    reporter = _Reporter(records)  # type: ignore[abstract]  # Its base's methods are optional.
    await rattler.install(records, prefix, cache_dir=downloads / "packages", reporter=reporter)


def _main(channel: str, spec: str, prefix: str, downloads: str) -> None:
    os.umask(0o022)  # Root's Postgres is run by another account.
    try:
        asyncio.run(_install(channel, spec, Path(prefix), Path(downloads)))
    except Exception as error:  # rattler's errors share no base class.
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
        os._exit(1)
    os.sync()  # The prefix is marked complete next, which must hold after a power cut.
    os._exit(0)  # rattler's threads may still call into Python while it shuts down.


if __name__ == "__main__":
    _main(*sys.argv[1:])
