from transcoder.domain.sources import SourceState
from transcoder.postgres.engine import fetch_column


async def test_a_renewal_keeps_an_upload_and_leaves_later_commits_durable(harness):
    async with harness.db.autocommit() as work:
        renewed, lapsed = [
            await work.sources.add(SourceState.RECEIVING, owner_id=None, filename="a", expires_in=0)
            for _ in range(2)
        ]

        await work.sources.renew(renewed.id, 60)

        assert await fetch_column("SHOW synchronous_commit") == ["on"]
        assert await work.sources.take_expired(10) == [lapsed.id]


async def test_a_renewal_does_not_wait_for_the_disk(harness):
    async with harness.db.unit_of_work() as work:
        source = await work.sources.add(
            SourceState.RECEIVING, owner_id=None, filename="a", expires_in=0
        )

        await work.sources.renew(source.id, 60)

        assert await fetch_column("SHOW synchronous_commit") == ["off"]
