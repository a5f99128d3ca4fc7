"""Submitting, reading and changing jobs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack
from uuid import UUID

from transcoder.client.arguments import (
    JobRef,
    Moment,
    OnBytes,
    StrPath,
    given,
    given_fields,
    ignore,
    job_path,
    path_segment,
)
from transcoder.client.blocking import call
from transcoder.client.submitting import JobRequest
from transcoder.client.transport import Calls
from transcoder.documents import (
    AttemptDocument,
    DeliveryDocument,
    JobDocument,
    Page,
    Retried,
    TrackDocument,
    TrackList,
)


class Selection(TypedDict, total=False):
    """The filters of `jobs`. With none of them, `all` must be true."""

    status: str | None
    job_type: str | None
    external_id: str | None
    failure_code: str | None
    account: str | None
    search: str | None
    start: Moment | None
    end: Moment | None
    all: bool


class JobCalls(Calls):
    @call
    async def submit(
        self,
        source: StrPath | None = None,
        *,
        preset: str | None = None,
        payload: Mapping[str, Any] | None = None,
        job_type: str | None = None,
        priority: str | None = None,
        max_retries: int | None = None,
        external_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        webhook_url: str | None = None,
        ttl_seconds: int | None = None,
        idempotency_key: str | None = None,
        resumable: bool | None = None,
        on_upload: OnBytes = ignore,
    ) -> JobDocument:
        """`source` is a file, a URL, or None if the payload names the input or there is none.
        A `Path` in the payload, in the place of an `input`, is uploaded too.

        A file of 100 MB or more is `resumable` unless it comes with an idempotency key, since a
        second upload of it would count as another request.
        """
        fields = given(
            payload={**(payload or {}), **given(preset=preset)},
            jobType=job_type,
            priority=priority,
            maxRetries=max_retries,
            externalId=external_id,
            metadata=metadata,
            webhookUrl=webhook_url,
            ttlSeconds=ttl_seconds,
        )
        if isinstance(source, str) and "://" in source:
            fields["payload"]["input"], source = {"url": source}, None
        request = JobRequest(self._transport, idempotency_key, resumable, on_upload)
        return await request.send("/api/jobs", fields, None if source is None else Path(source))

    @call
    async def add_outputs(
        self,
        job: JobRef,
        outputs: Sequence[Mapping[str, Any]] | None = None,
        *,
        preset: str | None = None,
        payload: Mapping[str, Any] | None = None,
        priority: str | None = None,
        idempotency_key: str | None = None,
        on_upload: OnBytes = ignore,
    ) -> JobDocument:
        """Returns a new job. When that completes, its outputs are those of `job` too."""
        payload = {**(payload or {}), **given(preset=preset, outputs=outputs)}
        request = JobRequest(self._transport, idempotency_key, None, on_upload)
        fields = given(payload=payload, priority=priority)
        return await request.send(f"{job_path(job)}/outputs", fields)

    @call
    async def remove_output(self, job: JobRef, name: str) -> JobDocument:
        """Remove one output of a completed job, with its files."""
        path = f"{job_path(job)}/outputs/{path_segment(name)}"
        return await self._transport.call(JobDocument, "DELETE", path)

    @call
    async def job(self, job: JobRef) -> JobDocument:
        """The job as it is now."""
        return await self._transport.call(JobDocument, "GET", job_path(job))

    @call
    async def jobs(
        self,
        *,
        status: str | None = None,
        job_type: str | None = None,
        external_id: str | None = None,
        failure_code: str | None = None,
        parent_id: UUID | str | None = None,
        account: str | None = None,
        search: str | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        page: int | None = None,
        size: int | None = None,
        cursor: str | None = None,
    ) -> Page[JobDocument]:
        """One page, newest first. `start` and `end` are the API's `from` and `to`."""
        params = given_fields(
            status=status, job_type=job_type, external_id=external_id, failure_code=failure_code,
            parent_id=parent_id, account=account, search=search, start=start, end=end,
            page=page, size=size, cursor=cursor,
        )  # fmt: skip
        return await self._transport.call(Page[JobDocument], "GET", "/api/jobs", params=params)

    @call
    async def dead_letters(
        self,
        *,
        job_type: str | None = None,
        external_id: str | None = None,
        failure_code: str | None = None,
        page: int | None = None,
        size: int | None = None,
        cursor: str | None = None,
    ) -> Page[JobDocument]:
        """One page of the jobs that have used up their retries."""
        params = given_fields(
            job_type=job_type, external_id=external_id, failure_code=failure_code,
            page=page, size=size, cursor=cursor,
        )  # fmt: skip
        return await self._transport.call(Page[JobDocument], "GET", "/api/jobs/dlq", params=params)

    @call
    async def attempts(
        self, job: JobRef, *, limit: int | None = None, after: UUID | str | None = None
    ) -> list[AttemptDocument]:
        """Oldest first. For the next page, pass the last one's id as `after`."""
        path, params = f"{job_path(job)}/attempts", given(limit=limit, after=after)
        return await self._transport.call(list[AttemptDocument], "GET", path, params=params)

    @call
    async def tracks(self, job: JobRef) -> list[TrackDocument]:
        """The stream's tracks, each with the parts that are encoded so far."""
        return (await self._transport.call(TrackList, "GET", f"{job_path(job)}/tracks")).items

    @call
    async def webhooks(self, job: JobRef) -> list[DeliveryDocument]:
        """The job's webhook events, each with its tries."""
        path = f"{job_path(job)}/webhooks"
        return await self._transport.call(list[DeliveryDocument], "GET", path)

    @call
    async def resend_webhook(
        self, job: JobRef, webhook: DeliveryDocument | UUID | str
    ) -> DeliveryDocument:
        """Send an event again now, under the same `webhook-id`."""
        which = webhook.id if isinstance(webhook, DeliveryDocument) else UUID(str(webhook))
        path = f"{job_path(job)}/webhooks/{which}/resend"
        return await self._transport.call(DeliveryDocument, "POST", path)

    @call
    async def cancel(self, job: JobRef) -> JobDocument:
        """Stop a job and remove its partial outputs. Its source stays."""
        return await self._transport.call(JobDocument, "POST", f"{job_path(job)}/cancel")

    @call
    async def retry(self, job: JobRef) -> JobDocument:
        """Queue a dead-lettered, failed or cancelled job again."""
        return await self._transport.call(JobDocument, "POST", f"{job_path(job)}/retry")

    @call
    async def retry_dead_letters(self, failure_code: str | None = None) -> int:
        """Retry them all, or those with one code, and return their number."""
        return (await self._retry_dead_letters(failure_code)).retried

    @call
    async def retry_dead_letters_report(self, failure_code: str | None = None) -> Retried:
        """`retry_dead_letters`, which also says how many were left, and why."""
        return await self._retry_dead_letters(failure_code)

    async def _retry_dead_letters(self, failure_code: str | None) -> Retried:
        return await self._transport.call(
            Retried, "POST", "/api/jobs/dlq/retry",
            json=given(failureCode=failure_code), timeout=self._transport.long_timeout,
        )  # fmt: skip

    @call
    async def delete(self, job: JobRef) -> None:
        """Stop a job, and remove it with its files and its additions."""
        await self._transport.call(object, "DELETE", job_path(job))

    @call
    async def cancel_jobs(self, **filters: Unpack[Selection]) -> int:
        """Cancel every unfinished job that the filters match, and return their number."""
        return await self._change_all("/api/jobs/cancel", "cancelled", filters)

    @call
    async def delete_jobs(self, **filters: Unpack[Selection]) -> int:
        """Delete every job that the filters match, and return their number."""
        return await self._change_all("/api/jobs/delete", "deleted", filters)

    async def _change_all(self, path: str, counted: str, filters: Selection) -> int:
        count, cursor = 0, None
        while True:
            reply = await self._transport.call(
                dict[str, Any], "POST", path,
                json=given_fields(cursor=cursor, **filters), timeout=self._transport.long_timeout,
            )  # fmt: skip
            count += int(reply[counted])
            if (cursor := reply["nextCursor"]) is None:
                return count
