"""`uploads`."""

from typing import TYPE_CHECKING
from uuid import UUID

import click

from transcoder.cli import flags
from transcoder.cli.flags import flag
from transcoder.cli.printing import print_json, print_table
from transcoder.cli.remote import with_client
from transcoder.domain.sizes import size_text

if TYPE_CHECKING:
    from transcoder.client import Client


@click.group()
def uploads() -> None:
    """List and delete the uploads that no job uses."""


@uploads.command("list")
@flag("--account", help="Only this account's.")
@flags.as_json
@with_client
def list_uploads(client: "Client", account: str | None, as_json: bool) -> None:
    """List them, oldest first. Each counts as stored at its whole length."""
    found = sorted(client.uploads(account=account), key=lambda upload: upload.created_at)
    if as_json:
        return print_json(found)
    return print_table(
        ["ID", "ACCOUNT", "RECEIVED", "LENGTH", "EXPIRES", "FILE"],
        [
            [
                *(each.id, each.account, size_text(each.received), size_text(each.length)),
                *(each.expires_at, each.filename),
            ]
            for each in found
        ],
    )


@uploads.command()
@click.argument("upload_id", metavar="ID", type=click.UUID)
@with_client
def delete(client: "Client", upload_id: UUID) -> None:
    """Remove one."""
    client.delete_upload(upload_id)
    click.echo(f"Deleted {upload_id}.")
