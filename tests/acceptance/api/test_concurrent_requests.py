"""Many requests at once."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tests.support import internals
from tests.support.service import until

CONNECTIONS = "SELECT wait_event_type FROM pg_stat_activity WHERE application_name = 'transcoder'"


def test_keys_statuses_and_streams_are_read_while_writes_use_up_the_connections(cluster):
    service = cluster.serve(0, api_key="operator", database_connections=8)
    key = json.loads(cluster.run("keys", "create", "--json").stdout)["key"]
    headers = {"Authorization": f"Bearer {key}"}
    path = f"/api/jobs/{service.submit(jobType='scripted', headers=headers)['id']}"

    def waits():
        return [row[0] for row in internals.sql(cluster, CONNECTIONS)]

    with (
        ThreadPoolExecutor(12) as threads,
        internals.holding(cluster.data.database_url, "SELECT FROM jobs FOR UPDATE"),
    ):
        cancels = [threads.submit(service.http.post, f"{path}/cancel") for _ in range(12)]
        until(lambda: waits().count("Lock") >= 5, "the writes to wait")

        assert service.call("GET", path, headers=headers)["status"] == "QUEUED"
        with service.http.stream("GET", f"{path}/events", headers=headers) as stream:
            assert '"QUEUED"' in next(stream.iter_lines())
        assert waits().count("Lock") == 5
        assert len(waits()) <= 7  # The eighth is for a worker's leases.

    assert sorted(cancel.result().status_code for cancel in cancels) == [200] + [409] * 11


@pytest.mark.parametrize("connections", [2, 4])
def test_the_fewest_connections_still_serve_concurrent_requests(cluster, connections):
    service = cluster.serve(database_connections=connections)

    with ThreadPoolExecutor(12) as threads:
        jobs = threads.map(
            lambda _: service.complete(service.submit(jobType="scripted")), range(12)
        )

        assert len({job["id"] for job in jobs}) == 12
    assert len(internals.sql(cluster, CONNECTIONS)) <= connections


def test_health_is_down_when_postgres_refuses_the_connections_that_read_keys(cluster):
    service = cluster.serve(0)
    service.call("GET", "/api/presets")
    ((name,),) = internals.sql(cluster, "SELECT current_database()")
    elsewhere = urlsplit(cluster.data.database_url)._replace(path="/template1").geturl()
    refuse = f"""ALTER DATABASE {name} ALLOW_CONNECTIONS false; COMMIT;
        SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
        WHERE application_name = 'transcoder' AND query LIKE '%api_keys%'"""

    with internals.holding(elsewhere, refuse):
        assert service.http.get("/api/presets").status_code == 503
        assert internals.health(service.port)["postgres"] == "down"
