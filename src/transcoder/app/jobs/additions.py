"""Adding outputs to a completed job, and removing them."""

from typing import Any
from uuid import UUID

import msgspec

from transcoder.app.jobs.actions import find_job, lock_job
from transcoder.app.jobs.files import require_results
from transcoder.app.jobs.inputs import JobInputs
from transcoder.app.jobs.outputs import read_result, remove_entries
from transcoder.app.jobs.submit import (
    Accepted,
    Parts,
    add_job,
    find_job_type,
    find_replay,
    parse_payload,
    prepare_job,
)
from transcoder.app.services import Services
from transcoder.domain.access import Caller
from transcoder.domain.additions import output_name
from transcoder.domain.errors import Refused
from transcoder.domain.inputs import OWN_INPUT, inputs_in, stored_input
from transcoder.domain.jobs import Job, JobContent, NewJob
from transcoder.domain.submissions import Submission
from transcoder.plugin.definition import Additions
from transcoder.postgres.database import UnitOfWork


async def find_parent(services: Services, work: UnitOfWork, caller: Caller, job_id: UUID) -> Job:
    parent = await find_job(work, caller, job_id)
    _rules(services, parent)
    return parent


async def submit_addition(
    services: Services,
    caller: Caller,
    parent_id: UUID,
    submission: Submission,
    parts: Parts,
    idempotency_key: str | None = None,
) -> Accepted:
    async with services.db.autocommit() as work:
        parent = await find_job(work, caller, parent_id)
        rules = _rules(services, parent)
        stored, attached = (
            await work.jobs.as_parent(parent_id),
            await work.sources.attached(parent_id),
        )
    if submission.job_type not in (parent.job_type, Submission().job_type):
        raise Refused("invalid_request", f"`jobType` must be the job's own, {parent.job_type!r}.")
    if "input" in submission.payload:
        raise Refused("invalid_payload", "An addition uses its parent's input. Leave out `input`.")
    job_type = services.types[parent.job_type]
    request = rules.accept(parse_payload(job_type, submission.payload), stored)

    known = {stored_input(source.id): source.id for source in attached}
    own, places = None, inputs_in(request)
    if parent.source_id and rules.needs_input(request):
        own = stored_input(parent.source_id)
        known[own], places[own] = parent.source_id, OWN_INPUT
    inputs = JobInputs(services, caller, places, parts, own, known)
    new = await prepare_job(job_type, submission, request, inputs, idempotency_key)

    async with services.db.unit_of_work() as work:
        require_results(parent := await lock_job(work, caller, parent_id))
        new = _inherit(new, parent, await work.jobs.content(parent_id))
        if replay := await find_replay(work, new):
            return replay
        source = await work.sources.get(known[own]) if own else None
        if source and source.is_gone:
            raise Refused(
                "source_removed",
                "The job's source has been removed, so only outputs that need none can be added.",
            )
        return await add_job(work, new, inputs)


async def remove_output(
    services: Services, caller: Caller, job_id: UUID, name: str
) -> tuple[Job, JobContent | None]:
    """`name` is an entry's, or an output's for all of its entries."""
    async with services.db.unit_of_work() as work:
        _rules(services, await lock_job(work, caller, job_id))
        entries = (await read_result(work, job_id))["outputs"]
        if not (names := {e["name"] for e in entries if name in (e["name"], output_name(e))}):
            known = ", ".join(each["name"] for each in entries) or "none"
            raise Refused("output_not_found", f"The job has no output {name!r}. It has: {known}.")
        return await remove_entries(work, job_id, names), await work.jobs.content(job_id)


def _rules(services: Services, job: Job) -> Additions[Any]:
    """Refuses a job whose outputs cannot be changed."""
    if (rules := find_job_type(services.types, job.job_type).additions) is None:
        raise Refused("invalid_request", f"The outputs of a {job.job_type!r} job cannot change.")
    if job.parent_id is not None:
        raise Refused("invalid_request", f"This job is an addition. Use job {job.parent_id}.")
    require_results(job)
    return rules


def _inherit(new: NewJob, parent: Job, content: JobContent | None) -> NewJob:
    metadata = content.metadata if content and bytes(content.metadata) != b"null" else None
    return msgspec.structs.replace(
        new,
        parent_id=parent.id,
        owner_id=parent.owner_id,  # Also when an admin adds to it.
        filename=parent.filename,
        external_id=new.external_id or parent.external_id,
        metadata=metadata if new.metadata is None else new.metadata,
        webhook_url=new.webhook_url or parent.webhook_url,
        fingerprint=new.fingerprint and f"{parent.id} {new.fingerprint}",
    )
