"""The `Client` class."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote
from uuid import UUID

import httpx
import msgspec

from transcoder.client.accounts import AccountCalls, Moment
from transcoder.client.bulk import BulkCalls
from transcoder.client.downloads import save_archive, save_file
from transcoder.client.submitting import JobRequest
from transcoder.client.transport import (
    ApiError,
    ClientError,
    Retrier,
    Transport,
    Unreachable,
    given_fields,
)
from transcoder.client.uploads import CountedFile, OnBytes, upload_resumably
from transcoder.documents import (
    AttemptDocument,
    JobDocument,
    Link,
    LinkPage,
    Page,
    TrackDocument,
    TrackList,
    UploadUrl,
)
from transcoder.domain.workers import Worker

JobRef = JobDocument | UUID | str
StrPath = str | os.PathLike[str]

_SILENCE_SECONDS = 45  # The service pings a quiet stream every 15.


def _ignore(*values: object) -> None:
    pass


class Client(AccountCalls, BulkCalls):
    """`url` and `api_key` default to TRANSCODER_URL and TRANSCODER_API_KEY.

    Waits, downloads and resumable uploads that have begun retry for `patience` seconds of outage.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, patience: float = 120
    ) -> None:
        url = url or os.environ.get("TRANSCODER_URL") or "http://127.0.0.1:8000"
        self._transport = Transport(url, api_key or os.environ.get("TRANSCODER_API_KEY"))
        self._retry_seconds = patience

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def submit(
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
        on_upload: OnBytes = _ignore,
    ) -> JobDocument:
        """`source` is a file, a URL, or None if the payload names the input or there is none.
        A `Path` in the payload, in the place of an `input`, is uploaded too.

        A file of 100 MB or more is `resumable` unless it comes with an idempotency key, since a
        second upload of it would count as another request.
        """
        fields = _given(
            payload={**(payload or {}), **_given(preset=preset)},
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
        request = self._job_request(idempotency_key, resumable, on_upload)
        return request.send("/api/jobs", fields, None if source is None else Path(source))

    def add_outputs(
        self,
        job: JobRef,
        outputs: Sequence[Mapping[str, Any]] | None = None,
        *,
        preset: str | None = None,
        payload: Mapping[str, Any] | None = None,
        priority: str | None = None,
        idempotency_key: str | None = None,
        on_upload: OnBytes = _ignore,
    ) -> JobDocument:
        """Returns a new job. When that completes, its outputs are those of `job` too."""
        payload = {**(payload or {}), **_given(preset=preset, outputs=outputs)}
        request = self._job_request(idempotency_key, None, on_upload)
        return request.send(f"{_path(job)}/outputs", _given(payload=payload, priority=priority))

    def remove_output(self, job: JobRef, name: str) -> JobDocument:
        # Dots too, or a name such as `..` would lead to the job itself.
        url = f"{_path(job)}/outputs/{quote(name, safe='').replace('.', '%2E')}"
        return self._transport.call(JobDocument, "DELETE", url)

    def upload(self, file: StrPath, *, on_upload: OnBytes = _ignore) -> str:
        """Send a file by tus, resuming if the connection breaks, and return its `uploadId`."""
        with CountedFile(Path(file), on_upload) as content:
            return upload_resumably(self._transport, Retrier(self._retry_seconds), content)

    def upload_url(
        self, *, ttl_seconds: int | None = None, max_bytes: int | None = None
    ) -> UploadUrl:
        """A tus endpoint to which a browser with no key can send one file."""
        body = _given(ttlSeconds=ttl_seconds, maxBytes=max_bytes)
        return self._transport.call(UploadUrl, "POST", "/api/upload-urls", json=body)

    def link(
        self,
        job: JobRef,
        *,
        ttl_seconds: int | None = None,
        lasting: bool = False,
        outputs: list[str] | None = None,
        viewer: str | None = None,
        start: float | None = None,
        end: float | None = None,
        max_resolution: int | None = None,
    ) -> Link:
        """URLs that need no key. A `lasting` link works until it is revoked."""
        if lasting and ttl_seconds is not None:
            raise ClientError("A link is either lasting or has a time to live: give only one.")
        body = _given(
            ttlSeconds=ttl_seconds, outputs=outputs, viewer=viewer,
            start=start, end=end, maxResolution=max_resolution,
        )  # fmt: skip
        body |= {"ttlSeconds": None} if lasting else {}
        return self._transport.call(Link, "POST", f"{_path(job)}/links", json=body)

    def links(self, job: JobRef, *, viewer: str | None = None) -> Iterator[Link]:
        """The job's links that still work, newest first."""
        cursor = None
        while True:
            params = _given(viewer=viewer, cursor=cursor)
            page = self._transport.call(LinkPage, "GET", f"{_path(job)}/links", params=params)
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return

    def revoke_link(self, job: JobRef, link: Link | UUID | str) -> Link:
        link_id = link.id if isinstance(link, Link) else UUID(str(link))
        return self._transport.call(Link, "DELETE", f"{_path(job)}/links/{link_id}")

    def revoke_viewer(self, viewer: str) -> int:
        """Revoke every link that this account made for a viewer, and return their number."""
        params = {"viewer": viewer}
        return self._transport.call(dict[str, int], "DELETE", "/api/links", params=params)[
            "revoked"
        ]

    def job(self, job: JobRef) -> JobDocument:
        return self._transport.call(JobDocument, "GET", _path(job))

    def jobs(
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
        """`start` and `end` are the API's `from` and `to`."""
        filters = given_fields(
            status=status, job_type=job_type, external_id=external_id, failure_code=failure_code,
            parent_id=parent_id, account=account, search=search, start=start, end=end,
        )  # fmt: skip
        params = filters | _given(page=page, size=size, cursor=cursor)
        return self._transport.call(Page[JobDocument], "GET", "/api/jobs", params=params)

    def watch(self, job: JobRef, *, timeout: float | None = None) -> Iterator[JobDocument]:
        """The job now and after each change, up to its final state. Raises `TimeoutError`."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        retrier = Retrier(self._retry_seconds)
        while True:
            with retrier.attempt():
                for state in self._events(job, deadline):
                    retrier.reset()
                    yield state
                    if state.status.is_final:
                        return
                raise Unreachable("The service closed the job's event stream.")

    def wait(
        self,
        job: JobRef,
        *,
        on_change: Callable[[JobDocument], object] = _ignore,
        timeout: float | None = None,
    ) -> JobDocument:
        """The job in its final state, which need not be `COMPLETED`."""
        for state in self.watch(job, timeout=timeout):
            on_change(state)
        return state

    def download(
        self, job: JobRef, to: StrPath, *, file: str | None = None, on_bytes: OnBytes = _ignore
    ) -> Path:
        """Save the first output, or the published file at the path `file`."""
        url = f"{_path(job)}/files/{file}" if file else f"{_path(job)}/download"
        save_file(self._transport, Retrier(self._retry_seconds), url, Path(to), on_bytes)
        return Path(to)

    def download_zip(self, job: JobRef, to: StrPath, *, on_bytes: OnBytes = _ignore) -> Path:
        """Save every published file, and `metadata.json`, as one ZIP."""
        url = f"{_path(job)}/download/zip"
        save_file(self._transport, Retrier(self._retry_seconds), url, Path(to), on_bytes)
        return Path(to)

    def download_all(self, job: JobRef, to: StrPath, *, on_bytes: OnBytes = _ignore) -> list[Path]:
        """Save every published file, and `metadata.json`, in a directory."""
        url = f"{_path(job)}/download/zip"
        return save_archive(self._transport, Retrier(self._retry_seconds), url, Path(to), on_bytes)

    def cancel(self, job: JobRef) -> JobDocument:
        return self._transport.call(JobDocument, "POST", f"{_path(job)}/cancel")

    def retry(self, job: JobRef) -> JobDocument:
        return self._transport.call(JobDocument, "POST", f"{_path(job)}/retry")

    def retry_dead_letters(self, failure_code: str | None = None) -> int:
        body = _given(failureCode=failure_code)
        reply = self._transport.call(dict[str, int], "POST", "/api/jobs/dlq/retry", json=body)
        return reply["retried"]

    def delete(self, job: JobRef) -> None:
        self._transport.call(object, "DELETE", _path(job))

    def attempts(
        self, job: JobRef, *, limit: int | None = None, after: UUID | str | None = None
    ) -> list[AttemptDocument]:
        """Oldest first. For the next page, pass the last one's id as `after`."""
        url, params = f"{_path(job)}/attempts", _given(limit=limit, after=after)
        return self._transport.call(list[AttemptDocument], "GET", url, params=params)

    def tracks(self, job: JobRef) -> list[TrackDocument]:
        """The stream's tracks, each with the parts that are encoded so far."""
        return self._transport.call(TrackList, "GET", f"{_path(job)}/tracks").items

    def workers(self) -> list[Worker]:
        return self._transport.call(list[Worker], "GET", "/api/jobs/workers")

    def presets(self) -> list[dict[str, Any]]:
        return self._transport.call(list[dict[str, Any]], "GET", "/api/presets")

    def _job_request(
        self, key: str | None, resumable: bool | None, on_upload: OnBytes
    ) -> JobRequest:
        return JobRequest(
            transport=self._transport,
            retry_seconds=self._retry_seconds,
            idempotency_key=key,
            resumable=resumable,
            on_upload=on_upload,
        )

    def _events(self, job: JobRef, deadline: float) -> Iterator[JobDocument]:
        timeout = httpx.Timeout(min(_SILENCE_SECONDS, _time_left(deadline)))
        with self._transport.stream("GET", f"{_path(job)}/events", timeout=timeout) as response:
            pending = b""
            # Not iter_lines(): that also breaks at the Unicode separators that metadata may hold.
            for chunk in response.iter_bytes():
                *frames, pending = (pending + chunk).split(b"\n\n")
                for frame in frames:
                    if frame.startswith(b"event: deleted"):
                        raise ApiError(404, "job_not_found", "The job was deleted.")
                    if frame.startswith(b"data: "):
                        yield msgspec.json.decode(frame[6:], type=JobDocument)
                _time_left(deadline)


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError("The job did not end in time.")
    return left


def _path(job: JobRef) -> str:
    return f"/api/jobs/{job.id if isinstance(job, JobDocument) else UUID(str(job))}"


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
