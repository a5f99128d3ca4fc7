"""A cluster's own Postgres, Redis and storage, reached behind the service's back."""

import asyncio
import signal
from contextlib import contextmanager, suppress

import asyncpg
import httpx
import psutil
import redis

from tests.support.service import until


def sql(cluster, query, *arguments):
    async def run():
        connection = await asyncpg.connect(cluster.data.database_url)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()

    return asyncio.run(run())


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


def redis_command(cluster, *words):
    with redis.Redis.from_url(cluster.data.redis_url, decode_responses=True) as client:
        return client.execute_command(*words)


def postgres_processes(api, cluster):
    """The postmaster first. They are looked for among `serve`'s children, so none is a stranger."""
    postmaster = _child(api, "postgres", cluster.data.postgres_pid)
    return [postmaster, *postmaster.children()]


def kill_postgres(api, cluster):
    _signal(postgres_processes(api, cluster), signal.SIGKILL)


def kill_redis(api, cluster):
    _signal([_child(api, "redis", cluster.data.redis_pid)], signal.SIGKILL)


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
