"""`accounts`. Like `keys`, it works on the database and not through the API."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from transcoder.cli import flags
from transcoder.cli.database import with_database
from transcoder.cli.flags import F
from transcoder.cli.printing import print_json, print_table, printable
from transcoder.cli.units import DURATION, quantity_of
from transcoder.domain.sizes import size_text

if TYPE_CHECKING:
    from transcoder.documents import WebhookSecret
    from transcoder.domain.accounts import Account
    from transcoder.postgres.database import Database

_LIMITS = {
    "--max-running-tasks": "Further tasks wait.",
    "--max-waiting-jobs": "With this many unfinished jobs, submits get 429.",
    "--requests-per-minute": "Further requests get 429.",
    "--max-event-streams": "Further event streams get 429.",
    "--max-stored-bytes": "Such as 500GB. An upload or a job that would pass it gets 413.",
}
_NONE = "none"

name_argument = click.argument("name", callback=lambda context, option, text: printable(text))


def _settings_flags(command: F) -> F:
    for name, about in reversed(_LIMITS.items()):
        command = click.option(name, metavar="N|none", help=about)(command)
    weight = "Its share of the slots, against other accounts'. A new account has 1."
    return click.option("--weight", metavar="N", help=weight)(command)


@click.group()
def accounts() -> None:
    """Create, list, change, merge and remove accounts."""


@accounts.command()
@name_argument
@_settings_flags
@flags.as_json
@flags.data_dir
def create(name: str, as_json: bool, data_dir: Path | None, **options: str | None) -> None:
    """Make an account. Give it a key with `transcoder keys create KEY --account NAME`."""
    from transcoder.app.accounts.manage import create_account
    from transcoder.domain.accounts import AccountSettings

    changes = _changes(options | {"name": name})
    settings = AccountSettings(**{k: v for k, v in changes.items() if k != "name"})
    _show(with_database(data_dir, lambda db: create_account(db, name, settings)), as_json)


@accounts.command("list")
@flags.as_json
@flags.data_dir
def list_accounts(as_json: bool, data_dir: Path | None) -> None:
    """List the accounts, with their weights and limits."""

    async def read(db: "Database") -> list["Account"]:
        async with db.autocommit() as work:
            return await work.accounts.after(None, None)

    found = with_database(data_dir, read)
    return print_json(found) if as_json else _print_accounts(found)


@accounts.command("set")
@click.argument("account")
@click.option("--name", help="A new name.")
@_settings_flags
@flags.as_json
@flags.data_dir
def change(account: str, as_json: bool, data_dir: Path | None, **options: str | None) -> None:
    """Change an account. A lower limit stops and removes nothing."""
    from transcoder.app.accounts.manage import change_account

    changes, name = _changes(options), printable(account)
    _show(with_database(data_dir, lambda db: change_account(db, name, changes)), as_json)


@accounts.command()
@name_argument
@click.option("--into", required=True, help="The account that stays, with its settings.")
@flags.as_json
@flags.data_dir
def merge(name: str, into: str, as_json: bool, data_dir: Path | None) -> None:
    """Give NAME's jobs, uploads, links, keys and usage to another account, and remove NAME."""
    from transcoder.app.accounts.closing import merge_accounts
    from transcoder.concurrency.backoff import retry_outages

    # It can deadlock with the account's running jobs, and Postgres then undoes one of the two.
    kept = printable(into)
    _show(
        with_database(data_dir, lambda db: retry_outages(merge_accounts, db, name, kept)), as_json
    )


@accounts.command()
@name_argument
@click.option("--delete-jobs", is_flag=True, help="Without it, an account with jobs is refused.")
@flags.data_dir
def remove(name: str, delete_jobs: bool, data_dir: Path | None) -> None:
    """Remove an account, revoke its keys and remove its uploads. Its usage stays."""
    from transcoder.app.accounts.closing import remove_account

    with_database(data_dir, lambda db: remove_account(db, name, with_jobs=delete_jobs))
    click.echo(f"Removed {name}.")


@accounts.command("webhook-secret")
@name_argument
@click.option("--rotate", is_flag=True, help="Make a new secret first.")
@click.option(
    "--overlap-seconds",
    type=flags.WithUnits(DURATION, click.IntRange(0, 366 * 24 * 3600)),
    help="With --rotate: how long the old secret signs too.  [default: a day]",
)
@flags.as_json
@flags.data_dir
def webhook_secret(
    name: str, rotate: bool, overlap_seconds: int | None, as_json: bool, data_dir: Path | None
) -> None:
    """Print the secret with which an account's webhooks are signed."""
    from transcoder.app.accounts import secrets
    from transcoder.app.accounts.manage import find_account

    if overlap_seconds is not None and not rotate:
        raise click.UsageError("--overlap-seconds needs --rotate.")

    async def read(db: "Database") -> "WebhookSecret":
        if rotate:
            overlap = secrets.OVERLAP_SECONDS if overlap_seconds is None else overlap_seconds
            return await secrets.rotate_secret(db, name, overlap)
        installation = await secret_of_installation(db)
        async with db.autocommit() as work:
            account = await find_account(work, name)
            return await secrets.webhook_secret(work, account.id, installation)

    found = with_database(data_dir, read)
    if as_json:
        return print_json(found)
    if ends := found.overlap_ends_at:
        click.echo(f"The old secret signs too until {ends.astimezone():%Y-%m-%d %H:%M}.", err=True)
    return click.echo(found.secret)


async def secret_of_installation(db: "Database") -> str:
    from transcoder.app.accounts.secrets import installation_secret
    from transcoder.cli.environment import load
    from transcoder.outbound.settings import OutboundSettings

    return load(OutboundSettings).webhook_secret or await installation_secret(db)


def _changes(options: dict[str, str | None]) -> dict[str, Any]:
    """The flags that were given, checked as the API checks its fields."""
    import msgspec

    from transcoder.domain.accounts import AccountSettings, Name
    from transcoder.domain.validation import explain

    types = {field.name: field.type for field in msgspec.structs.fields(AccountSettings)}
    changes = {}
    for field, text in options.items():
        if text is None:
            continue
        try:
            if field == "name":
                changes[field] = msgspec.convert(printable(text), Name)
            else:
                changes[field] = msgspec.convert(_number(field, text), types[field], strict=False)
        except msgspec.ValidationError as error:
            reason = explain(str(error), None, Name if field == "name" else types[field])
            if quantity := quantity_of(field):
                reason += f" {quantity.accepted}"
            raise click.UsageError(f"Bad {field.replace('_', '-')} {text!r}. {reason}") from None
    return changes


def _number(field: str, text: str) -> str | None:
    text, quantity = text.strip(), quantity_of(field)
    if text.lower() == _NONE:
        return None
    return quantity.plain(text) if quantity else text


def _show(account: "Account", as_json: bool) -> None:
    return print_json(account) if as_json else _print_accounts([account])


def _print_accounts(found: list["Account"]) -> None:
    print_table(
        ["NAME", "WEIGHT", "RUNNING", "WAITING", "A MINUTE", "STREAMS", "STORED", "CREATED"],
        [
            [
                *(each.name, f"{each.weight:g}", each.max_running_tasks, each.max_waiting_jobs),
                *(each.requests_per_minute, each.max_event_streams),
                None if each.max_stored_bytes is None else size_text(each.max_stored_bytes),
                each.created_at,
            ]
            for each in found
        ],
    )
