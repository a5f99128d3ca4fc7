"""The checks that `doctor` runs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import anyio
from loguru import logger
from msgspec import Struct

from transcoder import speech
from transcoder.api.settings import ApiSettings
from transcoder.app.retention.orphans import find_orphans
from transcoder.cli.environment import load
from transcoder.cli.printing import hardware_text, size_text
from transcoder.cli.reference import ALL_SETTINGS
from transcoder.cli.registry import load_job_types
from transcoder.cli.runtime import Runtime
from transcoder.domain.errors import DatabaseUnavailable, SetupError, Unavailable
from transcoder.domain.urls import without_password
from transcoder.jobtypes import transcode
from transcoder.postgres.database import Database, connect
from transcoder.postgres.migrate import is_newer, schema_problem
from transcoder.speech import cache
from transcoder.storage.backends import open_storage, storage_directory
from transcoder.storage.base import Storage
from transcoder.storage.marker import store_id_of, try_writing
from transcoder.storage.verified import VerifiedStorage

State = Literal["ok", "note", "broken"]
Finding = tuple[State, str]

_SEARCH_SECONDS = 10
_NOT_RUNNING: Finding = ("note", "Private, and not running. `transcoder serve` starts it.")


class Check(Struct):
    name: str
    state: State
    detail: str


class Report(Struct, kw_only=True, rename="camel"):
    ok: bool
    version: str
    data_dir: str
    database_url: str
    redis_url: str
    storage_url: str
    checks: list[Check]


async def run_checks(data_dir: Path | None) -> Report:
    logger.remove()
    runtime = Runtime(data_dir)
    probes: dict[str, Callable[[Runtime], Awaitable[Finding]]] = {
        "settings": _settings,
        "ffmpeg": partial(_program, "ffmpeg"),
        "ffprobe": partial(_program, "ffprobe"),
        "hardware": _hardware,
        "speech": _speech,
    }
    if not runtime.settings.database_url:
        probes["postgres"] = partial(_program, "postgres")
    if not runtime.settings.redis_url:
        probes["redis-server"] = partial(_program, "redis-server")
    probes |= {"database": _database, "redis": _redis, "storage": _storage, "files": _files}

    checks = []
    for name, probe in probes.items():
        try:
            checks.append(Check(name, *await probe(runtime)))
        except (SetupError, Unavailable, OSError) as error:
            checks.append(Check(name, "broken", str(error)))
    return Report(
        ok=all(check.state != "broken" for check in checks),
        version=version("transcoder"),
        data_dir=str(runtime.data.path),
        database_url=without_password(runtime.database_url),
        redis_url=without_password(runtime.redis_url),
        storage_url=without_password(runtime.storage_url),
        checks=checks,
    )


async def _settings(runtime: Runtime) -> Finding:
    for settings in ALL_SETTINGS:
        load(settings)
    return (
        "ok",
        f"Job types: {', '.join(load_job_types(runtime.host))}. Cores: {runtime.host.cores}.",
    )


async def _program(name: str, runtime: Runtime) -> Finding:
    major = runtime.data.postgres_major() if name == "postgres" else None
    if found := await runtime.programs.find(name, major=major):
        return "ok", f"{found.version} at {found.path}"
    if runtime.settings.auto_install:
        return "note", "Not found. It is installed from conda-forge when it is first needed."
    return "broken", "Not found: install it, or unset TRANSCODER_AUTO_INSTALL."


async def _hardware(runtime: Runtime) -> Finding:
    if not (await runtime.programs.find("ffmpeg") and await runtime.programs.find("ffprobe")):
        return "note", "Not tried, since there is no FFmpeg yet."
    offers = [await job_type.capabilities() for job_type in load_job_types(runtime.host).values()]
    used = hardware_text(name for offer in offers for name in offer)
    return "ok", used or "None in use: all work is done in software."


async def _speech(runtime: Runtime) -> Finding:
    settings = load(transcode.Settings)
    if not settings.speech:
        return "note", "TRANSCODER_SPEECH is off, so transcripts are left to other workers."
    if not speech.is_installed():
        return "note", "Not installed. For transcripts, install Transcoder with its `speech` extra."
    model = cache.named_model(settings.speech_model, runtime.host.cache, runtime.host.may_download)
    if cache.is_ready(model):
        return "ok", f"{model.label} at {cache.ready_folder(model)}"
    if cache.ready_folder(model) == Path(model.name):
        return "broken", f"{model.name} holds no Whisper model: correct TRANSCODER_SPEECH_MODEL."
    if not (model.may_download or Path(model.name).is_absolute()):
        return "note", f"{model.name} is not in the cache, and TRANSCODER_AUTO_INSTALL is off."
    return "note", f"The first transcript fetches {model.name}."


async def _database(runtime: Runtime) -> Finding:
    if not runtime.settings.database_url and not runtime.data.is_owned():
        return _NOT_RUNNING
    async with connect(runtime.database_url, size=1) as db:
        await runtime.wait_for_postgres(db)
        if problem := await schema_problem(db):
            return "broken" if is_newer(problem) else "note", problem
    return "ok", without_password(runtime.database_url)


async def _redis(runtime: Runtime) -> Finding:
    if not runtime.settings.redis_url and not runtime.data.is_owned():
        return _NOT_RUNNING
    async with AsyncExitStack() as stack:
        await runtime.open_redis(stack)
    return "ok", without_password(runtime.redis_url)


async def _storage(runtime: Runtime) -> Finding:
    directory = storage_directory(runtime.storage_url)
    async with _opened_storage(runtime) as (storage, db):
        if db is None and directory and not directory.exists():
            return "note", f"{directory} does not exist yet. `transcoder serve` makes it."
        await try_writing(storage)
        free = await storage.free_bytes()
    where = without_password(runtime.storage_url)
    if free is not None and free < load(ApiSettings).min_free_bytes:
        return "broken", f"{where} has {size_text(free)} free, so uploads are refused: make room."
    return "ok", where if free is None else f"{where}, {size_text(free)} free"


async def _files(runtime: Runtime) -> Finding:
    count = size = 0
    async with _opened_storage(runtime) as (storage, db):
        if db is None:
            return "note", "Not checked without the database. `transcoder orphans` checks them."
        with anyio.move_on_after(_SEARCH_SECONDS) as search:
            async with aclosing(find_orphans(db, storage)) as orphans:
                async for file in orphans:
                    count, size = count + 1, size + file.bytes
    extent = f" in a search of {_SEARCH_SECONDS} s" if search.cancelled_caught else ""
    if not count:
        return "ok", f"No unknown files{extent}."
    return "note", (
        f"Unknown files{extent}: {count:,} ({size_text(size)}). They are kept."
        " `transcoder orphans` lists them, and removes them with --remove."
    )


@asynccontextmanager
async def _opened_storage(runtime: Runtime) -> AsyncIterator[tuple[Storage, Database | None]]:
    """With the database, and verified against it, if that is running and has adopted a store."""
    storage = open_storage(runtime.storage_url, api_key=runtime.settings.api_key)
    async with aclosing(storage), connect(runtime.database_url, size=1) as db:
        is_adopted = False
        if runtime.settings.database_url or runtime.data.is_owned():
            with suppress(DatabaseUnavailable):
                is_adopted = not await schema_problem(db) and await store_id_of(db) is not None
        yield (VerifiedStorage(storage, db), db) if is_adopted else (storage, None)
