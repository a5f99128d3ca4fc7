"""The public JSON formats, shared by the API's replies, events, webhooks and the client."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar, cast
from uuid import UUID

import msgspec
from msgspec import Meta, Raw, Struct

from transcoder.domain.access import Key, Scope
from transcoder.domain.accounts import Account
from transcoder.domain.jobs import Job, JobContent, Priority, Status
from transcoder.domain.sources import UnusedUpload
from transcoder.domain.tasks import Attempt, AttemptOutcome
from transcoder.domain.urls import masked
from transcoder.domain.usage import Usage
from transcoder.domain.waiting import waiting_reason
from transcoder.domain.webhooks import Delivery, DeliveryAttempt, DeliveryState
from transcoder.domain.work import StoredFile

T = TypeVar("T")

_NULL = Raw(b"null")


# In the service, `payload`, `metadata` and `result` hold encoded JSON. The client gets dicts.
class JobDocument(Struct, frozen=True, kw_only=True, rename="camel"):
    id: UUID
    parent_id: Annotated[UUID | None, Meta(description="The job that this one adds to.")] = None
    job_type: str
    status: Status
    progress: Annotated[
        float, Meta(ge=0, le=100, description="Never falls while it runs; 100 once completed.")
    ]
    phase: str
    eta_seconds: float | None
    waiting_for: Annotated[
        str | None,
        Meta(
            description="`turn`, `retry`, `worker`, `capability` and those that none has, or"
            " `unknown` while Redis is down."
        ),
    ]
    waiting_reason: Annotated[str | None, Meta(description="`waitingFor` in plain words.")] = None
    playable: bool
    playback_url: Annotated[str | None, Meta(description="The path of the HLS master playlist.")]
    filename: str | None
    payload: dict[str, Any]
    priority: Priority
    account: Annotated[str | None, Meta(description="Null if no account's key sent it.")]
    external_id: str | None
    metadata: dict[str, Any] | None
    webhook_url: str | None
    ttl_seconds: int | None
    retry_count: Annotated[int, Meta(description="The most that any one task has used.")]
    max_retries: int
    next_retry_at: datetime | None
    failure_code: str | None
    failure_reason: Annotated[str | None, Meta(description="Fit to show to the uploader.")]
    counters: Annotated[dict[str, int], Meta(description="What its job type counts as it goes.")]
    current_page: int | None
    total_pages: int | None
    total_blocks: int | None
    result: Annotated[
        dict[str, Any] | None,
        Meta(description="`outputs`, each with name, kind, path, url and bytes, and its details."),
    ]
    results_removed_at: datetime | None
    source_removed: Annotated[
        bool, Meta(description="Retention has removed an input, so it cannot be run again.")
    ] = False
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    updated_at: datetime


class Page(Struct, Generic[T], frozen=True, kw_only=True, rename="camel"):
    items: list[T]
    page: int
    size: int
    total: int
    total_is_estimate: bool
    next_cursor: str | None


class TrackDocument(Struct, frozen=True, rename="camel"):
    name: str
    kind: Literal["video", "audio", "subtitles"]
    seconds: float
    encoded: list[tuple[float, float]]  # The start and the end of each part that is encoded.


class TrackList(Struct, frozen=True):
    items: list[TrackDocument]


class AttemptTask(Struct, frozen=True):
    kind: str
    stage: int
    seq: int


class AttemptDocument(Struct, frozen=True, kw_only=True, rename="camel"):
    id: UUID
    task: AttemptTask
    worker_id: str
    started_at: datetime
    finished_at: datetime | None
    outcome: Annotated[AttemptOutcome | None, Meta(description="Null while it runs.")]
    failure_code: str | None
    failure_reason: str | None
    cpu_seconds: Annotated[float, Meta(description="Of the programs that it ran, once it ends.")]
    command: Annotated[str | None, Meta(description="With `log`, for `admin` and `metrics`.")]
    log: Annotated[str | None, Meta(description="The end of the command's log.")]


class UploadUrl(Struct, frozen=True, rename="camel"):
    url: Annotated[str, Meta(description="A tus endpoint for one upload. It needs no key.")]
    upload_id: UUID
    max_bytes: int
    expires_at: datetime


class Link(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    id: UUID
    base_url: Annotated[str, Meta(description="Ends in a slash. Add a file's `path` to it.")]
    playback_url: Annotated[
        str | None, Meta(description="The HLS master playlist, if the link opens a stream.")
    ]
    embed_url: Annotated[str, Meta(description="A page with the player, to open or to frame.")]
    zip_url: Annotated[
        str | None, Meta(description="The job's `/download/zip`. A restricted link has none.")
    ] = None
    outputs: list[str] | None
    viewer: str | None
    start: float | None
    end: float | None
    max_resolution: int | None
    created_at: datetime
    expires_at: Annotated[datetime | None, Meta(description="Null if it lasts until revoked.")]
    revoked_at: datetime | None


class LinkPage(Struct, frozen=True, rename="camel"):
    items: list[Link]
    next_cursor: str | None


class WebhookEvent(Struct, frozen=True):
    type: Annotated[str, Meta(examples=["job.completed"])]
    timestamp: datetime
    data: JobDocument


class DeliveryDocument(Struct, frozen=True, kw_only=True, rename="camel"):
    id: Annotated[UUID, Meta(description="Sent as the `webhook-id` header.")]
    type: str
    url: str
    state: DeliveryState
    attempts: list[DeliveryAttempt]
    next_attempt_at: datetime | None
    created_at: datetime


class WebhookSecret(Struct, frozen=True, rename="camel"):
    secret: str
    overlap_ends_at: Annotated[
        datetime | None, Meta(description="Until then, the secret before it signs too.")
    ]


class AccountPage(Struct, frozen=True, rename="camel"):
    items: list[Account]
    next_cursor: str | None


class CreatedKey(Key, frozen=True, kw_only=True, rename="camel"):
    key: Annotated[str, Meta(description="The secret. It is shown only now.")]


class KeyList(Struct, frozen=True):
    items: list[Key]


class CallerDocument(Struct, frozen=True, rename="camel"):
    account: Annotated[Account | None, Meta(description="Null with no key, or the operator's.")]
    scopes: list[Scope]
    max_link_seconds: Annotated[int, Meta(description="The largest `ttlSeconds` of a link.")]
    allows_lasting_links: Annotated[bool, Meta(description="Whether `ttlSeconds` may be null.")]


class UsageReport(Struct, frozen=True):
    items: list[Usage]


class UploadPage(Struct, frozen=True, rename="camel"):
    items: list[UnusedUpload]
    next_cursor: str | None


_Unfinished = Annotated[
    str | None, Meta(description="Set if time ran out. Send it as `cursor` to go on.")
]


class CancelledJobs(Struct, frozen=True, rename="camel"):
    cancelled: int
    next_cursor: _Unfinished


class DeletedJobs(Struct, frozen=True, rename="camel"):
    deleted: int
    next_cursor: _Unfinished


class Retried(Struct, rename="camel", omit_defaults=True):
    """How many dead letters were queued again, and how many were left for each cause."""

    retried: int
    source_removed: int = 0
    over_limit: Annotated[int, Meta(description="Past the key's or its account's limits.")] = 0


class PlayerVideo(Struct, frozen=True, kw_only=True, rename="camel"):
    name: str
    kind: Literal["hls", "video", "audio"]
    path: str
    content_type: str
    dash_path: str | None
    width: int | None
    height: int | None


class PlayerSubtitles(Struct, frozen=True):
    path: str
    label: str
    language: str | None


class PlayerDocument(Struct, frozen=True, kw_only=True, rename="camel"):
    """Each path is relative to this document's own URL."""

    complete: bool
    start: Annotated[float, Meta(description="Where a clip begins on the job's timeline.")]
    duration_seconds: float | None
    expires_at: datetime | None
    videos: Annotated[list[PlayerVideo], Meta(description="The stream first, once it plays.")]
    poster: str | None
    storyboard: str | None
    chapters: str | None
    subtitles: Annotated[
        list[PlayerSubtitles], Meta(description="For single files. A stream lists its own.")
    ]


class JobTypeDocument(Struct, frozen=True, rename="camel"):
    name: Annotated[str, Meta(description="The `jobType` to submit.")]
    description: str
    takes_input: Annotated[bool, Meta(description="Whether a job needs a file.")]
    schema: Annotated[dict[str, Any], Meta(description="The JSON Schema of its `payload`.")]


HealthState = Literal["ok", "down"]


class Health(Struct, omit_defaults=True):
    status: Literal["ok", "degraded", "down"]
    postgres: HealthState
    redis: HealthState
    storage: HealthState
    worker: Literal["ok", "unhealthy"] | None = None


class Space(Struct, rename="camel"):
    free_bytes: int | None


class Listing(Struct):
    items: list[StoredFile]
    next: str | None


def file_url(job_id: UUID, path: str) -> str:
    return f"/api/jobs/{job_id}/files/{path}"


def job_document(
    job: Job,
    content: JobContent | None,
    *,
    progress: float = 0,
    eta_seconds: float | None = None,
    waiting_for: str | None = None,
    next_retry_at: datetime | None = None,
    source_removed: bool = False,
) -> JobDocument:
    shown = public_content(job, content) if content else JobContent(_NULL, _NULL, _NULL)
    return JobDocument(
        id=job.id,
        parent_id=job.parent_id,
        job_type=job.job_type,
        status=job.status,
        progress=round(max(job.progress, min(progress, 99)), 1),
        phase=job.phase,
        eta_seconds=eta_seconds and round(eta_seconds, 1),
        waiting_for=waiting_for,
        waiting_reason=waiting_for and waiting_reason(waiting_for),
        playable=job.playback_path is not None,
        playback_url=job.playback_path and file_url(job.id, job.playback_path),
        filename=job.filename,
        payload=cast(Any, shown.payload),
        priority=job.priority,
        account=job.account,
        external_id=job.external_id,
        metadata=cast(Any, shown.metadata),
        webhook_url=job.webhook_url and masked(job.webhook_url),
        ttl_seconds=job.ttl_seconds,
        retry_count=job.retry_count,
        max_retries=job.max_retries,
        next_retry_at=next_retry_at,
        failure_code=job.failure_code,
        failure_reason=job.failure_reason,
        counters=job.counters,
        current_page=job.counters.get("currentPage"),
        total_pages=job.counters.get("totalPages"),
        total_blocks=job.counters.get("totalBlocks"),
        result=cast(Any, shown.result),
        results_removed_at=job.results_removed_at,
        source_removed=source_removed,
        created_at=job.created_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
        updated_at=job.updated_at,
    )


def public_content(job: Job, content: JobContent) -> JobContent:
    """The content may have been read after the job, and have a result that the job had not."""
    result = _result(job, content.result) if job.status is Status.COMPLETED else _NULL
    return msgspec.structs.replace(content, result=result)


def _result(job: Job, stored: Raw) -> Raw:
    result = msgspec.json.decode(stored, type=dict[str, Raw])
    outputs = [] if job.results_removed_at else msgspec.json.decode(result["outputs"])
    located = [output | {"url": file_url(job.id, output["path"])} for output in outputs]
    return Raw(msgspec.json.encode(result | {"outputs": located}))


def attempt_document(attempt: Attempt) -> AttemptDocument:
    return AttemptDocument(
        id=attempt.id,
        task=AttemptTask(attempt.kind, attempt.stage, attempt.seq),
        worker_id=attempt.worker_id,
        started_at=attempt.started_at,
        finished_at=attempt.finished_at,
        outcome=attempt.outcome,
        failure_code=attempt.failure_code,
        failure_reason=attempt.failure_reason,
        cpu_seconds=round(attempt.cpu_seconds, 6),
        command=attempt.command,
        log=attempt.log,
    )


def delivery_document(delivery: Delivery) -> DeliveryDocument:
    return DeliveryDocument(
        id=delivery.id,
        type=delivery.event,
        url=masked(delivery.url),
        state=delivery.state,
        attempts=delivery.attempts,
        next_attempt_at=delivery.next_attempt_at,
        created_at=delivery.created_at,
    )
