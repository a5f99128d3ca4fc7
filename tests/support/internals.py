"""A cluster's own Postgres, Redis and storage, accessed directly and not through the API."""

import asyncio
import signal
import subprocess
from contextlib import contextmanager, suppress

import asyncpg
import httpx
import psutil
import redis
from anyio.from_thread import start_blocking_portal

from tests.support.programs import cached_programs
from tests.support.service import until
from transcoder.app.accounts.keys import create_key
from transcoder.domain.access import NewKey
from transcoder.embedded.postgres import private_postgres
from transcoder.postgres.database import connect


def sql(cluster, query, *arguments):
    async def run():
        connection = await asyncpg.connect(cluster.data.database_url)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()

    return asyncio.run(run())


def new_key(cluster, account):
    """The secret of a key for this account, which is made if it is new."""

    async def create():
        async with connect(cluster.data.database_url) as db:
            return (await create_key(db, NewKey(), account))[1]

    return asyncio.run(create())


@contextmanager
def holding(url, query):
    """Keep the locks that a query takes."""
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(url))
        try:
            runner.run(connection.execute(f"BEGIN; {query}"))
            yield
        finally:
            runner.run(connection.close())


@contextmanager
def database_alone(cluster):
    """Runs the private Postgres of a cluster whose `serve` has stopped."""
    postgres = private_postgres(cluster.data, cached_programs())
    with (
        cluster.data.own(),
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(postgres),
    ):
        yield


def dump(cluster):
    path = cluster.folder / "database.dump"
    _postgres_tool(cluster, "pg_dump", "--format=custom", f"--file={path}")
    return path


def restore(cluster, path):
    """By the steps in `docs/backups.md`."""
    _postgres_tool(cluster, "psql", "--command=DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    _postgres_tool(cluster, "pg_restore", "--no-owner", "--single-transaction", path)


def _postgres_tool(cluster, name, *arguments):
    tool = asyncio.run(cached_programs().get("postgres")).resolve().with_name(name)
    subprocess.run([tool, f"--dbname={cluster.data.database_url}", *arguments], check=True)


def redis_command(cluster, *words):
    with redis.Redis.from_url(cluster.data.redis_url, decode_responses=True) as client:
        return client.execute_command(*words)


def postgres_pid(data):
    return _pid_in(data.cluster / "postmaster.pid")


def redis_pid(data):
    return _pid_in(data.redis / "pid")


def _pid_in(path):
    with suppress(OSError, ValueError):
        return int(path.read_bytes().partition(b"\n")[0])
    return None


def postgres_processes(api, cluster):
    """The postmaster first. They are looked for among `serve`'s children, so all are the test's."""
    postmaster = _child(api, "postgres", lambda: postgres_pid(cluster.data))
    return [postmaster, *postmaster.children()]


def kill_postgres(api, cluster):
    _signal(postgres_processes(api, cluster), signal.SIGKILL)


def kill_redis(api, cluster):
    _signal([_child(api, "redis", lambda: redis_pid(cluster.data))], signal.SIGKILL)


@contextmanager
def frozen(processes):
    _signal(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(processes, signal.SIGCONT)


def health(port):
    """The body of `/healthz`, with the status of the reply as `http`."""
    reply = httpx.get(f"http://127.0.0.1:{port}/healthz", timeout=60)
    return reply.json() | {"http": reply.status_code}


def wait_until_healthy(api):
    until(lambda: health(api.port)["status"] == "ok", "the service to be healthy")


def needed_keys(cluster):
    """What storage must hold once nothing runs: the sources and the published files."""
    rows = sql(cluster, "SELECT key FROM files UNION SELECT key FROM sources WHERE state = 'ready'")
    return {row["key"] for row in rows} - {None}


def _child(api, name, read_pid):
    def find():
        return next((child for child in api.descendants(name) if child.pid == read_pid()), None)

    return until(find, f"the private {name}")


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
