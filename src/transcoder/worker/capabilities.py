"""This worker's capabilities. A job type that keeps failing here is withdrawn for a while."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any
from uuid import UUID

import anyio
from loguru import logger

from transcoder.domain.tasks import Claim, type_capability
from transcoder.plugin import JobType
from transcoder.plugin.definition import JobTypes

_FAILED_JOBS_IN_A_ROW = 10


class Capabilities:
    def __init__(
        self, types: JobTypes, cooldown_seconds: float, changed: Callable[[], None]
    ) -> None:
        self._types = types
        self._cooldown_seconds = cooldown_seconds
        self._changed = changed
        self._offered: dict[str, set[str]] = {}
        self._problems: dict[str, str] = {}
        self._failed: defaultdict[tuple[str, str], set[UUID]] = defaultdict(set)
        self._has_withdrawn = anyio.Event()

    @property
    def capabilities(self) -> tuple[str, ...]:
        return tuple(sorted(set().union(*self._offered.values())))

    @property
    def problem(self) -> str | None:
        return " ".join(self._problems.values()) or None

    async def discover(self) -> None:
        for job_type in self._types.values():
            if job_type.name not in self._offered:
                await self._probe(job_type)
        self._changed()

    async def watch(self) -> None:
        while True:
            if not self._problems:
                await self._has_withdrawn.wait()
            self._has_withdrawn = anyio.Event()
            await anyio.sleep(self._cooldown_seconds)
            await self.discover()

    def record_success(self, claim: Claim) -> None:
        self._failed.pop((claim.job.job_type, claim.task.kind), None)

    def record_failure(self, claim: Claim, reason: str) -> None:
        name = claim.job.job_type
        failed = self._failed[name, claim.task.kind]
        failed.add(claim.job.id)
        if len(failed) >= _FAILED_JOBS_IN_A_ROW:
            problem = f"{len(failed)} {name} jobs in a row failed on this worker."
            self._withdraw(name, f"{problem} The last said: {reason}")
            failed.clear()

    async def _probe(self, job_type: JobType[Any]) -> None:
        try:
            found = await job_type.capabilities()
        except Exception as error:
            self._withdraw(job_type.name, f"The job type {job_type.name} cannot run here: {error}")
        else:
            self._offered[job_type.name] = {type_capability(job_type.name), *found}
            self._problems.pop(job_type.name, None)

    def _withdraw(self, name: str, problem: str) -> None:
        if self._problems.get(name) != problem:
            logger.error("Taking no {} jobs for now. {}", name, problem)
        self._offered.pop(name, None)
        self._problems[name] = problem
        self._has_withdrawn.set()
        self._changed()
