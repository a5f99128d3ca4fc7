"""Whether the programs that we run are there, and whether they have newer builds."""

import anyio

from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.runtime import Runtime
from transcoder.domain.errors import SetupError
from transcoder.embedded.upgrades import find_offers

_CHANNEL_SECONDS = 5


async def check_program(name: str, runtime: Runtime) -> Finding | None:
    own_server = {
        "postgres": runtime.settings.database_url,
        "redis-server": runtime.settings.redis_url,
    }
    if own_server.get(name):
        return None
    major = runtime.data.postgres_major() if name == "postgres" else None
    if found := await runtime.programs.find(name, major=major):
        return "ok", f"{found.version} at {found.path}"
    if runtime.settings.auto_install:
        return "note", "Not found. It is installed from conda-forge when it is first needed."
    return "broken", "Not found: install it, or unset TRANSCODER_AUTO_INSTALL."


async def check_upgrades(runtime: Runtime) -> Finding | None:
    """Libraries change every few days, so only a newer build of the program itself is noted."""
    if not runtime.settings.auto_install:
        return None
    try:
        with anyio.fail_after(_CHANNEL_SECONDS):
            offers = await find_offers(runtime.programs)
    except (SetupError, TimeoutError):  # Being offline is no fault.
        return (
            "ok",
            "Unknown: no answer from the channel. Try `transcoder programs upgrade --dry-run`.",
        )
    if newer := [f"{each.title} {each.installed} to {each.newer}" for each in offers if each.newer]:
        return "note", f"`transcoder programs upgrade` would take {', '.join(newer)}."
    return ("ok", "No program in the cache has a newer build.") if offers else None
