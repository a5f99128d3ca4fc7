"""`usage`."""

from typing import TYPE_CHECKING, Any

import click

from transcoder.cli import flags
from transcoder.cli.flags import flag
from transcoder.cli.printing import print_json, print_table
from transcoder.cli.remote import with_client
from transcoder.domain.sizes import size_text

if TYPE_CHECKING:
    from transcoder.client import Client


@click.command()
@click.option("--from", "start", metavar="DAY", help="The first day in UTC, like 2026-01-01.")
@click.option("--to", "end", metavar="DAY", help="The last day.")
@flag("--account", help="Only this account.")
@flag("--by-day", is_flag=True, help="A row for each day: by default, the last 30.")
@flag("--csv", "as_csv", is_flag=True, help="Print CSV.")
@flags.as_json
@with_client
def usage(client: "Client", as_csv: bool, as_json: bool, **filters: Any) -> None:
    """Show what each account has used."""
    if as_csv:
        return click.echo(client.usage_csv(**filters), nl=False)
    found = client.usage(**filters)
    if as_json:
        return print_json(found)
    day = ["DAY"] if filters["by_day"] else []
    return print_table(
        [*day, "ACCOUNT", "JOBS", "FAILED", "INPUT S", "OUTPUT S", "CPU S", "STORED", "DELIVERED"],
        [
            [
                *([row.day] if day else []),
                *(row.account, row.jobs, row.failed_jobs),
                *(f"{s:,.1f}" for s in (row.input_seconds, row.output_seconds, row.cpu_seconds)),
                *(size_text(row.stored_bytes), size_text(row.delivered_bytes)),
            ]
            for row in found
        ],
    )
