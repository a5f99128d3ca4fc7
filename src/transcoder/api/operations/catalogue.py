"""Routes that say what the service has: workers and presets."""

from typing import Any

import msgspec
from litestar import get

from transcoder.api.access.guard import READ
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.state import Request, services_of
from transcoder.domain.workers import Worker


@get("/api/jobs/workers", opt=READ, responses=errors())
async def list_workers(request: Request) -> Envelope[list[Worker]]:
    """List the workers heard from in the last 35 seconds. Only admins see their running tasks."""
    workers = await services_of(request).broker.heartbeats.alive()
    if request.user.owner_filter is not None:
        workers = [msgspec.structs.replace(worker, running=[]) for worker in workers]
    return ok(workers)


@get("/api/presets", opt=READ, responses=errors())
async def list_presets(request: Request) -> Envelope[list[dict[str, Any]]]:
    """List each preset, with the outputs that it stands for."""
    types = services_of(request).types.values()
    return ok([msgspec.to_builtins(preset) for job_type in types for preset in job_type.presets])


ROUTES = (list_workers, list_presets)
