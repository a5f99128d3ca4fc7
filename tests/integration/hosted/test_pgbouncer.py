"""Stock PgBouncer needs no setting, and what a direct connection guarantees still holds."""

import asyncio
from contextlib import AsyncExitStack
from uuid import uuid4

import asyncpg
import pytest

from tests.faults.pool import submit_script
from tests.support.internals import holding
from tests.support.service import Cluster
from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.errors import DatabaseUnavailable
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import Claimant, NoClaim
from transcoder.postgres.database import connect
from transcoder.postgres.engine import current, fetch, fetch_column, fetch_value

_SETTINGS = """SELECT setting FROM pg_settings WHERE name IN
    ('enable_bitmapscan', 'enable_seqscan', 'idle_in_transaction_session_timeout', 'jit')
    ORDER BY name"""
_SESSION_STATE = """SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
        AND name NOT IN ('application_name', 'client_encoding')  -- PgBouncer's own doing.
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
        AND pid = pg_backend_pid()"""


@pytest.fixture(params=["direct", "session", "transaction"])
def url(request, host, database):
    return host.url(database, host.poolers.get(request.param))


async def _left_in_sessions(url):
    """Open transactions take a session each, so together they see all that the pooler has."""
    async with AsyncExitStack() as stack:
        found = []
        for _ in range(20):
            connection = await asyncpg.connect(url, statement_cache_size=0)
            stack.push_async_callback(connection.close)
            await stack.enter_async_context(connection.transaction())
            found += await connection.fetch(_SESSION_STATE)
        return found


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_a_service_migrates_and_runs_jobs(host, doctor, tmp_path, small_clip, mode):
    url = host.url(host.new_database(), host.poolers[mode])
    with Cluster(tmp_path, database_url=url) as cluster:
        service = cluster.serve()
        jobs = [submit_script(service, parts=3) for _ in range(6)]
        jobs += [service.submit(small_clip, jobType="echo"), service.submit(small_clip)]
        for job in jobs:
            service.complete(job)
        assert service.call("GET", "/api/jobs?search=small")["total"] == 2
        check = doctor("database", database_url=url)
        backup = cluster.run("backup", tmp_path / "backup")
        assert backup.returncode == 0, backup.stderr
    empty = host.url(host.new_database(), host.poolers[mode])
    restore = Cluster(tmp_path / "restored").run("restore", tmp_path / "backup", database_url=empty)

    assert restore.returncode == 0, restore.stderr
    assert (check.state, check.detail.partition(", ")[2]) == ("ok", "through a pooler")
    assert "prepared statement" not in service.log
    assert asyncio.run(_left_in_sessions(url)) == []


async def test_every_statement_has_our_settings(url):
    async with connect(url, idle_transaction_seconds=7) as db:
        for begin in (db.autocommit, db.unit_of_work, db.autocommit):
            async with begin():
                assert await fetch_column(_SETTINGS) == ["off", "off", "7000", "off"]


async def test_only_a_direct_connection_prepares_statements(host, url):
    is_direct = f":{host.port}/" in url
    async with connect(url) as db, db.autocommit():
        assert await fetch_value("SELECT count(*) > 0 FROM pg_prepared_statements") == is_direct
        assert db.connector.is_pooled != is_direct


async def test_a_claim_is_one_statement_that_brings_its_own_settings(url):
    """A worker that froze before a COMMIT would keep the lock that all claims need."""
    async with connect(url) as db, db.autocommit() as work:
        sent = []
        with current.get().query_logger(sent.append):
            claim = await work.queue.claim_next(uuid4(), Claimant("w", (), True), Policy())
            await work.queue.settle_shares()
        routines = await fetch_column(
            """SELECT proconfig FROM pg_proc
            WHERE proname IN ('claim_next', 'complete_lone_task', 'settle_running_shares')"""
        )

    assert claim == NoClaim.NOTHING_READY
    assert sent
    assert not [each.query for each in sent if "BEGIN" in each.query]
    wanted = {"jit=off", "enable_bitmapscan=off", "enable_seqscan=off"}
    assert [wanted <= set(settings) for settings in routines] == [True] * 3


async def test_a_transaction_that_freezes_loses_its_locks(url):
    async with connect(url, idle_transaction_seconds=0.3) as db, connect(url) as other:

        async def freeze():
            async with db.unit_of_work() as work:
                await work.advisory_lock("frozen")
                async with other.autocommit() as waiting:
                    await waiting.advisory_lock("frozen")

        with pytest.raises(DatabaseUnavailable):
            await freeze()


async def test_a_lone_statement_commits_after_one_that_failed(url):
    name = str(uuid4())
    async with connect(url) as db, connect(url) as other, db.autocommit() as work:
        with pytest.raises(asyncpg.DivisionByZeroError):
            await fetch("SELECT 1 / $1", 0)
        with pytest.raises(asyncpg.DataError):
            await fetch("SELECT $1::int", "one")
        await work.metadata.put(name, "seen")

        async with other.autocommit() as elsewhere:
            assert await elsewhere.metadata.get(name) == "seen"


async def test_a_slow_statement_is_an_outage_that_passes(url):
    async with connect(url, size=1, query_seconds=1) as db:
        with pytest.raises(DatabaseUnavailable):
            async with db.autocommit():
                await fetch("SELECT pg_sleep(60)")

        async def answer():
            async with db.autocommit():
                return await fetch_value("SELECT 42")

        assert await retry_outages(answer) == 42


def test_a_full_pool_is_named_as_the_cause(host, database, doctor):
    url = host.url(database, host.start_pgbouncer(default_pool_size=1))

    with holding(url, "SELECT"):
        check = doctor("database", database_url=f"{url}?connect_timeout=2")

    assert check.state == "broken"
    assert "pool is full" in check.detail


def test_statement_mode_is_refused(host, database, doctor):
    url = host.url(database, host.start_pgbouncer(pool_mode="statement"))

    check = doctor("database", database_url=url)

    assert check.state == "broken"
    assert "statement pooling mode" in check.detail
