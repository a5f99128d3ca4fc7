"""Whether the settings and the plug-ins load."""

from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.environment import load
from transcoder.cli.reference import ALL_SETTINGS
from transcoder.cli.registry import load_job_types
from transcoder.cli.runtime import Runtime


async def check_settings(runtime: Runtime) -> Finding:
    for settings in ALL_SETTINGS:
        load(settings)
    return (
        "ok",
        f"Job types: {', '.join(load_job_types(runtime.host))}. Cores: {runtime.host.cores}.",
    )
