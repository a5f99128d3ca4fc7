import os
from contextlib import aclosing
from uuid import uuid4

import pytest

from tests.support.s3 import s3_server
from tests.support.service import Cluster
from transcoder.domain.storage_keys import probe_prefix
from transcoder.storage.backends import open_storage


@pytest.fixture(scope="session")
def running_s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(running_s3, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in running_s3.env.items():
        monkeypatch.setenv(name, value)
    return running_s3


@pytest.fixture(scope="session")
def api(tmp_path_factory, migrated):
    with Cluster(tmp_path_factory.mktemp("api"), template=migrated) as cluster:
        yield cluster.serve(workers=0, api_key="a-key-for-the-storage-tests")


@pytest.fixture
def prefix():
    return probe_prefix(uuid4())


@pytest.fixture(params=["directory", "s3", "http"])
def settings(request, tmp_path):
    match request.param:
        case "directory":
            (tmp_path / "store").mkdir()
            return {"url": str(tmp_path / "store")}
        case "s3":
            return {"url": request.getfixturevalue("s3").url}
        case "http":
            api = request.getfixturevalue("api")
            return {"url": api.url, "api_key": api.key}


@pytest.fixture
async def storage(settings):
    async with aclosing(open_storage(**settings)) as storage:
        yield storage
