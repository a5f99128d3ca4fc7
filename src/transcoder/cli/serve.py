"""Wires up and runs `serve`."""

import gc
import secrets
import socket
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import anyio
from loguru import logger

from transcoder.api.access.guard import is_local_name
from transcoder.api.access.signing import Signer
from transcoder.api.application import create_api
from transcoder.api.http.connections import Admission
from transcoder.api.http.server import listen, serve_http
from transcoder.api.jobs.feed import Feed
from transcoder.api.jobs.stream_limit import StreamLimit
from transcoder.api.lookups import Lookups
from transcoder.api.playback.on_demand import OnDemand
from transcoder.api.playback.segments import bucket_origin
from transcoder.api.state import Api
from transcoder.app.accounts.keys import create_first_key
from transcoder.app.accounts.secrets import installation_secret
from transcoder.app.accounts.usage import DeliveryMeter
from transcoder.app.installation import require_own_redis, stay_listed
from transcoder.app.links.thumbnails import Thumbnails, ThumbnailSettings
from transcoder.app.services import Services
from transcoder.app.uploads.preset_files import check_preset_files
from transcoder.cli.banner import print_banner, show_first_key
from transcoder.cli.environment import load
from transcoder.cli.open_files import raise_file_limit
from transcoder.cli.signals import Lifecycle
from transcoder.cli.wiring import Process, with_background
from transcoder.domain.errors import SetupError, StorageUnavailable
from transcoder.domain.retention import Retention
from transcoder.outbound.webhooks import send_webhook
from transcoder.postgres.database import connect
from transcoder.postgres.migrate import migrate
from transcoder.storage.backends import is_api_storage, storage_directory
from transcoder.storage.marker import adopt_store
from transcoder.worker.maintenance.schedule import (
    queue_maintenance,
    run_maintenance,
    storage_maintenance,
)
from transcoder.worker.maintenance.webhooks import WebhookSender


async def run_server(
    data_dir: Path | None, slot_count: int | None, host: str, port: int, lifecycle: Lifecycle
) -> None:
    process = Process(data_dir, slot_count)
    runtime, retention = process.runtime, load(Retention)
    if is_api_storage(runtime.storage_url):
        raise SetupError(
            "Only a worker can store through the API: give `serve` a directory or an s3:// URL"
            " as TRANSCODER_STORAGE_URL."
        )
    check_preset_files(process.types)
    settings = process.api_settings
    admission = Admission(settings, raise_file_limit(settings.max_connections))
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(host, port, "--port"))
        await runtime.start_private_servers(stack)
        reserved = runtime.settings.database_connections // 4
        services = await process.connect(stack, migrates=True, reserved=reserved)
        await require_own_redis(services.broker, services.db)
        async with connect(runtime.database_url, size=1, query_seconds=None) as migration_db:
            if applied := await migrate(migration_db):
                logger.info("Migrated the database: {}", ", ".join(applied))
        lookup_db = services.db
        if reserved:
            lookup_db = await stack.enter_async_context(
                connect(runtime.database_url, size=reserved)
            )
        api = await _api(process, services, Lookups(lookup_db, services.broker))
        if not is_local_name(host) and api.operator_key is None:
            show_first_key(await create_first_key(services.db))
            api.has_keys = True
        slots = await process.slots(stack, services)

        async with with_background() as (foreground, background):
            await background.start(stay_listed, services.broker, services.db)
            lifecycle.has_started = True
            maintenance = queue_maintenance(services) + storage_maintenance(services, retention)
            background.start_soon(run_maintenance, services.broker, maintenance, lambda: True)
            background.start_soon(api.feed.run)
            background.start_soon(api.streams.run)
            background.start_soon(api.delivered.run)
            background.start_soon(api.on_demand.run)
            timeout = process.outbound.webhook_timeout_seconds
            send = partial(send_webhook, services.address_policy, api.webhook_secret, timeout)
            background.start_soon(WebhookSender(services, send, timeout).run)
            app = create_api(api, slots.takes_work if slots else None)
            gc.freeze()  # Or each full collection would walk every route, with requests waiting.
            await foreground.start(serve_http, app, listener, admission, lifecycle.stop)
            if slots:
                foreground.start_soon(slots.run, lifecycle.stop, lifecycle.force_stop)
            print_banner(
                _address(host, listener), process.slot_count, runtime.data.path, api.has_keys
            )
            await lifecycle.stop.wait()
            api.feed.close()


async def _api(process: Process, services: Services, lookups: Lookups) -> Api:
    runtime = process.runtime
    try:
        if directory := storage_directory(runtime.storage_url):
            await anyio.Path(directory).mkdir(0o770, parents=True, exist_ok=True)
        store_id = await adopt_store(services.db, process.unverified_storage)
        await services.storage.free_bytes()  # Loads the store's id, outside any transaction.
    except (OSError, StorageUnavailable) as error:
        raise SetupError(
            f"Cannot use the storage ({str(error).rstrip('.')}): correct TRANSCODER_STORAGE_URL."
        ) from None
    async with services.db.unit_of_work() as work:
        link_secret = await work.metadata.get_or_create("link_secret", secrets.token_urlsafe(32))
        has_keys = runtime.settings.api_key is not None or await work.keys.any_exists()
    return Api(
        services=services,
        settings=process.api_settings,
        webhook_secret=process.outbound.webhook_secret or await installation_secret(services.db),
        feed=Feed(lookups, services.broker, has_operator_key=runtime.settings.api_key is not None),
        streams=StreamLimit(services.broker),
        delivered=DeliveryMeter(services.db),
        lookups=lookups,
        on_demand=OnDemand(services, process.api_settings.segment_wait_seconds),
        signer=Signer(link_secret),
        thumbnails=Thumbnails(services, load(ThumbnailSettings)),
        bucket_origin=await bucket_origin(services.storage, process.api_settings),
        store_id=store_id,
        operator_key=runtime.settings.api_key,
        has_keys=has_keys,
    )


def _address(host: str, listener: socket.socket) -> str:
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
