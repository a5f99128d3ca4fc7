"""A whole run: scans the folder, and converts what is not done, a few files at a time."""

import math
import os
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import click
from anyio.abc import TaskGroup
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from transcoder.cli.folders.conversion import Conversion, JobDidNotComplete, Tools
from transcoder.cli.folders.limits import Limits
from transcoder.cli.folders.outages import Outages, RunStopped
from transcoder.cli.folders.placing import altered_files
from transcoder.cli.folders.plan import (
    Options,
    Plan,
    is_done,
    make_plan,
    plan_if_done,
    record_for,
    refused_subtitles,
)
from transcoder.cli.folders.report import Ending, Outcome, Report
from transcoder.cli.folders.scan import Scanner, Source
from transcoder.cli.folders.stamps import FileChanged, Stamp
from transcoder.cli.folders.state import Record, opened_state
from transcoder.cli.folders.uploads import Uploads
from transcoder.cli.folders.watching import Settling
from transcoder.cli.local_inputs import takes_subtitles
from transcoder.cli.printing import printable
from transcoder.cli.progress_bars import bars
from transcoder.cli.remote import describe_os_error, explaining_errors, service_url, warnings_of
from transcoder.client import ApiError, AsyncClient, ClientError
from transcoder.client.submitting import paths_in
from transcoder.domain.errors import first_of

_RESUME_SECONDS = 10  # A download resumes for this long. Then `Outages` takes over.
_RETRY_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class FolderCommand:
    folder: str
    out: str
    request: dict[str, Any]
    url: str | None
    with_subtitles: bool
    as_json: bool
    watch: bool
    settle_seconds: float
    outage_seconds: float


def convert_folder(command: FolderCommand) -> int:
    """Returns the exit status."""
    options = Options.of(command.request)
    with explaining_errors():
        for path in paths_in(options.payload):
            path.open("rb").close()  # Or every file would fail for it.
        client = AsyncClient(service_url(command.url), patience=_RESUME_SECONDS)
        with opened_state(Path(command.out).resolve()) as state:
            progress = bars()
            report = Report(
                progress, command.folder, as_json=command.as_json, is_watching=command.watch
            )
            tools = Tools(client, state, options, Limits(), Uploads(client, state))
            try:
                with progress:
                    stopped_by = anyio.run(_Run(command, tools, report).until_done_or_signalled)
            except ExceptionGroup as group:
                if isinstance(error := first_of(group), RunStopped):
                    raise click.ClickException(printable(str(error))) from None
                raise error from None
            finally:
                report.summarise()
    if stopped_by and not command.watch:
        return 128 + stopped_by
    return int(report.has_failures)


class _Run:
    def __init__(self, command: FolderCommand, tools: Tools, report: Report) -> None:
        self._command, self._tools, self._report = command, tools, report
        options, state = tools.options, tools.state
        pairs = command.with_subtitles and takes_subtitles(options.job_type, options.payload)
        root = Path(command.folder).resolve()
        shared = {path.resolve() for path in paths_in(options.payload)}
        self._scanner = Scanner(root, state.out, options.job_type, pairs, state.is_result, shared)
        seconds = math.inf if command.watch else command.outage_seconds
        self._outages = Outages(tools.client, seconds, report.say)
        self._settling = Settling(command.settle_seconds)

    async def until_done_or_signalled(self) -> int | None:
        stopped_by: int | None = None

        async def listen() -> None:
            nonlocal stopped_by
            stopped_by = await anext(signals)
            tasks.cancel_scope.cancel()

        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with self._tools.client, anyio.create_task_group() as tasks:
                tasks.start_soon(listen)
                async with anyio.create_task_group() as conversions:
                    await (self._watch if self._command.watch else self._once)(conversions)
                tasks.cancel_scope.cancel()
        return stopped_by

    async def _once(self, conversions: TaskGroup) -> None:
        if sources := await self._not_done(await self._scan()):
            await self._check_service()
            await self._start(sources, conversions)

    async def _watch(self, conversions: TaskGroup) -> None:
        self._report.say(f"Watching {self._command.folder}. Press Ctrl-C to stop.")
        while True:
            began = anyio.current_time()
            sources = await self._scan()
            took = anyio.current_time() - began
            ready = await run_sync(self._settling.take, sources, anyio.current_time())
            await self._start(await self._not_done(ready), conversions)
            # A large tree is walked for no more than a fifth of the time.
            await anyio.sleep(max(min(1, self._command.settle_seconds), 4 * took))

    async def _scan(self) -> list[Source]:
        tree = await run_sync(self._scanner.scan, check_cancelled)
        self._report.pass_over(tree.passed_over)
        self._report.set_failures(".", tree.unreadable)
        return tree.sources

    async def _not_done(self, sources: list[Source]) -> list[Source]:
        def look(source: Source) -> Ending | None:
            check_cancelled()
            done = plan_if_done(source, self._tools.options, self._tools.state)
            return self._unchanged(*done) if done else None

        left = []
        endings = await run_sync(lambda: [look(source) for source in sources])
        for source, ending in zip(sources, endings, strict=True):
            if ending:
                self._report.add_ending(ending)
                self._settling.release(source)
            else:
                left.append(source)
        self._report.expect(left)
        return left

    async def _check_service(self) -> None:
        """A service that was never there is a mistake in the address, and no outage."""
        try:
            await self._tools.client.caller()
        except ApiError as error:
            if error.status not in (429, 503):
                raise

    async def _start(self, sources: list[Source], conversions: TaskGroup) -> None:
        """Returns once the last of them has begun, so that a large tree makes few tasks."""
        limits = self._tools.limits

        async def convert(source: Source, place: object) -> None:
            try:
                await self._convert_and_report(source)
            finally:
                limits.files.release_on_behalf_of(place)

        for source in sources:
            await limits.refresh(self._tools.client)
            await limits.files.acquire_on_behalf_of(place := object())
            conversions.start_soon(convert, source, place)

    async def _convert_and_report(self, source: Source) -> None:
        outcome, again_at = Outcome(source.relative, "failed"), math.inf
        refused: Mapping[str, str] = {}
        try:
            outcome, refused = await self._convert(source, outcome)
        except JobDidNotComplete as error:
            outcome.error = str(error)
        except (ClientError, OSError, FileChanged) as error:
            if isinstance(error, ApiError) and error.status in (401, 403):
                raise
            outcome.error = describe_os_error(error) if isinstance(error, OSError) else str(error)
            again_at = anyio.current_time() + _RETRY_SECONDS
            if self._command.watch and isinstance(error, FileChanged | FileNotFoundError):
                outcome = Outcome(source.relative, "unfinished")  # It is still being written.
        self._report.add_ending(Ending(outcome, refused))
        self._report.end(source)
        self._settling.release(source, again_at)

    async def _convert(self, source: Source, failure: Outcome) -> Ending:
        tools, state = self._tools, self._tools.state
        settled = dict(zip(source.files, source.stamps, strict=True)) if self._command.watch else {}

        def digest(path: Path, stamp: Stamp) -> str:
            if settled.get(path, stamp) != stamp:
                raise FileChanged(path)
            return state.digest(path, stamp, check_cancelled)

        plan = await run_sync(make_plan, source, tools.options, digest, limiter=tools.limits.reads)
        record = await run_sync(record_for, plan, state)
        if await run_sync(is_done, plan, record, state):
            return await run_sync(self._unchanged, plan, record)
        conversion = Conversion(tools, plan, record, partial(self._report.advance, source))
        try:
            job = await self._outages.outlasting(conversion.run)
        finally:
            failure.job_id = record.job_id
        outcome = Outcome(
            source.relative, "converted", job.id, self._paths(record), warnings_of(job)
        )
        return Ending(outcome, refused_subtitles(plan, record))

    def _unchanged(self, plan: Plan, record: Record) -> Ending:
        warnings = [
            f"{path} is not as it was written, and is left alone. Delete it to get it again."
            for path in altered_files(record, self._tools.state)
        ]
        name, paths = plan.source.relative, self._paths(record)
        outcome = Outcome(name, "unchanged", record.job_id, paths, warnings)
        return Ending(outcome, refused_subtitles(plan, record))

    def _paths(self, record: Record) -> list[str]:
        paths = record.saved.paths if record.saved else []
        return [str(Path(self._command.out, os.fsdecode(path))) for path in paths]
