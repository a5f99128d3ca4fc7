"""The store's marker."""

import pytest

from tests.integration.storage.streams import chunks
from transcoder.domain.errors import StorageUnavailable
from transcoder.storage.marker import adopt_store, advance_generation, detect_restore
from transcoder.storage.verified import VerifiedStorage
from transcoder.worker.maintenance.generation import GenerationCounter

_GENERATION = "UPDATE metadata SET value = (value::int - 1)::text WHERE name = 'store_generation'"


async def test_the_generation_advances_only_while_jobs_come_and_go(harness, tmp_path):
    await adopt_store(harness.db, harness.services.storage)
    counter, marker = GenerationCounter(harness.services), tmp_path / "store-id"
    idle = marker.read_text()
    for _ in range(2):
        await counter.run()
    assert marker.read_text() == idle

    await harness.submit()
    await counter.run()

    assert int(marker.read_text().split()[1]) == int(idle.split()[1]) + 1


async def test_a_database_that_falls_behind_its_store_has_stale_attempts(harness):
    await adopt_store(harness.db, harness.services.storage)
    await harness.claim((await harness.submit()).id)
    await advance_generation(harness.db, harness.services.storage)
    assert not await harness.sql("SELECT FROM attempts WHERE predates_restore")

    await harness.sql(_GENERATION)
    await detect_restore(harness.db, harness.services.storage)

    assert await harness.sql("SELECT FROM attempts WHERE predates_restore")


async def test_a_write_during_which_the_marker_goes_is_not_reported_as_done(harness, tmp_path):
    await adopt_store(harness.db, harness.services.storage)
    storage = VerifiedStorage(harness.services.storage, harness.db)

    async def content():
        (tmp_path / "store-id").unlink()
        yield b"x"

    with pytest.raises(StorageUnavailable):
        await storage.write("a", content())
    with pytest.raises(StorageUnavailable):
        await storage.write("b", chunks(b"x"))
    with pytest.raises(StorageUnavailable):
        await advance_generation(harness.db, harness.services.storage)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
