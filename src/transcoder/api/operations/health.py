"""`/healthz`, for the API and for a worker alone."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
from litestar import Litestar, Response, route
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import ResponseSpec

from transcoder.api.access.guard import OPEN
from transcoder.api.http.middleware import App
from transcoder.api.lookups import Lookups
from transcoder.app.services import Services
from transcoder.documents import Health, HealthState
from transcoder.domain.errors import Unavailable
from transcoder.storage.marker import is_our_store

_TIMEOUT_SECONDS = 3

Check = Callable[[], Awaitable[bool]]


def health_route(
    services: Services,
    has_storage: Check,
    is_worker_healthy: Callable[[], bool] | None,
    *,
    needs_worker: bool,
    lookups: Lookups | None = None,
) -> HTTPRouteHandler:
    async def has_postgres() -> bool:
        if lookups is not None:
            await lookups.any_key_exists()  # It has its own pool, which can fail alone.
        async with services.db.autocommit() as work:
            return bool(await work.metadata.server_started_at())

    async def has_redis() -> bool:
        await services.broker.ping()
        return True

    down = ResponseSpec(Health, description="It cannot do its work.", generate_examples=False)

    @route("/healthz", http_method=["GET", "HEAD"], opt=OPEN, responses={503: down})
    async def get_health() -> Response[Health]:
        """Show the state of each part. Without Redis the service is slower, and loses nothing."""
        postgres, redis, storage = await _states(has_postgres, has_redis, has_storage)
        health = Health("ok", postgres, redis, storage)
        if is_worker_healthy is not None:
            health.worker = "ok" if is_worker_healthy() else "unhealthy"
        if "down" in (postgres, storage) or (needs_worker and health.worker == "unhealthy"):
            health.status = "down"
        elif redis == "down" or health.worker == "unhealthy":
            health.status = "degraded"
        status = 503 if health.status == "down" else 200
        return Response(health, status_code=status, headers={"Cache-Control": "no-store"})

    return get_health


def create_health_app(services: Services, is_worker_healthy: Callable[[], bool]) -> App:
    has_storage = partial(is_our_store, services.db, services.storage)
    return Litestar(
        [health_route(services, has_storage, is_worker_healthy, needs_worker=True)],
        openapi_config=None,
        logging_config=None,
    )


async def _states(*checks: Check) -> list[HealthState]:
    states: list[HealthState] = ["down"] * len(checks)

    async def run(index: int) -> None:
        with suppress(Unavailable):
            if await checks[index]():
                states[index] = "ok"

    with anyio.move_on_after(_TIMEOUT_SECONDS):
        async with anyio.create_task_group() as tasks:
            for index in range(len(checks)):
                tasks.start_soon(run, index)
    return states
