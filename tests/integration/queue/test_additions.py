"""Additions that finish at the same moment as one another, or as a delete."""

import asyncio
import dataclasses

import pytest

from tests.integration.queue.harness import SAVED
from tests.support.scripted import SCRIPTED
from tests.support.service import stored_keys
from transcoder.app.jobs.actions import delete_job
from transcoder.app.jobs.additions import remove_output, submit_addition
from transcoder.app.retention.sweep import sweep
from transcoder.app.tasks.finish import finish_task
from transcoder.domain.access import OPERATOR
from transcoder.domain.errors import Superseded
from transcoder.domain.submissions import Submission
from transcoder.domain.work import Output, Publication, Result, TaskOutput
from transcoder.plugin.definition import Additions

RULES = Additions(
    accept=lambda payload, parent: payload,
    needs_input=lambda payload: False,
    subtitle_tracks=lambda entries: [],
)
TYPE = dataclasses.replace(SCRIPTED, additions=RULES)
ROUNDS = 8


@pytest.fixture
async def queue(harness):
    harness.services = dataclasses.replace(harness.services, types={"scripted": TYPE})
    return harness


async def ready_to_finish(queue, job, name):
    """Claims the job's task and stores its file. Awaiting the result finishes the job."""
    claim = await queue.claim(job.id)
    file = Publication(f"{name}.txt", "text/plain", (await queue.write(claim)).content)
    result = Result(outputs=[Output(name=name, kind="text", path=file.path, bytes=16)])
    return finish_task(queue.db, TYPE, claim, TaskOutput(result, {file.path: file}), SAVED)


async def parent_and_additions(queue, *names):
    parent = await queue.submit()
    await (await ready_to_finish(queue, parent, "first"))
    finishes = []
    for name in names:
        accepted = await submit_addition(queue.services, OPERATOR, parent.id, Submission(), {})
        finishes.append(await ready_to_finish(queue, accepted.job, name))
    return parent, finishes


async def swept(queue, folder):
    await queue.sql("UPDATE attempts SET writes_until = NULL")
    for _ in range(2):  # A parent's rows go in the pass after its additions'.
        await sweep(queue.db, queue.services.storage)
    return stored_keys(folder)


async def test_no_change_of_the_outputs_is_lost_to_another(queue, tmp_path):
    for _ in range(ROUNDS):
        parent, finishes = await parent_and_additions(queue, "same", "same", "other")

        await asyncio.gather(*finishes, remove_output(queue.services, OPERATOR, parent.id, "first"))

        ((result,),) = await queue.sql("SELECT result FROM jobs WHERE id = $1", parent.id)
        assert sorted(each["name"] for each in result["outputs"]) == ["other", "same"]
    rows = await queue.sql(
        "SELECT key FROM files JOIN jobs j ON j.id = job_id AND parent_id IS NULL"
    )
    assert await swept(queue, tmp_path) == {key for (key,) in rows}
    assert len(rows) == 2 * ROUNDS


async def test_a_delete_leaves_nothing_of_additions_that_finish_beside_it(queue, tmp_path):
    for place in range(ROUNDS):
        parent, calls = await parent_and_additions(queue, "first", "second")
        calls.insert(place % 3, delete_job(queue.db, OPERATOR, parent.id))

        outcomes = await asyncio.gather(*calls, return_exceptions=True)

        assert all(each is None or isinstance(each, Superseded) for each in outcomes), outcomes
    assert await swept(queue, tmp_path) == set()
    assert await queue.sql("SELECT FROM jobs") == []


async def test_deleting_an_addition_as_it_finishes_does_not_deadlock(queue):
    for place in range(ROUNDS):
        parent, calls = await parent_and_additions(queue, "second")
        ((addition_id,),) = await queue.sql("SELECT id FROM jobs WHERE parent_id = $1", parent.id)
        calls.insert(place % 2, delete_job(queue.db, OPERATOR, addition_id))

        outcomes = await asyncio.gather(*calls, return_exceptions=True)

        assert all(each is None or isinstance(each, Superseded) for each in outcomes), outcomes
