"""`jobs` and `workers`."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

import click

from transcoder.cli import flags
from transcoder.cli.commands import outputs
from transcoder.cli.flags import flag
from transcoder.cli.job_filters import bulk_filters, list_filters, selection
from transcoder.cli.printing import hardware_text, print_json, print_table, printable
from transcoder.cli.remote import catching_item_errors, default_target, save, with_client
from transcoder.domain.sizes import size_text

if TYPE_CHECKING:
    from transcoder.client import Client, Job

T = TypeVar("T")

one_job = click.argument("job_id", metavar="ID", type=click.UUID)
some_jobs = click.argument("job_ids", metavar="[ID]...", type=click.UUID, nargs=-1)
failure_code = flag("--failure-code", help="Only jobs that failed with this code.")


@click.group()
def jobs() -> None:
    """List, inspect, download, add to, cancel, retry and delete jobs."""


jobs.add_command(outputs.add)
jobs.add_command(outputs.remove_output)


@jobs.command("list")
@list_filters
@flag("--parent-id", metavar="ID", type=click.UUID, help="Only the additions to this job.")
@flag("--page", type=click.IntRange(0), default=0, help="Counted from 0.")
@flag("--size", type=click.IntRange(1, 500), default=20, show_default=True, help="Jobs a page.")
@flags.as_json
@with_client
def list_jobs(client: "Client", as_json: bool, page: int, size: int, **filters: Any) -> None:
    """List jobs, newest first."""
    found = client.jobs(page=page, size=size, **filters)
    if as_json:
        return print_json(found)
    print_table(
        ["ID", "STATUS", "DONE", "CREATED", "FILE", "NOTE"],
        [
            [job.id, job.status, f"{job.progress:.0f}%", job.created_at, job.filename, _note(job)]
            for job in found.items
        ],
    )
    if found.next_cursor:
        about = "about " if found.total_is_estimate else ""
        click.echo(f"Of {about}{found.total:,} jobs. For more: --page {page + 1}", err=True)
    return None


@jobs.command()
@failure_code
@flag("--page", type=click.IntRange(0), default=0, help="Counted from 0.")
@flags.as_json
@flags.url
@click.pass_context
def dlq(context: click.Context, /, **options: object) -> None:
    """List the dead letters: jobs that have used up their retries."""
    context.invoke(list_jobs, status="DEAD_LETTER", **options)


@jobs.command()
@one_job
@flags.as_json
@with_client
def show(client: "Client", job_id: UUID, as_json: bool) -> None:
    """Show one job."""
    job = client.job(job_id)
    if as_json:
        return print_json(job)
    fields = {
        "Job": job.id,
        "Adds to": job.parent_id,
        "Type": job.job_type,
        "Account": job.account,
        "File": job.filename,
        "Source": "removed" if job.source_removed else None,
        "Status": f"{job.status}, {job.progress:.0f}%",
        "Note": _note(job),
        "Reason": job.failure_reason,
        "Retries": f"{job.retry_count} of {job.max_retries}",
        "Next retry": job.next_retry_at,
        "Created": job.created_at,
        "Finished": job.finished_at,
    }
    rows = [
        ("Output", f"{each['path']} ({_kind_and_name(each)}, {size_text(each['totalBytes'])})")
        for each in (job.result or {}).get("outputs", [])
    ]
    return print_table(None, [field for field in fields.items() if field[1] is not None] + rows)


@jobs.command()
@one_job
@flags.as_json
@with_client
def tracks(client: "Client", job_id: UUID, as_json: bool) -> None:
    """List the tracks of a job's stream, and the seconds of each that are encoded."""
    found = client.tracks(job_id)
    if as_json:
        return print_json(found)
    rows = [
        [each.name, each.kind, each.seconds, ", ".join(f"{a:g}-{b:g}" for a, b in each.encoded)]
        for each in found
    ]
    return print_table(["TRACK", "KIND", "SECONDS", "ENCODED"], rows)


@jobs.command()
@one_job
@flag("--limit", type=click.IntRange(1), help="How many to list.  [default: all]")
@flag("--after", metavar="ID", type=click.UUID, help="Start after this attempt.")
@flags.as_json
@with_client
def attempts(
    client: "Client", job_id: UUID, limit: int | None, after: UUID | None, as_json: bool
) -> None:
    """List each run of a job's tasks, and the command and log of the last that failed."""
    found = client.attempts(job_id, limit=limit, after=after)
    if as_json:
        return print_json(found)
    print_table(
        ["TASK", "WORKER", "STARTED", "OUTCOME", "REASON"],
        [
            [
                f"{run.task.kind} {run.task.seq}",
                *(run.worker_id, run.started_at, run.outcome or "running", run.failure_reason),
            ]
            for run in found
        ],
    )
    for run in [run for run in found if run.outcome == "failed"][-1:]:
        for line in f"\n{run.command or ''}\n{run.log or ''}".rstrip().splitlines():
            click.echo(printable(line))
    if len(found) == limit:
        click.echo(f"For more: --after {found[-1].id}", err=True)
    return None


@jobs.command()
@one_job
@flag("--out", metavar="PATH", help="A file for the first output, or a directory or .zip for all.")
@flags.as_json
@with_client
def download(client: "Client", job_id: UUID, out: str | None, as_json: bool) -> None:
    """Save a completed job's result."""
    from transcoder.cli.progress_bars import Bar, bars

    with bars() as progress:
        job = client.job(job_id)
        out = out or default_target(job)
        save(client, job, out, Bar(progress, out).transfer("downloading"))
    return print_json({"id": job_id, "path": out}) if as_json else click.echo(printable(out))


@jobs.command()
@some_jobs
@bulk_filters
@flags.as_json
@with_client
def cancel(client: "Client", job_ids: tuple[UUID, ...], as_json: bool, **options: Any) -> None:
    """Stop jobs, by id or by filter. Their sources stay, so they can be retried."""
    if (filters := selection(job_ids, options)) is None:
        return _for_each(job_ids, client.cancel, partial(_show_changed, as_json))
    count = client.cancel_jobs(**filters)
    return print_json({"cancelled": count}) if as_json else click.echo(f"Cancelled {count}.")


@jobs.command()
@click.argument("job_ids", metavar="[ID]...", type=click.UUID, nargs=-1)
@flag("--dead-letters", is_flag=True, help="Retry every dead letter.")
@failure_code
@flags.as_json
@with_client
def retry(
    client: "Client",
    job_ids: tuple[UUID, ...],
    dead_letters: bool,
    failure_code: str | None,
    as_json: bool,
) -> None:
    """Queue dead-lettered, failed or cancelled jobs again."""
    if bool(job_ids) == bool(dead_letters or failure_code):
        raise click.UsageError("Give either ids, or --dead-letters or --failure-code.")
    if job_ids:
        return _for_each(job_ids, client.retry, partial(_show_changed, as_json))
    report = client.retry_dead_letters_report(failure_code)
    if as_json:
        return print_json(report)
    click.echo(f"Retried {report.retried}.")
    if report.source_removed:
        click.echo(f"Left {report.source_removed} whose sources have been removed.")
    if report.over_limit:
        click.echo(f"Left {report.over_limit} that would pass the key's or the account's limits.")
    return None


@jobs.command()
@some_jobs
@bulk_filters
@click.option("--yes", is_flag=True, help="Delete by filter without asking.")
@flags.as_json
@with_client
def delete(
    client: "Client", job_ids: tuple[UUID, ...], yes: bool, as_json: bool, **options: Any
) -> None:
    """Stop jobs and remove their files, by id or by filter."""
    if (filters := selection(job_ids, options)) is None:
        return _for_each(job_ids, client.delete, partial(_show_deleted, as_json))
    if not yes:
        found = client.jobs(size=1, **{k: v for k, v in filters.items() if k != "all"})
        about = "about " if found.total_is_estimate else ""
        click.confirm(f"Delete {about}{found.total:,} jobs and their files?", abort=True, err=True)
    count = client.delete_jobs(**filters)
    return print_json({"deleted": count}) if as_json else click.echo(f"Deleted {count}.")


@click.command()
@flags.as_json
@with_client
def workers(client: "Client", as_json: bool) -> None:
    """List the live workers. The table also has those that were lost in the last day."""
    found = client.workers(include_lost=not as_json)
    if as_json:
        return print_json(found)
    return print_table(
        ["ID", "BUSY", "HARDWARE", "LAST HEARD", "HEALTH"],
        [
            [
                worker.id,
                "lost" if worker.lost else f"{len(worker.running)}/{worker.slots}",
                hardware_text(worker.capabilities),
                worker.last_heartbeat_at,
                worker.problem or "healthy",
            ]
            for worker in found
        ],
    )


def _kind_and_name(output: dict[str, Any]) -> str:
    kind, name = output["kind"], output["name"]
    return f"{kind}" if name in (kind, output["path"]) else f"{kind} named {name}"


def _note(job: "Job") -> str | None:
    return job.failure_code if job.status.is_final else job.waiting_reason or job.phase


def _for_each(
    job_ids: Sequence[UUID], change: Callable[[UUID], T], show: Callable[[dict[UUID, T]], None]
) -> None:
    """A job that refuses is named, and the others go ahead."""
    done: dict[UUID, T] = {}
    for job_id in job_ids:
        with catching_item_errors(partial(_show_refusal, job_id)):
            done[job_id] = change(job_id)
    if done:
        show(done)
    if done.keys() != set(job_ids):
        raise click.exceptions.Exit(1)


def _show_refusal(job_id: UUID, problem: str) -> None:
    click.echo(printable(f"Error: {job_id}: {problem}"), err=True)


def _show_changed(as_json: bool, changed: dict[UUID, "Job"]) -> None:
    if as_json:
        print_json(list(changed.values()))
    else:
        print_table(None, [[job.id, job.status] for job in changed.values()])


def _show_deleted(as_json: bool, job_ids: Iterable[UUID]) -> None:
    if as_json:
        print_json([{"id": job_id} for job_id in job_ids])
    else:
        print_table(None, [[job_id, "deleted"] for job_id in job_ids])
