"""Whether this worker should take work, and whether a failure was its own fault."""

from collections.abc import Awaitable, Callable

import anyio
from loguru import logger

from transcoder.app.services import Services
from transcoder.app.store import is_our_store, try_writing
from transcoder.domain.errors import DatabaseUnavailable, StorageUnavailable
from transcoder.domain.workers import HEARTBEAT_SECONDS
from transcoder.worker.scratch import Scratch

_RETEST_SECONDS = 1
_TEST_SECONDS = 20
_FOREIGN_STORAGE = (
    "This worker's storage is not the API's: set TRANSCODER_STORAGE_URL to the same directory or"
    " bucket, or to the API's own address."
)


class Fitness:
    def __init__(
        self,
        services: Services,
        scratch: Scratch,
        min_free_bytes: int,
        schema_problem: Callable[[], Awaitable[str | None]],
        changed: Callable[[], None],
    ) -> None:
        self._services = services
        self._scratch = scratch
        self._min_free_bytes = min_free_bytes
        self._schema_problem = schema_problem
        self._changed = changed
        self.problem: str | None = "The worker is starting."

    async def watch(self) -> None:
        """Writes to storage only while in doubt: a healthy worker's tasks test that anyway."""
        while True:
            await anyio.sleep(_RETEST_SECONDS if self.problem else HEARTBEAT_SECONDS)
            await self.test(with_storage=self.problem is not None)

    async def test(self, *, with_storage: bool = True) -> str | None:
        problem: str | None = "The worker's self-test got no answer from its disk or its storage."
        try:
            with anyio.move_on_after(_TEST_SECONDS):
                problem = await self._disk_problem() or await self._schema_problem()
                if with_storage:
                    problem = problem or await self._storage_problem()
        except DatabaseUnavailable:
            return self.problem  # No verdict. Nothing can be claimed meanwhile anyway.
        if problem or with_storage:
            self._conclude(problem)
        return self.problem

    async def _disk_problem(self) -> str | None:
        try:
            if await self._scratch.free_bytes() < max(self._min_free_bytes, 1):
                return "The worker's disk is full."
        except OSError as error:
            return f"The worker cannot write to its scratch directory: {error.strerror}."
        return None

    async def _storage_problem(self) -> str | None:
        try:
            if not await is_our_store(self._services.db, self._services.storage):
                return _FOREIGN_STORAGE
            await try_writing(self._services.storage)
        except StorageUnavailable as error:
            return str(error)
        return None

    def _conclude(self, problem: str | None) -> None:
        if problem != self.problem:
            if problem:
                logger.error("Taking no work. {}", problem)
            else:
                logger.info("Ready for work")
            self.problem = problem
            self._changed()
