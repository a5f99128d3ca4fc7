"""The codecs, filters and channel layouts of an FFmpeg binary, cached on disk."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import anyio
import msgspec
from msgspec import Struct

from transcoder.domain.errors import AttemptFailed
from transcoder.media.ffmpeg.log import Log
from transcoder.media.ffmpeg.run import Runner

T = TypeVar("T")

_CODEC = re.compile(r"^ D[E.][VAS]\S{3} (\w\S*)", re.MULTILINE)
_CODER = re.compile(r"^ [VAS]\S{5} (\w\S*)", re.MULTILINE)
_FILTER = re.compile(r"^ \S{2,3} (\w+) +\S+->\S+", re.MULTILINE)
_LAYOUT = re.compile(r"^(\S+) +([A-Z][A-Z0-9]*(?:\+[A-Z0-9]+)*)$", re.MULTILINE)


class Capabilities(Struct, frozen=True, kw_only=True):
    build: str  # A digest of the versions and the configuration.
    codecs: frozenset[str]  # Those that can be decoded.
    decoders: frozenset[str]
    encoders: frozenset[str]
    filters: frozenset[str]
    layouts: dict[str, tuple[str, ...]]


async def inspect(runner: Runner, cache: Path) -> Capabilities:
    async def query(option: str) -> str:
        lines: list[str] = []

        def read(line: str) -> bool:
            lines.append(line)
            return True

        if await runner.run([str(runner.ffmpeg_path), "-hide_banner", option], read, Log()):
            raise AttemptFailed("encoder_failed", "FFmpeg could not list what it can do.")
        return "\n".join(lines)

    async def query_all() -> Capabilities:
        layouts = _LAYOUT.findall(await query("-layouts"))
        return Capabilities(
            build=hashlib.sha256((await query("-version")).encode()).hexdigest()[:12],
            codecs=frozenset(_CODEC.findall(await query("-codecs"))),
            decoders=frozenset(_CODER.findall(await query("-decoders"))),
            encoders=frozenset(_CODER.findall(await query("-encoders"))),
            filters=frozenset(_FILTER.findall(await query("-filters"))),
            layouts={name: tuple(channels.split("+")) for name, channels in layouts},
        )

    return await cached(cache, runner.ffmpeg_path, "toolchain-1", Capabilities, query_all)


async def cached(
    cache: Path, program: Path, topic: str, type: type[T], find: Callable[[], Awaitable[T]]
) -> T:
    """The result of `find`, cached by the binary's path, size and modification time."""
    stat = await anyio.Path(program).stat()
    identity = f"{program} {stat.st_size} {stat.st_mtime_ns} {topic}"
    file = anyio.Path(cache / f"ffmpeg-{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json")
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(await file.read_bytes(), type=type)
    found = await find()
    with suppress(OSError):  # A cache that cannot be written only costs time.
        await file.parent.mkdir(parents=True, exist_ok=True)
        temporary = file.with_name(f".{uuid4().hex}")
        await temporary.write_bytes(msgspec.json.encode(found))
        await temporary.replace(file)
    return found
