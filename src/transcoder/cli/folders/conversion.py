"""Takes one file from wherever it stopped to a result in DIR.

    upload -> record the request -> submit -> record the job -> wait -> download -> place

A request is recorded with its idempotency key before it is sent, so sending it again gives the
same job. A job whose subtitle files have changed gets an addition, which encodes nothing. A job
that fails for a subtitle file is made again with none, and gets them by additions, one at a time.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from transcoder.cli.folders.limits import Limits
from transcoder.cli.folders.outages import RunStopped
from transcoder.cli.folders.placing import place
from transcoder.cli.folders.plan import Options, Plan, usable_subtitles
from transcoder.cli.folders.results import download
from transcoder.cli.folders.stamps import FileChanged
from transcoder.cli.folders.state import Record, Request, State, Subtitles
from transcoder.cli.folders.uploads import Uploads
from transcoder.cli.remote import describe_failure
from transcoder.client import ApiError, AsyncClient, Job, Status
from transcoder.client.arguments import ignore
from transcoder.client.errors import is_temporary
from transcoder.client.submitting import paths_in, with_inputs

_GONE = ("job_not_found", "upload_not_found", "source_removed", "results_removed")
_NOT_THE_FILES_FAULT = ("storage_limit", "input_unreachable")
_BAD_OPTIONS = (
    "unknown_preset",
    "unknown_job_type",
    "invalid_request",
    "invalid_url",
    "url_not_allowed",
)
_MAX_RESTARTS = 3
_UPLOADED, _ENCODED = 0.15, 0.95  # Shares of a file's part of the bar.


class JobDidNotComplete(Exception):
    pass


@dataclass(frozen=True)
class Tools:
    client: AsyncClient
    state: State
    options: Options
    limits: Limits
    uploads: Uploads


class Conversion:
    def __init__(
        self, tools: Tools, plan: Plan, record: Record, on_progress: Callable[[float], None]
    ) -> None:
        self._tools, self._client = tools, tools.client
        self._plan, self._record, self._on_progress = plan, record, on_progress
        self._burns = bool(tools.options.burnt_subtitles)
        self._may_retry = True  # Only a job that had ended before this run came to it.
        self._restarts = 0
        self._first_subtitles = usable_subtitles(plan, record)  # Those that a new job is given.

    async def run(self) -> Job:
        """After an error it can be called again."""
        while True:
            try:
                job = await self._with_subtitles(await self._completed_job())
                await self._save_result(job)
                return job
            except ApiError as error:
                if error.code not in _GONE or self._restarts == _MAX_RESTARTS:
                    raise
                self._restarts += 1
                await self._forget_what_is_gone(error)

    async def _completed_job(self) -> Job:
        record = self._record
        job = await self._client.job(record.job_id) if record.job_id else await self._submit()
        if self._may_retry and job.status.is_final and job.status is not Status.COMPLETED:
            if record.subtitles not in ({}, self._first_subtitles):  # They may have been the cause.
                record.job_id = None
                job = await self._submit()
            elif job.status is not Status.FAILED or job.failure_code in _NOT_THE_FILES_FAULT:
                job = await self._client.retry(job)
        self._may_retry = False
        job = await self._wait(job, self._show_job)
        if job.failure_code == "invalid_subtitles" and record.subtitles and not self._burns:
            record.job_id, self._first_subtitles = None, {}
            job = await self._wait(await self._submit(), self._show_job)
        if _completed(job).results_removed_at:
            raise ApiError(410, "results_removed", "The job's results have been removed.")
        return job

    async def _submit(self) -> Job:
        record, options = self._record, self._tools.options
        if record.request is None:
            await self._cancel_superseded()
            payload = options.payload | {"input": self._plan.source.path}
            if subtitles := self._first_subtitles:
                payload["extraOutputs"] = [self._plan.subtitle_outputs[name] for name in subtitles]
            await self._prepare(payload, subtitles, job_type=options.job_type, **options.labels)
        job = await self._send(self._client.submit)
        await self._accept_request(job)
        return job

    async def _with_subtitles(self, job: Job) -> Job:
        plan, record = self._plan, self._record
        if record.subtitles == usable_subtitles(plan, record) and record.request is None:
            return job
        if record.request:
            await self._add(job)
        for name, digest in usable_subtitles(plan, record).items():
            if record.subtitles.get(name) != digest:
                await self._prepare(
                    {"outputs": [plan.subtitle_outputs[name]]},
                    record.subtitles | {name: digest},
                    priority=self._tools.options.labels["priority"],
                )
                await self._add(job)
        for name in record.subtitles.keys() - usable_subtitles(plan, record).keys():
            try:
                await self._client.remove_output(job, name)
            except ApiError as error:
                if error.code != "output_not_found":
                    raise
            record.subtitles = {each: v for each, v in record.subtitles.items() if each != name}
            await self._save_record()
        return await self._client.job(job)

    async def _add(self, job: Job) -> None:
        record = self._record
        addition = await self._wait(
            await self._send(partial(self._client.add_outputs, job)), ignore
        )
        if addition.status is Status.COMPLETED:
            await self._accept_request(job)
        elif addition.failure_code == "invalid_subtitles":
            assert record.request is not None
            for _, digest in record.request.subtitles.items() - record.subtitles.items():
                record.refused[digest] = addition.failure_reason or ""
            await self._drop_request()
        else:
            await self._drop_request()
            raise JobDidNotComplete(describe_failure(addition))

    async def _prepare(self, payload: dict[str, Any], subtitles: Subtitles, **fields: Any) -> None:
        """Uploads the payload's files, and records the request with the `subtitles` that the job
        will then have."""
        inputs = {}
        async with self._tools.limits.uploads:
            for path in paths_in(payload):
                show = self._show_upload if path == self._plan.source.path else ignore
                upload_id = await self._tools.uploads.send(path, self._plan.contents[path], show)
                inputs[path] = {"uploadId": upload_id}
        arguments = fields | {"payload": with_inputs(payload, inputs)}
        self._record.request = Request(str(uuid4()), arguments, subtitles)
        await self._save_record()

    async def _send(self, call: Callable[..., Any]) -> Job:
        request = self._record.request
        assert request is not None
        try:
            job: Job = await call(idempotency_key=request.idempotency_key, **request.arguments)
        except ApiError as error:
            # After these, an earlier sending of it may yet have made a job.
            if is_temporary(error) or error.status in (401, 403, 500) or error.code in _GONE:
                raise
            await self._drop_request()
            # Subtitles are all that a payload has of this file's own. One to burn may be missing.
            if error.code in _BAD_OPTIONS or (
                error.code == "invalid_payload" and not (request.subtitles or self._burns)
            ):
                raise RunStopped(str(error)) from error
            raise
        return job

    async def _accept_request(self, job: Job) -> None:
        record = self._record
        assert record.request is not None
        record.job_id, record.subtitles = job.id, record.request.subtitles
        await self._drop_request()

    async def _drop_request(self) -> None:
        self._record.request = None
        await self._save_record()

    async def _forget_what_is_gone(self, error: ApiError) -> None:
        if error.code == "source_removed":
            for path in self._plan.contents:
                await run_sync(self._tools.state.forget_upload, path)
        if self._record.request is None:  # Else only an addition may be gone, and not its parent.
            self._record.job_id = None
        await self._drop_request()

    async def _cancel_superseded(self) -> None:
        """Stops the jobs that an interrupted run began for other options or an older file."""
        for other in await run_sync(self._tools.state.records_of, self._record.source):
            if other.key != self._record.key and other.job_id and other.saved is None:
                with suppress(ApiError):
                    await self._client.cancel(other.job_id)

    async def _wait(self, job: Job, on_change: Callable[[Job], None]) -> Job:
        if job.status.is_final:
            return job
        async with self._tools.limits.event_streams:
            return await self._client.wait(job, on_change=on_change)

    async def _save_result(self, job: Job) -> None:
        state, path = self._tools.state, self._plan.source.path
        with suppress(FileNotFoundError):
            if (await run_sync(path.stat)).st_size != self._plan.contents[path].stamp.size:
                raise FileChanged(path)  # The job had only the first part of it.
        staging = state.staging / uuid4().hex
        try:
            async with self._tools.limits.downloads:
                staged = await download(self._client, job, self._plan, staging, self._show_download)
            await run_sync(place, self._plan, self._record, staged, state, check_cancelled)
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(partial(shutil.rmtree, staging, ignore_errors=True))

    async def _save_record(self) -> None:
        await run_sync(self._tools.state.save, self._record)

    def _show_upload(self, done: int, total: int) -> None:
        self._on_progress(_UPLOADED * done / total)

    def _show_job(self, job: Job) -> None:
        self._on_progress(_UPLOADED + (_ENCODED - _UPLOADED) * job.progress / 100)

    def _show_download(self, done: int, total: int) -> None:
        self._on_progress(_ENCODED + (1 - _ENCODED) * done / max(total, done, 1))


def _completed(job: Job) -> Job:
    if job.status is not Status.COMPLETED:
        raise JobDidNotComplete(describe_failure(job))
    return job
