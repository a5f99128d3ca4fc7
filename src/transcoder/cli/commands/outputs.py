"""`jobs add` and `jobs remove-output`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

import click

from transcoder.cli import flags
from transcoder.cli.commands.submit import json_payload
from transcoder.cli.flags import flag
from transcoder.cli.local_inputs import subtitle_outputs
from transcoder.cli.printing import print_json, print_table, printable
from transcoder.cli.remote import with_client

if TYPE_CHECKING:
    from transcoder.client import Client

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("job_id", metavar="ID", type=click.UUID)
@click.argument("subtitles", metavar="[SUBTITLE_FILE]...", type=_FILE, nargs=-1)
@flag("--language", help="The subtitle file's.  [default: from its name]")
@flag("--label", help="What a player's menu shows for the subtitle file.")
@flag("--preset", metavar="NAME", help="Add this preset's outputs.")
@flag("--payload", metavar="JSON", callback=json_payload, help="The payload, or @FILE with it.")
@flag("--no-wait", is_flag=True, help="Print the new job's id, and leave.")
@flags.as_json
@with_client
def add(
    client: "Client",
    job_id: UUID,
    subtitles: tuple[Path, ...],
    language: str | None,
    label: str | None,
    preset: str | None,
    payload: dict[str, Any] | None,
    no_wait: bool,
    as_json: bool,
) -> None:
    """Add outputs to a completed job. One of the same name is replaced.

    \b
      transcoder jobs add ID talk.fr.srt
      transcoder jobs add ID --payload '{"outputs": [{"kind": "transcript"}]}'
    """
    from transcoder.cli.progress_bars import Bar, bars

    if not (subtitles or preset or payload):
        raise click.UsageError("Give a subtitle file, --preset or --payload.")
    if (language or label) and len(subtitles) != 1:
        raise click.UsageError("--language and --label describe one subtitle file.")
    files = [
        each | ({"label": label} if label else {}) for each in subtitle_outputs(subtitles, language)
    ]
    payload = dict(payload or {})
    if files:
        key = "extraOutputs" if preset or "preset" in payload else "outputs"
        payload[key] = [*payload.get(key, ()), *files]
    with bars() as progress:
        bar = Bar(progress, str(job_id))
        job = client.add_outputs(
            job_id, preset=preset, payload=payload, on_upload=bar.transfer("uploading")
        )
        job = job if no_wait else client.wait(job, on_change=bar.job)
    for warning in (job.result or {}).get("warnings", ()):
        click.echo(printable(f"Warning: {warning}"), err=True)
    if as_json:
        print_json(job)
    elif job.result is not None:
        print_table(None, [[each["name"], each["path"]] for each in job.result["outputs"]])
    elif no_wait:
        click.echo(job.id)
    if job.status.is_final and job.result is None:
        reason = f" ({job.failure_code}). {job.failure_reason}" if job.failure_code else "."
        raise click.ClickException(printable(f"Job {job.id} is {job.status}{reason}"))


@click.command("remove-output")
@click.argument("job_id", metavar="ID", type=click.UUID)
@click.argument("name")
@flags.as_json
@with_client
def remove_output(client: "Client", job_id: UUID, name: str, as_json: bool) -> None:
    """Remove one output of a completed job. `jobs show` lists their names."""
    job = client.remove_output(job_id, name)
    return print_json(job) if as_json else print_table(None, [[name, "removed"]])
