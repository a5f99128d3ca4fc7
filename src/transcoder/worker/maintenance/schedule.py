"""Runs the maintenance tasks, each at its own interval."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

import anyio

from transcoder.app.accounts.usage import settle_usage
from transcoder.app.retention.expire import expire
from transcoder.app.services import Services
from transcoder.broker.broker import Broker
from transcoder.concurrency.backoff import log_errors
from transcoder.domain.retention import Retention
from transcoder.worker.maintenance.abandoned_files import AbandonedFileSweeper
from transcoder.worker.maintenance.generation import GenerationCounter
from transcoder.worker.maintenance.reaper import Reaper
from transcoder.worker.maintenance.replan import Replanner
from transcoder.worker.maintenance.shares import settle_shares
from transcoder.worker.maintenance.sweeper import sweep_files


@dataclass(frozen=True)
class MaintenanceTask:
    name: str
    run: Callable[[], Awaitable[None]]
    every: float
    is_shared: bool = True  # One process in the cluster does each pass.


def queue_maintenance(services: Services) -> list[MaintenanceTask]:
    """For every process, so that jobs move while any one of them lives."""
    replan_every = min(15, services.policy.replan_seconds / 4)
    return [
        MaintenanceTask("shares", partial(settle_shares, services), every=1),
        MaintenanceTask("reap", Reaper(services).run, every=1, is_shared=False),
        MaintenanceTask("replan", Replanner(services).run, every=replan_every, is_shared=False),
    ]


def storage_maintenance(services: Services, retention: Retention) -> list[MaintenanceTask]:
    """Only for `serve`, since a worker's storage may be misconfigured."""
    return [
        MaintenanceTask("sweep", partial(sweep_files, services), every=1),
        MaintenanceTask("usage", partial(settle_usage, services.db), every=5),
        MaintenanceTask("demands", partial(_remove_expired_demands, services), every=30),
        MaintenanceTask("expire", partial(expire, services.db, retention), every=2),
        MaintenanceTask(
            "abandoned_files",
            AbandonedFileSweeper(services).run,
            every=retention.stray_sweep_seconds,
        ),
        MaintenanceTask("generation", GenerationCounter(services).run, every=60, is_shared=False),
    ]


async def _remove_expired_demands(services: Services) -> None:
    async with services.db.autocommit() as work:
        await work.demands.remove_expired()


async def run_maintenance(
    broker: Broker, maintenance: Sequence[MaintenanceTask], may_run: Callable[[], bool]
) -> None:
    async def repeat(task: MaintenanceTask) -> None:
        while True:
            with log_errors(f"The maintenance task {task.name} failed"):
                if may_run() and (
                    not task.is_shared or await broker.elect(task.name, 0.9 * task.every)
                ):
                    await task.run()
            await anyio.sleep(task.every)

    async with anyio.create_task_group() as tasks:
        for task in maintenance:
            tasks.start_soon(repeat, task)
