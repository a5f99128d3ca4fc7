import io
import zipfile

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


def test_results_stored_without_total_bytes_gain_them(cluster, small_clip):
    service = cluster.serve()
    job = service.complete(service.submit(small_clip, preset="stream"))
    with zipfile.ZipFile(
        io.BytesIO(service.http.get(f"/api/jobs/{job['id']}/download/zip").content)
    ) as archive:
        sizes = {file.filename: file.file_size for file in archive.infolist()}
    for output in job["result"]["outputs"]:
        assert output["totalBytes"] == sum(
            size for name, size in sizes.items() if name.startswith(output["name"])
        )

    stripped = """regexp_replace(result::text, '"totalBytes":[0-9]+,', '', 'g')"""
    internals.sql(service, f"UPDATE jobs SET result = {stripped}::json")
    assert "totalBytes" not in str(service.job(job))
    internals.sql(service, "DELETE FROM migration WHERE name = '0003_total_bytes'")
    service.stop()
    assert cluster.serve().job(job)["result"] == job["result"]
