"""Plans a job again when no live worker can follow its plan, as after an FFmpeg upgrade."""

from uuid import UUID

import anyio
from loguru import logger

from transcoder.app.services import Services
from transcoder.app.tasks.finish import replan_job


class Replanner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._unrunnable_since: dict[UUID, float] = {}

    async def run(self) -> None:
        # One check is not enough: heartbeats are briefly missing after Redis restarts.
        known, self._unrunnable_since = self._unrunnable_since, {}
        now = anyio.current_time()
        grace = self._services.policy.replan_seconds / 2
        for job_id in await self._unrunnable(grace):
            since = self._unrunnable_since[job_id] = known.get(job_id, now)
            if now - since >= grace and await self._services.broker.elect(f"{job_id}", grace):
                await self._replan(job_id)

    async def _unrunnable(self, seconds: float) -> set[UUID]:
        async with self._services.db.autocommit() as work:
            due = await work.queue.due_needs()
        workers = await self._services.broker.heartbeats.alive() if due else []
        offers = [set(worker.capabilities) for worker in workers if worker.taking_work]
        if not offers or all(any(offer.issuperset(needs) for offer in offers) for needs in due):
            return set()  # The usual case, which reads none of a long backlog.
        async with self._services.db.autocommit() as work:
            unclaimed = await work.tasks.long_unclaimed(seconds)
        return {
            job_id
            for job_id, step_needs, planner_needs in unclaimed
            if not any(offer.issuperset(step_needs) for offer in offers)
            and any(offer.issuperset(planner_needs) for offer in offers)
        }

    async def _replan(self, job_id: UUID) -> None:
        async with self._services.db.unit_of_work() as work:
            job = await work.jobs.lock(job_id)
            if job is None or job.status.is_final:
                return
            await replan_job(work, job)
        logger.bind(job=str(job_id)).warning("No live worker matches the plan; planning again")
