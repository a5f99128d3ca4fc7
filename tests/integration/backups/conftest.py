"""One service is backed up by every test. Each starts with no job, and restores to a new place."""

import pytest

from tests.support import internals
from tests.support.backups import Installation, empty_database
from tests.support.service import Cluster, until
from transcoder.domain.storage_keys import OWNED_PREFIXES


@pytest.fixture(scope="package")
def origin(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("origin"), template=migrated) as cluster:
        yield cluster, cluster.serve(3, api_key="the-key-of-the-backup-tests")


@pytest.fixture
def api(origin):
    cluster, api = origin
    yield api
    for job in api.call("GET", "/api/jobs")["items"]:
        api.call("DELETE", f"/api/jobs/{job['id']}")
    internals.sql(cluster, "UPDATE sources SET expires_at = now() WHERE state = 'receiving'")


@pytest.fixture
def live(origin, api):
    left = "SELECT FROM jobs UNION ALL SELECT FROM sources"
    until(lambda: not internals.sql(origin[0], left), "the jobs of the test before to go")
    return Installation(api.data.database_url, api.data.storage)


@pytest.fixture
def target(origin, tmp_path):
    (tmp_path / "store").mkdir()
    with empty_database(origin[0]) as url:
        yield Installation(url, tmp_path / "store")


@pytest.fixture
def place(tmp_path):
    return tmp_path / "the backup"


@pytest.fixture
def add_job(api, live, tmp_path):
    """Completes a job, and gives it with the keys of its result and its source."""

    def add(content=b"content"):
        before = api.stored(OWNED_PREFIXES)
        (tmp_path / "input").write_bytes(content)
        job = api.complete(api.submit(tmp_path / "input", jobType="echo"))
        result, source = sorted(api.stored(OWNED_PREFIXES) - before)
        return job, result, source

    return add
