"""The flags that choose jobs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from transcoder.cli.flags import F, flag

# Spelled out, since importing the domain would slow `--help`.
_STATUSES = ["QUEUED", "PROCESSING", "COMPLETED", "FAILED", "DEAD_LETTER", "CANCELLED"]


def list_filters(command: F) -> F:
    return _with_filters(command, flag)


def bulk_filters(command: F) -> F:
    """These have no variables: one that is left set must not choose jobs to delete."""
    everything = click.option("--all", is_flag=True, help="Every job, with no filter.")
    return _with_filters(everything(command), click.option)


def selection(job_ids: Sequence[object], options: Mapping[str, Any]) -> dict[str, Any] | None:
    """The filters, or None if the jobs are given by id."""
    filters = {name: value for name, value in options.items() if value not in (None, False)}
    if bool(job_ids) == bool(filters):
        raise click.UsageError("Give either ids, or filters such as --status, or --all.")
    return filters or None


def _with_filters(command: F, option: Callable[..., Callable[[F], F]]) -> F:
    status = click.Choice(_STATUSES, case_sensitive=False)
    filters = [
        option("--status", type=status, help="Only jobs in it."),
        option("--type", "job_type", metavar="NAME", help="Only jobs of this type."),
        option("--external-id", help="Only jobs with this id of yours."),
        option("--failure-code", help="Only jobs that failed with this code."),
        option("--account", help="Only this account's jobs."),
        option("--search", help="Only jobs with this in their file's name or external id."),
        click.option("--from", "start", metavar="DAY", help="Only jobs from this day or time on."),
        click.option("--to", "end", metavar="DAY", help="Only jobs up to this day or time."),
    ]
    for each in reversed(filters):
        command = each(command)
    return command
