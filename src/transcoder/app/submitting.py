"""Accepting a job."""

from typing import Any
from uuid import UUID

import msgspec

from transcoder.app.jobs import find_job
from transcoder.app.jobtype import JobType, JobTypes
from transcoder.app.ports import Database, Work
from transcoder.app.receiving import Upload
from transcoder.domain.access import Caller
from transcoder.domain.errors import Refused
from transcoder.domain.inputs import Input
from transcoder.domain.jobs import Job, NewJob
from transcoder.domain.news import Place
from transcoder.domain.sources import Source
from transcoder.domain.submissions import Submission
from transcoder.domain.tasks import START, START_STAGE, type_capability
from transcoder.domain.work import Step


async def submit_job(
    db: Database,
    types: JobTypes,
    caller: Caller,
    submission: Submission,
    upload: Upload | None = None,
) -> Job:
    job_type = _job_type(types, submission.job_type)
    named = _named_input(job_type, submission.payload, has_file=upload is not None)
    new = _new_job(job_type, caller, submission)
    async with db.unit_of_work() as work:
        source = await _source(work, caller, named, upload)
        job = await work.jobs.add(new, source)
        start = Step(kind=START, stage=START_STAGE, needs=new.needs, phase=new.phase)
        await work.tasks.add(job.id, [start])
        await work.tasks.release_stage(job.id)
        work.news.enqueue(job, Place.BACK)
    return job


def _job_type(types: JobTypes, name: str) -> JobType[Any]:
    if name not in types:
        known = ", ".join(sorted(types))
        raise Refused("unknown_job_type", f"Unknown jobType {name!r}. Use one of: {known}.")
    return types[name]


def _new_job(job_type: JobType[Any], caller: Caller, submission: Submission) -> NewJob:
    payload = dict(submission.payload)
    if job_type.takes_input:
        payload.pop("input", None)
    request = job_type.accept(_convert(payload, job_type.payload, "payload"))
    return NewJob(
        job_type=job_type.name,
        payload=submission.payload,
        request=request,
        needs=(type_capability(job_type.name), *job_type.needs(request)),
        phase=job_type.start_phase,
        priority=submission.priority,
        max_retries=submission.max_retries,
        external_id=submission.external_id,
        metadata=submission.metadata,
        owner_id=caller.id,
    )


def _named_input(job_type: JobType[Any], payload: dict[str, Any], *, has_file: bool) -> Input:
    if not job_type.takes_input:
        if has_file:
            raise Refused("invalid_request", f"A job of type {job_type.name!r} takes no `file`.")
        return Input()
    named: Input = _convert(payload.get("input", {}), Input, "payload.input")
    given = has_file + sum(value is not None for value in msgspec.structs.astuple(named))
    choices = "a multipart `file`, or `jobId` in `payload.input`"
    if given == 0:
        raise Refused("missing_input", f"The job has no input. Give {choices}.")
    if given > 1:
        raise Refused("invalid_payload", f"The job has several inputs. Give one: {choices}.")
    return named


def _convert(value: Any, type: Any, where: str) -> Any:
    try:
        return msgspec.convert(value, type)
    except msgspec.ValidationError as error:
        cause, found, path = str(error).partition(" - at `$")
        raise Refused("invalid_payload", f"{cause} - at `{where}{path if found else '`'}") from None


async def _source(work: Work, caller: Caller, named: Input, upload: Upload | None) -> Source | None:
    if upload is not None:
        source = await _lock(work, upload.source_id)
        await work.sources.make_ready(source.id, upload.received)
        return source
    if named.job_id is not None:
        other = await find_job(work, caller, named.job_id)
        if other.source_id is None:
            raise Refused("invalid_payload", f"Job {other.id} has no input to use.")
        return await _lock(work, other.source_id)
    return None


async def _lock(work: Work, source_id: UUID) -> Source:
    source = await work.sources.lock(source_id)
    if source is None or source.is_gone:
        raise Refused("source_removed", "That input has been removed. Upload it again.")
    return source
