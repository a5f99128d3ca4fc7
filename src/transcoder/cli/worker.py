"""Wires up and runs `worker`."""

from contextlib import AsyncExitStack
from pathlib import Path

from loguru import logger

from transcoder.app.installation import require_own_redis, stay_listed
from transcoder.cli.open_files import raise_file_limit
from transcoder.cli.signals import Lifecycle
from transcoder.cli.wiring import Process, with_background
from transcoder.worker.maintenance.schedule import queue_maintenance, run_maintenance

_HEALTH_CONNECTIONS = 32


async def run_worker(
    data_dir: Path | None,
    slot_count: int | None,
    health: tuple[str, int] | None,
    lifecycle: Lifecycle,
) -> None:
    process = Process(data_dir, slot_count)
    connections = raise_file_limit(_HEALTH_CONNECTIONS)
    async with AsyncExitStack() as stack:
        if health:  # Without it, a worker has no use for the HTTP server's time and memory.
            from transcoder.api.http.connections import Admission
            from transcoder.api.http.server import listen, serve_http
            from transcoder.api.operations.health import create_health_app

            listener = stack.enter_context(listen(*health, "--health-port"))
        await process.runtime.wait_for_serve()
        services = await process.connect(stack, migrates=False)
        await require_own_redis(services.broker, services.db)
        slots = await process.slots(stack, services)
        assert slots is not None

        async with with_background() as (foreground, background):
            await background.start(stay_listed, services.broker, services.db)
            lifecycle.has_started = True
            maintenance = queue_maintenance(services)
            background.start_soon(run_maintenance, services.broker, maintenance, slots.is_healthy)
            if health:
                app = create_health_app(services, slots.takes_work)
                admission = Admission(process.api_settings, connections)
                await foreground.start(serve_http, app, listener, admission, lifecycle.stop)
            logger.info("Started a worker with {} slots", process.slot_count)
            await slots.run(lifecycle.stop, lifecycle.force_stop)
