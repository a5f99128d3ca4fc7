"""Puts `serve` and `worker` together."""

import gc
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from loguru import logger

from transcoder.api.access import is_local_name
from transcoder.api.application import create_api, create_health_app
from transcoder.api.feed import Feed
from transcoder.api.lookups import Lookups
from transcoder.api.server import listen, serve_http
from transcoder.api.settings import ApiSettings
from transcoder.api.signing import Signer
from transcoder.api.state import Api
from transcoder.app.jobtype import JobTypes
from transcoder.app.keys import create_first_key
from transcoder.app.notifying import stored_secret
from transcoder.app.services import Services
from transcoder.app.store import adopt_store
from transcoder.cli.environment import load
from transcoder.cli.greeting import greet, show_first_key
from transcoder.cli.lifetime import Lifetime
from transcoder.cli.logs import set_up_logs
from transcoder.cli.registry import load_job_types
from transcoder.cli.site import Site
from transcoder.domain.addresses import Reach
from transcoder.domain.errors import SetupError, StorageUnavailable
from transcoder.domain.policy import Policy
from transcoder.domain.retention import Retention
from transcoder.outbound.downloading import download
from transcoder.outbound.settings import OutboundSettings
from transcoder.outbound.webhooks import send_webhook
from transcoder.postgres.database import connect
from transcoder.postgres.migrate import migrate, schema_problem
from transcoder.storage.opening import is_through_the_api, open_storage, storage_directory
from transcoder.worker.settings import WorkerSettings
from transcoder.worker.upkeep.schedule import queue_chores, run_chores, storage_chores
from transcoder.worker.upkeep.webhooks import Courier
from transcoder.worker.worker import Slots, new_worker_id


async def serve(
    data_dir: Path | None, slot_count: int | None, host: str, port: int, life: Lifetime
) -> None:
    process = Process(data_dir, slot_count)
    site, retention = process.site, load(Retention)
    if is_through_the_api(site.storage_url):
        raise SetupError(
            "Only a worker can store through the API: give `serve` a directory or an s3:// URL"
            " as TRANSCODER_STORAGE_URL."
        )
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(host, port, "--port"))
        await site.start_private_servers(stack)
        services = await process.connect(stack, reserved=process.lookup_connections)
        async with connect(site.database_url, size=1, query_seconds=None) as unhurried:
            if applied := await migrate(unhurried):
                logger.info("Migrated the database: {}", ", ".join(applied))
        api = await _api(process, services, await process.lookups(stack, services))
        if not is_local_name(host) and api.operator_key is None:
            show_first_key(await create_first_key(services.db))
            api.has_keys = True
        slots = await process.slots(stack, services)

        async with _with_background() as (foreground, background):
            life.has_started = True
            chores = queue_chores(services) + storage_chores(services, retention)
            background.start_soon(run_chores, services.broker, chores, lambda: True)
            background.start_soon(api.feed.run)
            timeout = process.outbound.webhook_timeout_seconds
            send = partial(send_webhook, services.reach, api.webhook_secret, timeout)
            background.start_soon(Courier(services, send, timeout).run)
            app = create_api(api, slots.takes_work if slots else None)
            gc.freeze()  # Or each full collection would walk every route, with requests waiting.
            await foreground.start(serve_http, app, listener, life.stop)
            if slots:
                foreground.start_soon(slots.run, life.stop, life.hurry)
            greet(_address(host, listener), process.slot_count, site.data.path)
            await life.stop.wait()
            api.feed.close()


async def work(
    data_dir: Path | None, slot_count: int | None, health: tuple[str, int] | None, life: Lifetime
) -> None:
    process = Process(data_dir, slot_count)
    async with AsyncExitStack() as stack:
        listener = health and stack.enter_context(listen(*health, "--health-port"))
        await process.site.find_owner()
        services = await process.connect(stack)
        slots = await process.slots(stack, services)
        assert slots is not None

        async with _with_background() as (foreground, background):
            life.has_started = True
            chores = queue_chores(services)
            background.start_soon(run_chores, services.broker, chores, slots.is_fit)
            if listener:
                app = create_health_app(services, slots.takes_work)
                await foreground.start(serve_http, app, listener, life.stop)
            logger.info("Started a worker with {} slots", process.slot_count)
            await slots.run(life.stop, life.hurry)


class Process:
    """What both commands have. Settings are all read first, so that a bad one is told at once."""

    def __init__(self, data_dir: Path | None, slot_count: int | None) -> None:
        self.site = Site(data_dir)
        self._id = new_worker_id()
        set_up_logs(self.site.settings, self._id)
        self._policy, self._worker_settings = load(Policy), load(WorkerSettings)
        self.api_settings, self.outbound = load(ApiSettings), load(OutboundSettings)
        self._reach = load(Reach)
        self._types: JobTypes = load_job_types(self.site.host)
        # Two at least, so that a clip need not wait behind a film that cannot be cut.
        self.slot_count = (
            min(max(self.site.host.cores, 2), 32) if slot_count is None else slot_count
        )
        self.lookup_connections = self.site.settings.database_connections // 4

    async def connect(self, stack: AsyncExitStack, reserved: int = 0) -> Services:
        site = self.site
        storage = open_storage(site.storage_url, api_key=site.settings.api_key)
        stack.push_async_callback(storage.aclose)
        broker = await site.open_redis(stack)
        db = await stack.enter_async_context(
            connect(
                site.database_url,
                broker.announce,
                size=site.settings.database_connections - reserved - 1,  # One renews leases.
                frozen_seconds=self._policy.lease_seconds,
            )
        )
        await site.reach_postgres(db)
        return Services(
            db=db,
            broker=broker,
            storage=storage,
            types=self._types,
            policy=self._policy,
            reach=self._reach,
            min_free_bytes=self.api_settings.min_free_bytes,
            download=partial(
                download, self._reach, self.outbound, self.api_settings.max_upload_bytes
            ),
        )

    async def lookups(self, stack: AsyncExitStack, services: Services) -> Lookups:
        if not self.lookup_connections:
            return Lookups(services.db, services.broker)
        db = connect(self.site.database_url, size=self.lookup_connections)
        return Lookups(await stack.enter_async_context(db), services.broker)

    async def slots(self, stack: AsyncExitStack, services: Services) -> Slots | None:
        if not self.slot_count:
            return None
        site = self.site
        await site.programs.ensure("ffmpeg", "ffprobe")
        lease_db = connect(site.database_url, size=1, query_seconds=self._policy.renewal_seconds)
        return Slots(
            services,
            self._worker_settings,
            worker_id=self._id,
            count=self.slot_count,
            cores=site.host.cores,
            scratch=site.data.scratch,
            lease_db=await stack.enter_async_context(lease_db),
            schema_problem=partial(schema_problem, services.db),
        )


async def _api(process: Process, services: Services, lookups: Lookups) -> Api:
    site = process.site
    try:
        if directory := storage_directory(site.storage_url):
            await anyio.Path(directory).mkdir(parents=True, exist_ok=True)
        store_id = await adopt_store(services.db, services.storage)
    except (OSError, StorageUnavailable) as error:
        raise SetupError(
            f"Cannot use the storage ({str(error).rstrip('.')}): correct TRANSCODER_STORAGE_URL."
        ) from None
    async with services.db.unit_of_work() as work:
        link_secret = await work.facts.establish("link_secret", secrets.token_urlsafe(32))
        has_keys = site.settings.api_key is not None or await work.keys.any_exists()
    return Api(
        services=services,
        settings=process.api_settings,
        webhook_secret=process.outbound.webhook_secret or await stored_secret(services.db),
        feed=Feed(lookups, services.broker),
        lookups=lookups,
        signer=Signer(link_secret),
        store_id=store_id,
        operator_key=site.settings.api_key,
        has_keys=has_keys,
    )


@asynccontextmanager
async def _with_background() -> AsyncIterator[tuple[TaskGroup, TaskGroup]]:
    """The foreground is waited for, and then the background is cancelled."""
    async with anyio.create_task_group() as background:
        async with anyio.create_task_group() as foreground:
            yield foreground, background
        background.cancel_scope.cancel()


def _address(host: str, listener: socket.socket) -> str:
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
