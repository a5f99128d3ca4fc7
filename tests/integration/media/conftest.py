import pytest

from tests.support.driver import Driver


@pytest.fixture(scope="session")
def ffmpeg_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("ffmpeg-cache")


@pytest.fixture
def driver(tmp_path, ffmpeg_cache):
    """Makes a driver with the given settings."""
    return lambda **settings: Driver(tmp_path, ffmpeg_cache, **settings)


@pytest.fixture(params=[0, 1], ids=["whole", "in chunks"])
def whole_or_cut(driver, request):
    return driver(chunk_seconds=request.param).run


@pytest.fixture
def transcode(driver):
    return driver().run
