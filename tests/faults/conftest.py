"""One `serve` without slots is shared. Each test brings its own workers, and leaves no job."""

import pytest

from tests.faults.pool import KEY, SHORT_LEASE, WorkerPool
from tests.support import namespaces
from tests.support.clips import make_clip
from tests.support.service import Cluster
from tests.support.throttle import Throttle


@pytest.fixture(scope="session")
def shared_api(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("hub"), template=migrated) as cluster:
        yield cluster, cluster.serve(0, api_key=KEY, lease_seconds=SHORT_LEASE)


@pytest.fixture
def pool(shared_api, tmp_path):
    pool = WorkerPool(tmp_path, *shared_api)
    with pool:
        yield pool
    pool.clear()


@pytest.fixture
def api(pool):
    return pool.api


@pytest.fixture
def gate(tmp_path):
    """A scripted job with this as its `wait_for` runs until the test makes the file."""
    return tmp_path / "gate"


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", seconds=4, size="96x54")


@pytest.fixture(scope="session")
def shared_throttle(tmp_path_factory):
    return Throttle(tmp_path_factory.mktemp("throttle"))


@pytest.fixture
def throttle(shared_throttle):
    shared_throttle.release()
    return shared_throttle


@pytest.fixture
def needs_namespaces():
    if not namespaces.are_available():
        pytest.skip("Mount and network namespaces need Linux and root.")
