"""The baseline of `fair_shares drain`: Procrastinate, at its defaults, on jobs doing nothing."""

import asyncio
import sys

import procrastinate

_RATE = """SELECT count(*) FILTER (WHERE type = 'succeeded') AS jobs, max(at) - min(at) AS span
    FROM procrastinate_events WHERE type IN ('started', 'succeeded')"""


async def drain(url, jobs, concurrency):
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))

    @app.task(name="nothing")
    async def nothing():
        pass

    async with app.open_async():
        await app.connector.execute_query_async("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        await app.schema_manager.apply_schema_async()
        await nothing.batch_defer_async(*[{}] * jobs)
        await app.connector.execute_query_async("ANALYZE")
        await app.run_worker_async(concurrency=concurrency, wait=False)
        row = await app.connector.execute_query_one_async(_RATE)
    assert row["jobs"] == jobs
    return jobs / row["span"].total_seconds()


def main():
    """Takes a database's URL, the jobs and the concurrency, and prints the jobs a second."""
    print(asyncio.run(drain(sys.argv[1], *map(int, sys.argv[2:]))))
