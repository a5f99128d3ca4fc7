import asyncio
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.clips import make_clip
from tests.support.programs import cached_programs
from tests.support.service import Cluster
from transcoder.concurrency.sandbox import policy

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# These choose programs. Any other setting of the developer's would change what is tested.
_NOT_DELETED = ("FFMPEG", "FFPROBE", "TESSERACT", "CACHE_DIR", "CONDA_CHANNEL")


def pytest_configure():
    for name in list(os.environ):
        if name.startswith("TRANSCODER_") and name.removeprefix("TRANSCODER_") not in _NOT_DELETED:
            del os.environ[name]
    asyncio.run(_install_programs())


async def _install_programs():
    named = {name: os.environ.get(f"TRANSCODER_{name.upper()}") for name in ("ffmpeg", "ffprobe")}
    programs = cached_programs(overrides={name: Path(path) for name, path in named.items() if path})
    await programs.ensure("postgres", "redis-server")
    for name in named:
        os.environ[f"TRANSCODER_{name.upper()}"] = str(await programs.get(name))


def pytest_sessionfinish(session):
    """CI has everything installed, so a test that is skipped there is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which CI does not allow.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _default_sandbox():
    """What one test adds to this process's sandbox is not granted in the next."""
    yield
    policy.configure(policy.Sandbox())


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """A data directory to copy, which is quicker than making one for each test."""
    with Cluster(tmp_path_factory.mktemp("migrated")) as cluster:
        assert cluster.run("migrate").returncode == 0
    return cluster.data.path


@pytest.fixture
def cluster(tmp_path, migrated):
    """Starts real `transcoder` processes on a new data directory, and ends them."""
    with Cluster(tmp_path, template=migrated) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One `serve` for the tests that change nothing. It starts as a newcomer's does: empty."""
    with Cluster(tmp_path_factory.mktemp("service")) as cluster:
        yield cluster.serve(retry_delay=0.1, allow_private_urls=True)


@pytest.fixture(scope="session")
def small_clip(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clips") / "small clip.mp4", seconds=1, size="160x90")
