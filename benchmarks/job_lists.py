"""What a filtered list costs with a million jobs: `python -m benchmarks.job_lists`.

Two services take turns at each request, so that both meet the same load on the machine.
"""

import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from hashlib import md5
from pathlib import Path

from tests.support.internals import sql
from tests.support.service import Cluster

SIZES = (10_000, 1_000_000)
ROUNDS = 15
START = datetime(2020, 1, 1, tzinfo=UTC)

# A job a minute. The oldest hundred are one account's, and the rest have no account.
_FILL = """
DO $$ BEGIN
    SET LOCAL session_replication_role = replica;
    SET LOCAL maintenance_work_mem = '256MB';
    INSERT INTO jobs (id, job_type, payload, request, priority, max_retries, status, filename,
        owner_id, created_at, finished_at)
    SELECT lpad(to_hex(n), 32, '0')::uuid, 'past', '{{}}', '{{}}', 'normal', 3, 'CANCELLED',
        'talk ' || left(md5(n::text), 10) || '.mov',
        CASE WHEN n <= 100 THEN (SELECT id FROM accounts) END, at, at
    FROM generate_series(1, {count}) AS n,
        LATERAL (SELECT '{start}'::timestamptz + n * interval '1 minute') AS times (at);
    DROP INDEX job_names_by_trigram;
    INSERT INTO job_names SELECT id, filename FROM jobs;
    CREATE INDEX job_names_by_trigram ON job_names USING gin (folded gin_trgm_ops);
END $$
"""
_DAY = f"{START + timedelta(2):%Y-%m-%d}"
QUERIES = {
    "An old account": {"account": "old"},
    "An old account and a status": {"account": "old", "status": "CANCELLED"},
    "One old day": {"from": _DAY, "to": _DAY},
    "Part of one old name": {"search": md5(b"77").hexdigest()[1:9]},
    "Part of every name": {"search": "talk"},
    "Part of no name": {"search": "holiday"},
}


def filled(cluster, count):
    service = cluster.serve(0)
    service.call("POST", "/api/accounts", 201, json={"name": "old"})
    sql(cluster, _FILL.format(count=count, start=START))
    sql(cluster, "VACUUM ANALYZE")
    return service


def milliseconds(service, query):
    started = time.perf_counter()
    service.call("GET", "/api/jobs", params=query)
    return 1000 * (time.perf_counter() - started)


def main():
    with (
        tempfile.TemporaryDirectory() as first,
        tempfile.TemporaryDirectory() as second,
        Cluster(Path(first), quiet=True) as small,
        Cluster(Path(second), quiet=True) as large,
    ):
        services = [filled(*pair) for pair in zip((small, large), SIZES, strict=True)]
        print(f"| List | {SIZES[0]:,} jobs | {SIZES[1]:,} jobs | Ratio |\n|---|---|---|---|")
        for name, query in QUERIES.items():
            rounds = [[milliseconds(each, query) for each in services] for _ in range(ROUNDS)]
            few, many = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {name} | {few:.1f} ms | {many:.1f} ms | {many / few:.2f} |", flush=True)


if __name__ == "__main__":
    main()
