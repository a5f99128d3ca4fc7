from tests.faults.pool import submit_script
from tests.support import internals
from tests.support.service import ROOT, free_port, until

_WAITING = "SELECT FROM pg_stat_activity WHERE datname = 'twins' AND wait_event_type = 'Lock'"


def test_two_serves_that_start_at_once_migrate_once(pool, cluster, tmp_path):
    internals.sql(pool, "CREATE DATABASE twins")
    url = pool.data.database_url.replace("/postgres?", "/twins?")
    cluster.settings |= {
        "database_url": url,
        "redis_url": f"{pool.data.redis_url}?db=1",
        "storage_url": tmp_path / "store",
    }

    # A table of the same name, never committed, holds the first up until the second has come.
    with internals.holding(url, "CREATE TABLE jobs ()"):
        twins = [cluster.serve(1, port=free_port(), wait=False) for _ in range(2)]
        until(lambda: len(internals.sql(pool, _WAITING)) == 2, "both to reach the migration")

    for twin in twins:
        twin.wait_for_log("Ready for work")
    (migrated,) = [twin.log for twin in twins if "Migrated the database" in twin.log]
    assert all(path.stem[1:] in migrated for path in (ROOT / "migrations").glob("m*.py"))
    twins[1].complete(submit_script(twins[0], parts=4))
