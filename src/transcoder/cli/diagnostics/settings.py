"""Whether the settings and the plug-ins load, and whether any variable is misspelt."""

from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.environment import load
from transcoder.cli.misspellings import misspellings
from transcoder.cli.reference import ALL_SETTINGS
from transcoder.cli.registry import load_job_types
from transcoder.cli.runtime import Runtime
from transcoder.domain.sizes import size_text


async def check_settings(runtime: Runtime) -> Finding:
    for settings in ALL_SETTINGS:
        load(settings)
    types, capacity = load_job_types(runtime.host), runtime.capacity
    detail = (
        f"Job types: {', '.join(types)}. Cores: {capacity.cores}."
        f" Memory: {size_text(capacity.memory)}. Slots by default: {capacity.slots}."
    )
    misspelt = misspellings(types)
    return "note" if misspelt else "ok", " ".join([*misspelt, detail])
