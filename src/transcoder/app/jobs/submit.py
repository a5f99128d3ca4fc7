"""Accepting a job."""

import hashlib
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import msgspec

from transcoder.app.jobs.actions import find_job, require_queue_capacity
from transcoder.app.services import Services
from transcoder.app.uploads.disk_space import require_disk_space
from transcoder.app.uploads.receive import Upload
from transcoder.app.uploads.resumable import find_upload
from transcoder.domain.access import Caller
from transcoder.domain.addresses import name_in
from transcoder.domain.errors import FileMissing, Refused
from transcoder.domain.events import QueuePosition
from transcoder.domain.filenames import display_name
from transcoder.domain.inputs import Input
from transcoder.domain.jobs import Job, JobContent, NewJob
from transcoder.domain.sources import Source, SourceState
from transcoder.domain.storage_keys import owner_of
from transcoder.domain.submissions import Submission
from transcoder.domain.tasks import FETCH, FETCH_STAGE, START, START_STAGE, type_capability
from transcoder.domain.urls import masked
from transcoder.domain.work import Step
from transcoder.plugin import JobType
from transcoder.plugin.definition import JobTypes
from transcoder.postgres.database import UnitOfWork
from transcoder.storage.base import Storage


@dataclass(frozen=True)
class Accepted:
    job: Job
    content: JobContent | None
    is_replay: bool = False  # An earlier request with the same idempotency key made the job.


async def submit_job(
    services: Services,
    caller: Caller,
    submission: Submission,
    upload: Upload | None = None,
    idempotency_key: str | None = None,
) -> Accepted:
    job_type = _job_type(services.types, submission.job_type)
    job_input = _parse_input(job_type, submission.payload, has_file=upload is not None)
    if job_input.url is not None:
        services.address_policy.check(job_input.url, "payload.input.url", ("http", "https", "s3"))
        _refuse_own_file(services.bucket_folder, job_input.url)
    if submission.webhook_url is not None:
        services.address_policy.check(submission.webhook_url, "webhookUrl")
    new = _new_job(job_type, caller, submission, job_input)
    if idempotency_key is not None:
        fingerprint = _fingerprint(submission, upload)
        new = msgspec.structs.replace(new, idempotency_key=idempotency_key, fingerprint=fingerprint)

    async with services.db.unit_of_work() as work:
        if earlier := await _find_replay(work, new):
            return Accepted(earlier, await work.jobs.content(earlier.id), is_replay=True)
        if job_input.url is not None:
            await require_disk_space(services, 0)
        await require_queue_capacity(work, caller)
        source = await _source(work, caller, job_input, upload)
        if source is not None and upload is None:
            await _require_stored(work, services.storage, source)
        job, content = await work.jobs.add(new, source)
        await work.steps.add(job.id, _first_steps(new, source))
        await work.steps.unblock(job.id)
        work.events.enqueue(job, QueuePosition.BACK)
        return Accepted(job, content)


def _job_type(types: JobTypes, name: str) -> JobType[Any]:
    if name not in types:
        known = ", ".join(sorted(types))
        raise Refused("unknown_job_type", f"Unknown jobType {name!r}. Use one of: {known}.")
    return types[name]


def _parse_input(job_type: JobType[Any], payload: dict[str, Any], *, has_file: bool) -> Input:
    if not job_type.takes_input:
        if has_file:
            raise Refused("invalid_request", f"A job of type {job_type.name!r} takes no `file`.")
        return Input()
    job_input: Input = _convert(payload.get("input", {}), Input, "payload.input")
    if job_input.part is not None or job_input.path is not None:
        raise Refused("invalid_payload", "`payload.input` takes `uploadId`, `url` or `jobId`.")
    given = has_file + sum(value is not None for value in msgspec.structs.astuple(job_input))
    choices = "a multipart `file`, or `uploadId`, `url` or `jobId` in `payload.input`"
    if given == 0:
        raise Refused("missing_input", f"The job has no input. Give {choices}.")
    if given > 1:
        raise Refused("invalid_payload", f"The job has several inputs. Give one: {choices}.")
    return job_input


def _refuse_own_file(bucket_folder: str | None, url: str) -> None:
    """An allowed prefix may contain the service's storage, which holds every caller's files."""
    url = url[:2].lower() + url[2:]
    if bucket_folder and url.startswith(bucket_folder) and owner_of(url[len(bucket_folder) :]):
        raise Refused(
            "url_not_allowed",
            "`payload.input.url` is in the service's own storage. Use `input.jobId`.",
        )


def _new_job(
    job_type: JobType[Any], caller: Caller, submission: Submission, job_input: Input
) -> NewJob:
    shown, type_fields = dict(submission.payload), dict(submission.payload)
    if job_type.takes_input:
        type_fields.pop("input", None)
    if job_input.url is not None:
        shown["input"] = {"url": masked(job_input.url)}
    request = job_type.accept(_convert(type_fields, job_type.payload, "payload"))
    return NewJob(
        job_type=job_type.name,
        payload=shown,
        request=request,
        needs=(type_capability(job_type.name), *job_type.needs(request)),
        phase=job_type.start_phase,
        priority=submission.priority,
        max_retries=submission.max_retries,
        external_id=submission.external_id,
        metadata=submission.metadata,
        webhook_url=submission.webhook_url,
        ttl_seconds=submission.ttl_seconds,
        owner_id=caller.id,
    )


def _convert(value: Any, type: Any, where: str) -> Any:
    try:
        return msgspec.convert(value, type)
    except msgspec.ValidationError as error:
        cause, found, path = str(error).partition(" - at `$")
        raise Refused("invalid_payload", f"{cause} - at `{where}{path if found else '`'}") from None


def _fingerprint(submission: Submission, upload: Upload | None) -> str:
    # Without defaults, so that a field added in a later release leaves it as it was.
    given = {
        field.encode_name: value
        for field in msgspec.structs.fields(submission)
        if (value := getattr(submission, field.name)) != getattr(Submission(), field.name)
    }
    given = msgspec.json.decode(msgspec.json.encode(given))  # Encoded metadata cannot be sorted.
    request = msgspec.json.encode([given, upload and upload.received.sha256], order="sorted")
    return hashlib.sha256(request).hexdigest()


async def _find_replay(work: UnitOfWork, new: NewJob) -> Job | None:
    if new.idempotency_key is None:
        return None
    await work.advisory_lock(f"idempotency {new.owner_id} {new.idempotency_key}")
    earlier = await work.jobs.by_idempotency_key(new.idempotency_key, new.owner_id)
    if earlier is not None and earlier.fingerprint != new.fingerprint:
        raise Refused(
            "idempotency_key_reused",
            f"This Idempotency-Key made job {earlier.id}, from another request. Use a new key.",
        )
    return earlier


async def _source(
    work: UnitOfWork, caller: Caller, job_input: Input, upload: Upload | None
) -> Source | None:
    if upload is not None:
        await _lock(work, upload.source_id)
        return await work.sources.make_ready(upload.source_id, upload.received)
    if job_input.url is not None:
        filename = display_name(name_in(job_input.url))
        return await work.sources.add(
            SourceState.PENDING, owner_id=caller.id, filename=filename, url=job_input.url
        )
    if job_input.upload_id is not None:
        return await _finished_upload(work, caller, job_input.upload_id)
    if job_input.job_id is not None:
        other = await find_job(work, caller, job_input.job_id)
        if other.source_id is None:
            raise Refused("invalid_payload", f"Job {other.id} has no input to use.")
        return await _lock(work, other.source_id)
    return None


async def _finished_upload(work: UnitOfWork, caller: Caller, upload_id: UUID) -> Source:
    upload = await find_upload(work, caller, upload_id)
    if not upload.is_complete:
        raise Refused(
            "upload_incomplete",
            f"The upload has {upload.received:,} of its {upload.length:,} bytes.",
        )
    source = await _lock(work, upload_id)
    await work.sources.expire_in(upload_id, None)
    return source


async def _lock(work: UnitOfWork, source_id: UUID) -> Source:
    source = await work.sources.lock(source_id)
    if source is None or source.is_gone:
        raise _source_removed()
    return source


async def _require_stored(work: UnitOfWork, storage: Storage, source: Source) -> None:
    """A 201 promises that the source is in the store. Of an upload, one piece is checked."""
    for file in [source.file] if source.file else (await work.uploads.pieces(source.id))[:1]:
        try:
            await storage.size(file.key)
        except FileMissing:
            raise _source_removed() from None


def _source_removed() -> Refused:
    return Refused("source_removed", "That input has been removed. Upload it again.")


def _first_steps(new: NewJob, source: Source | None) -> list[Step]:
    start = Step(kind=START, stage=START_STAGE, needs=new.needs, phase=new.phase)
    if source is None or source.state is SourceState.READY:
        return [start]
    phase = "downloading" if source.url else "joining"
    needs = (type_capability(new.job_type),)
    return [start, Step(kind=FETCH, stage=FETCH_STAGE, needs=needs, weight=0, phase=phase)]
