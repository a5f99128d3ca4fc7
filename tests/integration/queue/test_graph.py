"""Steps wait for the keys that they name, start by rank, and can be added and replaced."""

import pytest

from transcoder.app.retention.sweep import sweep
from transcoder.domain.errors import AttemptFailed, Superseded
from transcoder.domain.jobs import Status
from transcoder.domain.tasks import NoClaim
from transcoder.plugin import Plan, Step


def step(key, *after, **fields):
    return Step(kind="part", key=key, params=key, after=after, **fields)


async def plan(harness, *steps):
    job = await harness.submit()
    await harness.finish(await harness.claim(job.id), value=Plan(steps))
    return job


async def claim_all(harness, job):
    claims = {}
    while (claim := await harness.claim_next()) is not NoClaim.NOTHING_READY:
        assert claim.job.id == job.id
        claims[claim.task.params.strip('"')] = claim
    return claims


async def test_a_step_waits_for_all_below_a_key_and_sees_only_their_results(harness):
    job = await plan(
        harness, step("a/1"), step("a/2"), step("ab"), step("sum", "a"), step("end", "sum", "ab")
    )
    first = await claim_all(harness, job)
    assert list(first) == ["a/1", "a/2", "ab"]
    await harness.finish(first["a/2"], value=2)
    assert not await claim_all(harness, job)
    await harness.finish(first["a/1"], value=1)
    (total,) = (await claim_all(harness, job)).values()
    assert total.results == [("part", b"1"), ("part", b"2")]
    await harness.finish(total)
    await harness.finish(first["ab"])
    await harness.finish((await claim_all(harness, job))["end"], value={"done": True})
    assert (await harness.job(job.id)).status is Status.COMPLETED


async def test_the_lowest_rank_starts_first_even_if_it_changes(harness):
    job = await plan(
        harness, step("a", rank=2), step("b", rank=1), step("c", rank=1), step("d", rank=3)
    )
    await harness.sql("UPDATE tasks SET rank = 0 WHERE key = 'd/'")
    assert list(await claim_all(harness, job)) == ["d", "b", "c", "a"]


async def test_replacing_steps_stops_them_and_removes_their_files_and_no_others(harness):
    job = await plan(
        harness, step("a/1"), step("a/2"), step("a/3"), step("b"), step("end", "a", "b")
    )
    claims = await claim_all(harness, job)
    dropped, kept = [await harness.write(claims[key]) for key in ("a/1", "b")]
    await harness.finish(claims["a/1"], [dropped])
    await harness.finish(claims["b"], [kept])
    before = (await harness.job(job.id)).progress

    await harness.finish(claims["a/2"], value=Plan([step("a/new")], replaces=("a",)))

    with pytest.raises(Superseded):
        await harness.finish(claims["a/3"])
    await sweep(harness.db, harness.services.storage)
    stored = [file.key async for file in harness.services.storage.list(f"jobs/{job.id}/")]
    assert (
        stored
        == [row["key"] for row in await harness.sql("SELECT key FROM files")]
        == [kept.content.key]
    )
    assert (await harness.job(job.id)).progress >= before
    (new,) = (await claim_all(harness, job)).values()
    await harness.finish(new, value="new")
    assert [value for _, value in (await claim_all(harness, job))["end"].results] == [
        b"3",
        b'"new"',
    ]


async def test_steps_that_wait_for_each_other_fail_the_attempt_and_leave_no_stuck_job(harness):
    with pytest.raises(AttemptFailed, match="no step that can start"):
        await plan(harness, step("a", "b"), step("b", "a"))
