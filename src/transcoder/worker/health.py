"""Whether this worker should take work, and whether a failure was its own fault."""

from collections.abc import Awaitable, Callable

import anyio
from loguru import logger

from transcoder.app.services import Services
from transcoder.domain.errors import (
    DatabaseUnavailable,
    StorageFull,
    StorageUnavailable,
    is_disk_full,
)
from transcoder.domain.workers import HEARTBEAT_SECONDS
from transcoder.storage.marker import is_our_store
from transcoder.storage.self_test import try_writing
from transcoder.worker.scratch import Scratch

DISK_FULL = "The worker's disk is full."
STORAGE_FULL = "The storage is full."
_RETEST_SECONDS = 1
_TEST_SECONDS = 20
_FOREIGN_STORAGE = (
    "This worker's storage is not the API's: set TRANSCODER_STORAGE_URL to the same directory or"
    " bucket, or to the API's own address."
)


class WorkerHealth:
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
        self._unhealthy_since = anyio.current_time()
        self._last_problem: tuple[float, str] | None = None  # When it ended, and what it was.
        self._needs_write_test = False

    @property
    def unhealthy_seconds(self) -> float:
        return anyio.current_time() - self._unhealthy_since if self.problem else 0

    def problem_since(self, moment: float) -> str | None:
        """A full disk is no longer full once the first task to fail has cleared its files away."""
        return self.problem or (
            self._last_problem[1] if self._last_problem and self._last_problem[0] > moment else None
        )

    def request_write_test(self) -> None:
        """Storage that has turned read-only passes every test that does not write."""
        self._needs_write_test = True

    async def watch(self) -> None:
        """Tests writing only on request or while unhealthy: otherwise the tasks test it."""
        while True:
            await anyio.sleep(_RETEST_SECONDS if self.problem else HEARTBEAT_SECONDS)
            was_requested, self._needs_write_test = self._needs_write_test, False
            await self.test(with_writing=was_requested or self.problem is not None)

    async def test(self, *, with_writing: bool = True) -> bool:
        """False if Postgres is down, so that the test could not run."""
        problem: str | None = "The worker's self-test got no answer from its disk or its servers."
        try:
            with anyio.move_on_after(_TEST_SECONDS):
                problem = (
                    await self._disk_problem()
                    or await self._schema_problem()
                    or await self._storage_problem(with_writing)
                )
        except DatabaseUnavailable:
            return False  # No verdict. Nothing can be claimed meanwhile anyway.
        except Exception as error:
            problem = f"The worker's self-test failed: {error!r}."
        if problem or with_writing:
            self._set_problem(problem)
        return True

    async def _disk_problem(self) -> str | None:
        try:
            if await self._scratch.free_bytes() < max(self._min_free_bytes, 1):
                return DISK_FULL
        except OSError as error:
            if is_disk_full(error):
                return DISK_FULL
            return f"The worker cannot write to its scratch directory: {error.strerror}."
        return None

    async def _storage_problem(self, with_writing: bool) -> str | None:
        try:
            if not await is_our_store(self._services.db, self._services.storage):
                return _FOREIGN_STORAGE
            if with_writing:
                await try_writing(self._services.storage)
        except StorageFull:
            return STORAGE_FULL
        except StorageUnavailable as error:
            return str(error)
        return None

    def _set_problem(self, problem: str | None) -> None:
        if problem == self.problem:
            return
        if problem is None:
            logger.info("Ready for work")
        else:
            logger.error("Taking no work. {}", problem)
        if self.problem is None:
            self._unhealthy_since = anyio.current_time()
        else:
            self._last_problem = anyio.current_time(), self.problem
        self.problem = problem
        self._changed()
