from contextlib import asynccontextmanager

import pytest
from anyio.from_thread import start_blocking_portal

from tests.integration.queue.harness import open_harness
from tests.support.programs import cached_programs
from transcoder.embedded.datadir import DataDir
from transcoder.embedded.postgres import private_postgres
from transcoder.embedded.redis import private_redis
from transcoder.postgres.database import connect
from transcoder.postgres.migrate import migrate


@asynccontextmanager
async def _migrated_servers(data):
    programs = cached_programs()
    with data.own():
        async with private_postgres(data, programs), private_redis(data, programs):
            async with connect(data.database_url) as db:
                await migrate(db)
            yield data


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """A Postgres and a Redis with no service on them, so that nothing moves by itself."""
    data = DataDir(tmp_path_factory.mktemp("queue"))
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(_migrated_servers(data)),
    ):
        yield data


@pytest.fixture
async def harness(servers, tmp_path):
    async with open_harness(servers, tmp_path) as harness:
        yield harness
