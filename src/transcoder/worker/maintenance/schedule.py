"""Runs the chores, each at its own pace."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
from loguru import logger

from transcoder.app.retention.expire import expire
from transcoder.app.services import Services
from transcoder.broker.broker import Broker
from transcoder.domain.errors import Unavailable
from transcoder.domain.retention import Retention
from transcoder.worker.maintenance.abandoned_files import StraySweeper
from transcoder.worker.maintenance.generation import GenerationCounter
from transcoder.worker.maintenance.reaper import Reaper
from transcoder.worker.maintenance.refill import refill_queue
from transcoder.worker.maintenance.replan import Replanner
from transcoder.worker.maintenance.sweeper import sweep_files


@dataclass(frozen=True)
class Chore:
    name: str
    run: Callable[[], Awaitable[None]]
    every: float
    is_shared: bool = True  # One process in the cluster does each pass.


def queue_chores(services: Services) -> list[Chore]:
    """For every process, so that jobs move while any one of them lives."""
    replan_every = min(15, services.policy.replan_seconds / 4)
    return [
        Chore("refill", partial(refill_queue, services), every=1),
        Chore("reap", Reaper(services).run, every=1, is_shared=False),
        Chore("replan", Replanner(services).run, every=replan_every, is_shared=False),
    ]


def storage_chores(services: Services, retention: Retention) -> list[Chore]:
    """For `serve` alone, whose storage is the true one."""
    return [
        Chore("sweep", partial(sweep_files, services), every=1),
        Chore("expire", partial(expire, services.db, retention), every=2),
        Chore("strays", StraySweeper(services).run, every=retention.stray_sweep_seconds),
        Chore("generation", GenerationCounter(services).run, every=60, is_shared=False),
    ]


async def run_chores(broker: Broker, chores: Sequence[Chore], may_run: Callable[[], bool]) -> None:
    async def repeat(chore: Chore) -> None:
        while True:
            try:
                with suppress(Unavailable):
                    if may_run() and (
                        not chore.is_shared or await broker.elect(chore.name, 0.9 * chore.every)
                    ):
                        await chore.run()
            except Exception:
                logger.exception("The chore {} failed", chore.name)
            await anyio.sleep(chore.every)

    async with anyio.create_task_group() as tasks:
        for chore in chores:
            tasks.start_soon(repeat, chore)
