"""Whether the programs that we run are there."""

from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.runtime import Runtime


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
