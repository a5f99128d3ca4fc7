"""Accepting a job."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from transcoder.app.accounts.limits import require_queue_capacity, require_storage
from transcoder.app.jobs.inputs import JobInputs, check_given, own_input, with_masked_urls
from transcoder.app.services import Services
from transcoder.app.uploads.receive import Upload
from transcoder.domain.access import Caller
from transcoder.domain.errors import Refused
from transcoder.domain.inputs import (
    FILE_PART,
    OWN_INPUT,
    Input,
    inputs_in,
    map_inputs,
    stored_input,
)
from transcoder.domain.jobs import Job, JobContent, NewJob
from transcoder.domain.sources import Source, SourceState
from transcoder.domain.submissions import Submission
from transcoder.domain.tasks import (
    FETCH,
    FETCH_STAGE,
    START,
    START_STAGE,
    FetchParams,
    type_capability,
)
from transcoder.domain.validation import explain
from transcoder.domain.work import Step
from transcoder.plugin import JobType
from transcoder.plugin.definition import JobTypes
from transcoder.postgres.database import UnitOfWork

Parts = Mapping[str, Upload]  # A form's files, by the names of their fields.


@dataclass(frozen=True)
class Accepted:
    job: Job
    content: JobContent | None
    is_replay: bool = False  # An earlier request with the same idempotency key made the job.


async def submit_job(
    services: Services,
    caller: Caller,
    submission: Submission,
    parts: Parts | None = None,
    idempotency_key: str | None = None,
) -> Accepted:
    job_type, parts = find_job_type(services.types, submission.job_type), parts or {}
    fields, own, places = dict(submission.payload), None, {}
    if job_type.takes_input:
        own = own_input(_convert(fields.pop("input", {}), Input, OWN_INPUT), parts)
        check_given(places := {own: OWN_INPUT})
    elif FILE_PART in parts:
        raise Refused("invalid_request", f"A job of type {job_type.name!r} takes no `file`.")
    request = job_type.accept(parse_payload(job_type, fields))
    inputs = JobInputs(services, caller, inputs_in(request) | places, parts, own)
    new = await prepare_job(job_type, submission, request, inputs, idempotency_key)
    async with services.db.unit_of_work() as work:
        return await find_replay(work, new) or await add_job(work, new, inputs)


def find_job_type(types: JobTypes, name: str) -> JobType[Any]:
    if name not in types:
        known = ", ".join(sorted(types))
        raise Refused("unknown_job_type", f"Unknown jobType {name!r}. Use one of: {known}.")
    return types[name]


def parse_payload(job_type: JobType[Any], fields: dict[str, Any]) -> Any:
    payload = _convert(fields, job_type.payload, "payload")
    check_given(inputs_in(payload))
    return payload


async def prepare_job(
    job_type: JobType[Any],
    submission: Submission,
    request: Any,
    inputs: JobInputs,
    idempotency_key: str | None,
) -> NewJob:
    """All that comes before the job's transaction."""
    inputs.check()
    if submission.webhook_url is not None:
        inputs.services.address_policy.check(submission.webhook_url, "webhookUrl")
    await inputs.store_preset_files()
    urls = inputs.urls
    return NewJob(
        job_type=job_type.name,
        payload=with_masked_urls(submission.payload, urls) if urls else submission.payload,
        request=request,
        needs=(type_capability(job_type.name), *job_type.needs(request)),
        phase=job_type.start_phase,
        priority=submission.priority,
        max_retries=submission.max_retries,
        external_id=submission.external_id,
        metadata=submission.metadata,
        webhook_url=submission.webhook_url,
        ttl_seconds=submission.ttl_seconds,
        owner_id=inputs.caller.id,
        idempotency_key=idempotency_key,
        fingerprint=idempotency_key and _fingerprint(submission, inputs.parts),
    )


async def add_job(work: UnitOfWork, new: NewJob, inputs: JobInputs) -> Accepted:
    await require_queue_capacity(work, inputs.caller)
    sources = await inputs.sources(work)
    await require_storage(work, inputs.caller.account)
    own = sources[inputs.own] if inputs.own else None
    further = {each: sources[each] for each in inputs_in(new.request) if each in sources}
    # The stored request names each input by its source, and so holds no URL's credentials.
    request = map_inputs(
        new.request, lambda each, place: stored_input(further[each].id) if each in further else each
    )
    job, content = await work.jobs.add(msgspec.structs.replace(new, request=request), own)
    await work.jobs.make_searchable(job)
    await work.sources.attach(job.id, further)
    start = Step(kind=START, stage=START_STAGE, needs=new.needs, phase=new.phase)
    pending = {
        source.id: _fetch_step(new, source, inputs.places[each])
        for each, source in sources.items()
        if source.state is not SourceState.READY
    }
    await work.steps.add(job.id, [start, *pending.values()])
    await work.steps.unblock(job.id)
    work.events.wake(job)
    return Accepted(job, content)


def _convert(value: Any, type: Any, where: str) -> Any:
    try:
        return msgspec.convert(value, type)
    except msgspec.ValidationError as error:
        raise Refused("invalid_payload", explain(str(error), value, type, where)) from None


def _fingerprint(submission: Submission, parts: Parts) -> str:
    # Without defaults, so that a field added in a later release leaves it as it was.
    given = {
        field.encode_name: value
        for field in msgspec.structs.fields(submission)
        if (value := getattr(submission, field.name)) != getattr(Submission(), field.name)
    }
    given = msgspec.json.decode(msgspec.json.encode(given))  # Encoded metadata cannot be sorted.
    hashes = {name: upload.received.sha256 for name, upload in parts.items()}
    files = [hashes.pop(FILE_PART, None), *sorted(hashes.items())]
    request = msgspec.json.encode([given, *files], order="sorted")
    return hashlib.sha256(request).hexdigest()


async def find_replay(work: UnitOfWork, new: NewJob) -> Accepted | None:
    if new.idempotency_key is None:
        return None
    await work.advisory_lock(f"idempotency {new.owner_id} {new.idempotency_key}")
    earlier = await work.jobs.by_idempotency_key(new.idempotency_key, new.owner_id)
    if earlier is None:
        return None
    if earlier.fingerprint != new.fingerprint:
        raise Refused(
            "idempotency_key_reused",
            f"This Idempotency-Key made job {earlier.id}, from another request. Use a new key.",
        )
    return Accepted(earlier, await work.jobs.content(earlier.id), is_replay=True)


def _fetch_step(new: NewJob, source: Source, place: str) -> Step:
    return Step(
        kind=FETCH,
        stage=FETCH_STAGE,
        params=None if place == OWN_INPUT else FetchParams(source.id, place),
        needs=(type_capability(new.job_type),),
        weight=0,
        phase="downloading" if source.url else "joining",
    )
