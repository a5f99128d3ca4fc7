"""The table of checks, and the report that `doctor` makes of them."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from loguru import logger
from msgspec import Struct

from transcoder.cli.diagnostics.backups import check_backup
from transcoder.cli.diagnostics.finding import Finding, State
from transcoder.cli.diagnostics.hardware import check_hardware
from transcoder.cli.diagnostics.programs import check_program, check_upgrades
from transcoder.cli.diagnostics.sandbox import check_sandbox
from transcoder.cli.diagnostics.servers import check_database, check_redis
from transcoder.cli.diagnostics.settings import check_settings
from transcoder.cli.diagnostics.speech import check_speech
from transcoder.cli.diagnostics.storage import check_files, check_storage
from transcoder.cli.runtime import Runtime
from transcoder.domain.errors import SetupError, Unavailable
from transcoder.domain.urls import without_password

# In the order shown. A check that does not apply returns None, and one that raises is broken.
CHECKS: dict[str, Callable[[Runtime], Awaitable[Finding | None]]] = {
    "settings": check_settings,
    "ffmpeg": partial(check_program, "ffmpeg"),
    "ffprobe": partial(check_program, "ffprobe"),
    "sandbox": check_sandbox,
    "hardware": check_hardware,
    "speech": check_speech,
    "postgres": partial(check_program, "postgres"),
    "redis-server": partial(check_program, "redis-server"),
    "upgrades": check_upgrades,
    "database": check_database,
    "redis": check_redis,
    "storage": check_storage,
    "files": check_files,
    "backup": check_backup,
}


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
    checks = [check for name in CHECKS if (check := await run_check(name, runtime))]
    return Report(
        ok=all(check.state != "broken" for check in checks),
        version=version("transcoder"),
        data_dir=str(runtime.data.path),
        database_url=without_password(runtime.database_url),
        redis_url=without_password(runtime.redis_url),
        storage_url=without_password(runtime.storage_url),
        checks=checks,
    )


async def run_check(name: str, runtime: Runtime) -> Check | None:
    try:
        finding = await CHECKS[name](runtime)
    except (SetupError, Unavailable, OSError) as error:
        finding = "broken", str(error)
    return Check(name, *finding) if finding else None
