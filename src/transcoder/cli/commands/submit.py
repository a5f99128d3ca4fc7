"""`submit`."""

import json
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from transcoder.cli import flags
from transcoder.cli.edit_flags import Edits, edit_flags
from transcoder.cli.flags import flag
from transcoder.cli.local_inputs import subtitle_outputs, subtitles_beside, with_local_paths
from transcoder.cli.printing import print_json, printable
from transcoder.cli.remote import (
    catching_item_errors,
    connected,
    default_target,
    is_directory_path,
    save,
)
from transcoder.domain.urls import masked_in

if TYPE_CHECKING:
    from transcoder.cli.progress_bars import Bar
    from transcoder.client import Client, Job


def _json_object(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        value = json.loads(Path(text[1:]).read_bytes() if text.startswith("@") else text)
        json.dumps(value, allow_nan=False)  # Python reads NaN, which JSON lacks.
    except (OSError, ValueError) as error:
        raise click.BadParameter(str(error)) from None
    if not isinstance(value, dict):
        raise click.BadParameter("It must be a JSON object.")
    return value


def json_payload(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return with_local_paths(_json_object(context, option, text))


@click.command()
@click.argument("sources", metavar="FILE_OR_URL...", nargs=-1)
@flag("--preset", metavar="NAME", help="360p to 2160p, audio or stream.  [default: 720p]")
@flag("--out", metavar="PATH", help="A file for the first output, or a directory for all.")
@flag("--no-wait", is_flag=True, help="Print each job's id, and leave.")
@flag("--type", "job_type", metavar="NAME", help="The job type.  [default: transcode]")
@flag("--payload", metavar="JSON", callback=json_payload, help="The payload, or @FILE with it.")
@flag("--no-subtitles", is_flag=True, help="Ignore subtitle files beside the input.")
@flag("--priority", type=click.Choice(["high", "normal", "low"]), help="[default: normal]")
@flag("--max-retries", type=click.IntRange(0), help="[default: 3]")
@flag("--external-id", help="Your own id for the job.")
@flag("--metadata", metavar="JSON", callback=_json_object, help="Kept with the job.")
@flag("--webhook-url", metavar="URL", help="Where to send the job's events.")
@flag("--ttl-seconds", type=click.IntRange(1), help="Delete the job this long after it ends.")
@edit_flags
@flags.as_json
@flags.url
def submit(
    sources: tuple[str, ...],
    out: str | None,
    no_wait: bool,
    no_subtitles: bool,
    as_json: bool,
    url: str | None,
    **request: Any,
) -> None:
    """Send videos to a running service, follow them, and save the results.

    \b
      transcoder submit talk.mov --out talk.mp4
      transcoder submit talk.mov --preset stream --out talk/
      transcoder submit talk.mov --cut 0:10-1:02.5 --watermark logo.png
      transcoder submit *.mov --no-wait

    Subtitle files beside a video, such as talk.fr.srt, are sent with it.
    The exit status is 1 if a job does not complete.
    """
    from transcoder.cli.progress_bars import Bar, bars

    _check(sources, out, no_wait, has_payload=request["payload"] is not None)
    request["payload"] = Edits.take_from(request).applied(request["payload"])
    submissions: list[_Submission] = []
    try:
        with connected(url) as client, bars() as progress:
            for source in sources or [""]:
                bar = Bar(progress, Path(masked_in(source)).name)
                submissions.append(
                    _Submission(client, bar, source, is_one_of_many=len(sources) > 1)
                )
            for submission in submissions:
                submission.send(request, with_subtitles=not no_subtitles)
            for submission in () if no_wait else submissions:
                submission.collect(out)
    finally:  # Whatever stopped us, the jobs that were queued run on, and their ids are needed.
        jobs = [submission.job for submission in submissions if submission.job]
        if as_json and (jobs or any(submission.problem for submission in submissions)):
            print_json(jobs)
        for submission in submissions:
            submission.report(quietly=as_json)
    if any(submission.problem for submission in submissions):
        raise click.exceptions.Exit(1)


def _check(sources: tuple[str, ...], out: str | None, no_wait: bool, *, has_payload: bool) -> None:
    if not sources and not has_payload:
        raise click.UsageError("Give a file or a URL.")
    if out and no_wait:
        raise click.UsageError("--no-wait saves nothing, so it cannot go with --out.")
    if out and len(sources) > 1 and not is_directory_path(out):
        raise click.UsageError("With several inputs, --out must be a directory.")
    for source in sources:
        if "://" in source:
            continue
        if not Path(source).is_file():
            raise click.UsageError(f"{printable(source)} is not a file.")
        if out and Path(out).exists() and Path(out).samefile(source):
            raise click.UsageError("--out would overwrite the input.")


class _Submission:
    """Submits one input, waits for its job and saves the result."""

    def __init__(self, client: "Client", bar: "Bar", source: str, *, is_one_of_many: bool) -> None:
        self._client = client
        self._bar = bar
        self._source = source
        self._is_one_of_many = is_one_of_many
        self._saved: str | None = None
        self._subtitles: list[Path] = []
        self.job: Job | None = None
        self.problem: str | None = None

    def send(self, request: dict[str, Any], *, with_subtitles: bool) -> None:
        with self._isolating_errors():
            if with_subtitles:
                request = self._with_subtitles(request)
            self.job = self._client.submit(
                self._source or None, on_upload=self._bar.transfer("uploading"), **request
            )
            self._bar.job(self.job)

    def collect(self, out: str | None) -> None:
        with self._isolating_errors():
            if self.job is not None:
                self.job = self._client.wait(self.job, on_change=self._bar.job)
                self._save(self.job, out)

    def _with_subtitles(self, request: dict[str, Any]) -> dict[str, Any]:
        """Adds the files beside the input, unless the payload names subtitle files itself."""
        payload, is_local = request["payload"] or {}, self._source and "://" not in self._source
        match payload.get("outputs", []), payload.get("extraOutputs"):
            case [*outputs], None if is_local and request["job_type"] in (None, "transcode"):
                if not any(isinstance(each, dict) and each.get("input") for each in outputs):
                    self._subtitles = subtitles_beside(Path(self._source))
        if not self._subtitles:
            return request
        extra = subtitle_outputs(self._subtitles, video=Path(self._source))
        return request | {"payload": payload | {"extraOutputs": extra}}

    def _isolating_errors(self) -> AbstractContextManager[None]:
        return catching_item_errors(self._note) if self._is_one_of_many else nullcontext()

    def _note(self, problem: str) -> None:
        self.problem = problem

    def _save(self, job: "Job", out: str | None) -> None:
        if job.result is None:
            code = f" ({job.failure_code})" if job.failure_code else ""
            self.problem = f"Job {job.id} is {job.status}{code}. {job.failure_reason or ''}".strip()
        elif job.result["outputs"]:
            target = default_target(job)
            if out:
                target = os.path.join(out, target) if self._is_one_of_many else out  # noqa: PTH118
            save(self._client, job, target, self._bar.transfer("downloading"))
            self._bar.job(job)
            self._saved = target

    def report(self, *, quietly: bool) -> None:
        name = masked_in(self._source) or "job"
        for path in self._subtitles:
            click.echo(printable(f"Subtitles: {path}"), err=True)
        warnings = ((self.job.result if self.job else None) or {}).get("warnings")
        for warning in (
            warnings if isinstance(warnings, list) else ()
        ):  # A plug-in may use any type.
            click.echo(printable(f"Warning: {name}: {warning}"), err=True)
        if self.problem:
            click.echo(printable(f"Error: {name}: {self.problem}"), err=True)
        elif self.job and not quietly:
            click.echo(printable(self._saved or str(self.job.id)))
