"""The console under load: `python -m benchmarks.console [list] [stats]`.

`list` scrolls the live list of jobs in Chromium, on a nearly empty service and then on a busy one.
`stats` times `GET /api/stats` with a long history and a far longer one.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

import anyio

from benchmarks.queue_job import Nothing
from tests.acceptance.console.browser_user import BrowserUser, chromium
from tests.support.internals import sql
from tests.support.service import Cluster, register_plugins, until
from transcoder.plugin import job_type

STORED, RUNNING, SECONDS = 10_000, 50, 10

_FILL = """
WITH added AS (
INSERT INTO jobs (id, job_type, payload, request, priority, max_retries, status, phase, progress,
    result, queued_at, started_at, finished_at)
SELECT gen_random_uuid(), 'past', '{}', '{}', 'normal', 3, 'COMPLETED', 'completed', 100,
    '{"outputs": []}', at, at, at
FROM (SELECT now() - n * interval '10 ms' FROM generate_series($1::int, 1, -1) AS n) AS times (at)
RETURNING id, finished_at AS at) INSERT INTO history
SELECT account_key(NULL), id, at, at, status
FROM added, unnest('{COMPLETED,NULL}'::text[]) AS status
"""

_SCROLL = """async (seconds) => {
    const frames = [], start = performance.now();
    const bar = document.querySelector("[role=progressbar]");
    let changes = 0;
    if (bar) new MutationObserver(() => changes++).observe(bar.firstChild, {attributes: true});
    for (let last = start; last - start < 1000 * seconds; ) {
        await new Promise(requestAnimationFrame);
        frames.push(performance.now() - last);
        last = performance.now();
        scrollTo(0, 450 + 450 * Math.sin((last - start) / 500));
    }
    return {frames, changes};
}"""


async def _report_slowly(context):
    for step in range(1000):
        context.progress(step / 1000)
        await anyio.sleep(0.2)


CREEPING = job_type("creeping", Nothing, takes_input=False)(_report_slowly)


@contextmanager
def new_service(slots):
    with tempfile.TemporaryDirectory() as temporary, redirect_stdout(StringIO()):
        plugins = register_plugins(Path(temporary, "own"), creeping="benchmarks.console:CREEPING")
        with Cluster(Path(temporary), PYTHONPATH=plugins) as cluster:
            yield cluster, cluster.serve(slots)


def fill(cluster, count):
    with ThreadPoolExecutor() as thread:  # Playwright has this thread's loop.
        for query, *arguments in ((_FILL, count), ("VACUUM ANALYZE",)):
            thread.submit(sql, cluster, query, *arguments).result()


def browse(browser, service):
    loads = []
    for _ in range(5):
        user = BrowserUser(browser, service.url, reduced_motion="no-preference")
        started = time.monotonic()
        user.open("/jobs").get_by_role("listitem").first.wait_for()
        loads.append(time.monotonic() - started)
        if len(loads) < 5:
            user.context.close()
    scrolled = user.page.evaluate(_SCROLL, SECONDS)
    script = user.page.evaluate(
        """performance.getEntriesByType("resource").filter(({name}) => name.endsWith(".js"))
            .reduce((sum, file) => sum + file.encodedBodySize, 0)"""
    )
    user.context.close()
    return {
        "Rows shown after, ms": 1000 * statistics.median(loads),
        "Frames a second while scrolling": len(scrolled["frames"]) / SECONDS,
        "99th percentile of a frame, ms": statistics.quantiles(scrolled["frames"], n=100)[-1],
        "Updates of a row a second": scrolled["changes"] / SECONDS,
        "Event streams": sum(request.url.endswith("/events") for request in user.requests),
        "Compressed script, kB": script / 1000,
    }


def measure_list():
    with new_service(RUNNING) as (cluster, service), chromium() as browser:
        fill(cluster, 25)
        calm = browse(browser, service)
        fill(cluster, STORED - 25)
        for _ in range(RUNNING):
            service.submit(jobType="creeping")
        until(lambda: service.call("GET", "/api/jobs?status=PROCESSING")["total"] == RUNNING)
        busy = browse(browser, service)
    report(("25 stored", f"{STORED:,} + {RUNNING} running"), calm, busy)


def measure_stats():
    def timed(service):
        replies = [service.http.get("/api/stats").raise_for_status() for _ in range(15)]
        seconds = statistics.median(reply.elapsed.total_seconds() for reply in replies)
        return {"GET /api/stats, ms": 1000 * seconds}

    with new_service(0) as (cluster, service):
        fill(cluster, 25_000)
        short = timed(service)
        fill(cluster, 975_000)
        long = timed(service)
    report(("25,000 stored", "1,000,000 stored"), short, long)


def report(titles, before, after):
    print(f"{'':34}{titles[0]:>16}{titles[1]:>24}{'ratio':>8}")
    for name, base in before.items():
        ratio = f"{after[name] / base:8.2f}" if base else ""
        print(f"{name:34}{base:16.1f}{after[name]:24.1f}{ratio}")


if __name__ == "__main__":
    measures = {"list": measure_list, "stats": measure_stats}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="list|stats")
    for name in parser.parse_args().names or measures:
        measures[name]()
