"""What `serve` and `worker` share."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from loguru import logger

from transcoder.api.settings import ApiSettings
from transcoder.app.services import Services
from transcoder.cli.environment import load
from transcoder.cli.logs import set_up_logs
from transcoder.cli.misspellings import misspellings
from transcoder.cli.registry import load_job_types
from transcoder.cli.runtime import Runtime
from transcoder.cli.sandbox import sandbox_weakness
from transcoder.domain.addresses import AddressPolicy
from transcoder.domain.policy import Policy
from transcoder.outbound.download import download
from transcoder.outbound.settings import OutboundSettings
from transcoder.plugin.definition import JobTypes
from transcoder.postgres.database import connect
from transcoder.postgres.migrate import schema_problem
from transcoder.storage.backends import bucket_folder, is_api_storage, open_storage
from transcoder.storage.verified import VerifiedStorage
from transcoder.worker.settings import WorkerSettings
from transcoder.worker.worker import Slots, new_worker_id


class Process:
    """Shared by both commands. All settings are read first, so that a bad one fails at once."""

    def __init__(self, data_dir: Path | None, slot_count: int | None) -> None:
        self.runtime = Runtime(data_dir)
        self._id = new_worker_id()
        set_up_logs(self.runtime.settings, self._id)
        if weakness := sandbox_weakness():
            logger.warning(weakness)
        self._policy, self._worker_settings = load(Policy), load(WorkerSettings)
        self.api_settings, self.outbound = load(ApiSettings), load(OutboundSettings)
        self._address_policy = load(AddressPolicy)
        self.unverified_storage = open_storage(
            self.runtime.storage_url, api_key=self.runtime.settings.api_key
        )
        self.types: JobTypes = load_job_types(self.runtime.host)
        for sentence in misspellings(self.types):
            logger.warning("{}", sentence)
        self.slot_count = self.runtime.capacity.slots if slot_count is None else slot_count

    async def connect(
        self, stack: AsyncExitStack, *, migrates: bool, reserved: int = 0
    ) -> Services:
        runtime = self.runtime
        storage = self.unverified_storage
        stack.push_async_callback(storage.aclose)
        broker = await runtime.open_redis(stack)
        db = await stack.enter_async_context(
            connect(
                runtime.database_url,
                broker.announce,
                size=runtime.settings.database_connections - reserved - 1,  # One renews leases.
                idle_transaction_seconds=self._policy.lease_seconds,
            )
        )
        await runtime.wait_for_postgres(db, migrates=migrates)
        if not is_api_storage(runtime.storage_url):  # The API verifies its own.
            storage = VerifiedStorage(storage, db)
        return Services(
            db=db,
            broker=broker,
            storage=storage,
            types=self.types,
            host=self.runtime.host,
            policy=self._policy,
            address_policy=self._address_policy,
            min_free_bytes=self.api_settings.min_free_bytes,
            max_inputs=self.api_settings.max_inputs,
            upload_expiry_seconds=self.api_settings.upload_expiry_seconds,
            bucket_folder=bucket_folder(runtime.storage_url),
            download=partial(
                download, self._address_policy, self.outbound, self.api_settings.max_upload_bytes
            ),
        )

    async def slots(self, stack: AsyncExitStack, services: Services) -> Slots | None:
        if not self.slot_count:
            return None
        runtime = self.runtime
        await runtime.programs.ensure("ffmpeg", "ffprobe")
        lease_db = connect(runtime.database_url, size=1, query_seconds=self._policy.renewal_seconds)
        return Slots(
            services,
            self._worker_settings,
            worker_id=self._id,
            count=self.slot_count,
            cores=runtime.host.cores,
            scratch=runtime.data.scratch,
            lease_db=await stack.enter_async_context(lease_db),
            schema_problem=partial(schema_problem, services.db),
        )


@asynccontextmanager
async def with_background() -> AsyncIterator[tuple[TaskGroup, TaskGroup]]:
    """The foreground is waited for, and then the background is cancelled."""
    async with anyio.create_task_group() as background:
        async with anyio.create_task_group() as foreground:
            yield foreground, background
        background.cancel_scope.cancel()
