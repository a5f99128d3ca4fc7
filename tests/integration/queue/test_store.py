"""The store's marker."""

import pytest

from tests.integration.storage.streams import chunks
from transcoder.domain.errors import StorageUnavailable
from transcoder.storage.marker import adopt_store, advance_generation, detect_restore
from transcoder.storage.verified import VerifiedStorage
from transcoder.worker.maintenance.generation import GenerationCounter

_GENERATION = "UPDATE facts SET value = (value::int - 1)::text WHERE name = 'store_generation'"


async def test_the_generation_advances_only_while_jobs_come_and_go(desk, tmp_path):
    await adopt_store(desk.db, desk.services.storage)
    counter, marker = GenerationCounter(desk.services), tmp_path / "store-id"
    idle = marker.read_text()
    for _ in range(2):
        await counter.run()
    assert marker.read_text() == idle

    await desk.submit()
    await counter.run()

    assert int(marker.read_text().split()[1]) == int(idle.split()[1]) + 1


async def test_a_database_that_falls_behind_its_store_has_stale_attempts(desk):
    await adopt_store(desk.db, desk.services.storage)
    await desk.claim((await desk.submit()).id)
    await advance_generation(desk.db, desk.services.storage)
    assert not await desk.sql("SELECT FROM attempts WHERE is_stale")

    await desk.sql(_GENERATION)
    await detect_restore(desk.db, desk.services.storage)

    assert await desk.sql("SELECT FROM attempts WHERE is_stale")


async def test_a_write_during_which_the_marker_goes_is_not_reported_as_done(desk, tmp_path):
    await adopt_store(desk.db, desk.services.storage)
    storage = VerifiedStorage(desk.services.storage, desk.db)

    async def content():
        (tmp_path / "store-id").unlink()
        yield b"x"

    with pytest.raises(StorageUnavailable):
        await storage.write("a", content())
    with pytest.raises(StorageUnavailable):
        await storage.write("b", chunks(b"x"))
    with pytest.raises(StorageUnavailable):
        await advance_generation(desk.db, desk.services.storage)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
