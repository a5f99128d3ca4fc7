"""Compares installs with what a channel offers today.

`python -m transcoder.embedded.solver CHANNEL INDEX PREFIX SPEC...` prints a line of JSON for each
pair of a prefix and a spec. It is a process of its own for the same reasons as `conda`.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


async def _compare(gateway: rattler.Gateway, channel: str, prefix: Path, spec: str) -> str:
    solved = await rattler.solve(
        [channel], [spec], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    offered = {record.name.normalized: record for record in solved}
    installed = _installed(prefix)
    ours, theirs = installed[spec.split()[0]], offered[spec.split()[0]]
    libraries = [
        name
        for name in installed.keys() & offered.keys()
        if _order(offered[name]) > _order(installed[name])
    ]
    is_rebuilt = ours.version == theirs.version
    label = f"{theirs.version} build {theirs.build_number}" if is_rebuilt else str(theirs.version)
    return json.dumps(
        {
            "installed": str(ours.version),
            "newer": label if _order(theirs) > _order(ours) else None,
            "has_newer_libraries": bool(libraries) and _order(theirs) == _order(ours),
        }
    )


def _installed(prefix: Path) -> dict[str, rattler.PrefixRecord]:
    records = map(rattler.PrefixRecord.from_path, prefix.glob("conda-meta/*.json"))
    return {record.name.normalized: record for record in records}


def _order(record: rattler.RepoDataRecord) -> tuple[rattler.Version, int]:
    return record.version, record.build_number


async def _main(channel: str, index: str, *pairs: str) -> None:
    gateway = rattler.Gateway(cache_dir=Path(index))
    for prefix, spec in zip(pairs[::2], pairs[1::2], strict=True):
        print(await _compare(gateway, channel, Path(prefix), spec), flush=True)


if __name__ == "__main__":
    try:
        asyncio.run(_main(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class.
        print(" ".join(str(error).split()), flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads may still call into Python while it shuts down.
