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
from transcoder.cli.local_inputs import (
    subtitle_outputs,
    subtitles_beside,
    takes_subtitles,
    with_local_paths,
)
from transcoder.cli.printing import print_json, printable
from transcoder.cli.remote import (
    catching_item_errors,
    connected,
    default_target,
    describe_failure,
    is_directory_path,
    save,
    warnings_of,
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
@click.argument("sources", metavar="FILE_OR_URL... | FOLDER", nargs=-1)
@flag("--preset", metavar="NAME", help="360p to 2160p, audio or stream.  [default: 720p]")
@flag("--out", metavar="PATH", help="A file for the first output, or a directory for all.")
@flag("--no-wait", is_flag=True, help="Print each job's id, and leave.")
@flag("--watch", is_flag=True, help="With a folder: go on, and take each new file.")
@flag(
    "--settle-seconds",
    type=click.FloatRange(0.1),
    default=5,
    show_default=True,
    help="With --watch: how long a file must stay the same.",
)
@flag(
    "--outage-seconds",
    type=click.FloatRange(0),
    default=120,
    show_default=True,
    help="With a folder: how long to wait for a service that has gone. --watch never gives up.",
)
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
    watch: bool,
    settle_seconds: float,
    outage_seconds: float,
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
      transcoder submit course/ --out converted/

    Subtitle files beside a video, such as talk.fr.srt, are sent with it.
    A folder becomes the same tree under --out. Run again, it goes on where it stopped.
    The exit status is 1 if a job does not complete.
    """
    if not sources and request["payload"] is None:
        raise click.UsageError("Give a file, a URL or a folder.")
    if out and no_wait:
        raise click.UsageError("--no-wait saves nothing, so it cannot go with --out.")
    request["payload"] = Edits.take_from(request).applied(request["payload"])
    if any(os.path.isdir(source) for source in sources):  # noqa: PTH112
        from transcoder.cli.folders.run import FolderCommand, convert_folder

        command = FolderCommand(
            folder=sources[0], out=_checked_folder_out(sources, out, request["payload"]),
            request=request, url=url, with_subtitles=not no_subtitles, as_json=as_json,
            watch=watch, settle_seconds=settle_seconds, outage_seconds=outage_seconds,
        )  # fmt: skip
        raise click.exceptions.Exit(convert_folder(command))

    from transcoder.cli.progress_bars import Bar, bars

    _check_files(sources, out, watch)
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


def _checked_folder_out(sources: tuple[str, ...], out: str | None, payload: dict[str, Any]) -> str:
    if len(sources) > 1:
        raise click.UsageError("Give a folder by itself, with no other input.")
    if not out or (Path(out).exists() and not Path(out).is_dir()):
        raise click.UsageError("With a folder, --out must name a directory for the results.")
    if "input" in payload:
        raise click.UsageError("Each file of the folder is an `input`, so --payload can have none.")
    return out


def _check_files(sources: tuple[str, ...], out: str | None, watch: bool) -> None:
    if watch:
        raise click.UsageError("--watch needs a folder that exists.")
    if out and len(sources) > 1 and not is_directory_path(out):
        raise click.UsageError("With several inputs, --out must be a directory.")
    for source in sources:
        if "://" in source:
            continue
        if not Path(source).is_file():
            raise click.UsageError(f"{printable(source)} is not a file or a folder.")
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
        payload, is_local = request["payload"] or {}, self._source and "://" not in self._source
        if is_local and takes_subtitles(request["job_type"], payload):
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
            self.problem = describe_failure(job)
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
        for warning in warnings_of(self.job) if self.job else ():
            click.echo(printable(f"Warning: {name}: {warning}"), err=True)
        if self.problem:
            click.echo(printable(f"Error: {name}: {self.problem}"), err=True)
        elif self.job and not quietly:
            click.echo(printable(self._saved or str(self.job.id)))
