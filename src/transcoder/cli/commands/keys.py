"""`keys`. It works on the database, not through the API, so that nobody is ever locked out."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from transcoder.cli import flags
from transcoder.cli.database import with_database
from transcoder.cli.flags import flag
from transcoder.cli.printing import print_json, print_table, printable

if TYPE_CHECKING:
    from transcoder.domain.access import Key
    from transcoder.postgres.database import Database

_SCOPES = ("read", "submit", "admin", "worker", "metrics")  # The domain is slow to import.
_LIMIT = click.IntRange(1, 2**31 - 1)


def _scopes(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    names = [name for text in given for name in text.lower().replace(",", " ").split()]
    if unknown := [name for name in names if name not in _SCOPES]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(_SCOPES)}.")
    return [name for name in _SCOPES if name in names] or ["read", "submit"]


@click.group()
def keys() -> None:
    """Create, list and revoke API keys."""


@keys.command()
@click.argument("name", required=False)
@click.option(
    "--account",
    help="Whose jobs it sees. The account is made if it is new.  [default: the key's name]",
)
@flag(
    "--scope",
    "scopes",
    multiple=True,
    callback=_scopes,
    help="read, submit, admin, worker or metrics; repeat it for several.  [default: read,submit]",
)
@flag("--requests-per-minute", type=_LIMIT, help="Past this, requests get 429.")
@flag("--max-waiting-jobs", type=_LIMIT, help="With this many unfinished jobs, submits get 429.")
@flags.as_json
@flags.data_dir
def create(
    name: str | None,
    account: str | None,
    scopes: list[str],
    requests_per_minute: int | None,
    max_waiting_jobs: int | None,
    as_json: bool,
    data_dir: Path | None,
) -> None:
    """Make a key and print it, once. From then on every caller needs a key."""
    import msgspec

    from transcoder.app.accounts.keys import create_key
    from transcoder.domain.access import NewKey, Scope

    new = NewKey(
        name=printable(name) if name else None,
        scopes=[Scope(scope) for scope in scopes],
        requests_per_minute=requests_per_minute,
        max_waiting_jobs=max_waiting_jobs,
    )
    owner = printable(account) if account else None
    key, secret = with_database(data_dir, lambda db: create_key(db, new, owner))
    if as_json:
        return print_json(msgspec.to_builtins(key) | {"key": secret})
    click.echo(f"Key {key.id} may {', '.join(scopes)}. It is shown only now:", err=True)
    return click.echo(secret)


@keys.command("list")
@flags.as_json
@flags.data_dir
def list_keys(as_json: bool, data_dir: Path | None) -> None:
    """List the keys, without their secrets."""
    found = with_database(data_dir, _all)
    if as_json:
        return print_json(found)
    return print_table(
        ["ID", "NAME", "ACCOUNT", "KEY", "SCOPES", "A MINUTE", "WAITING", "CREATED", "REVOKED"],
        [
            [
                *(key.id, key.name, key.account, f"{key.hint}...", ",".join(key.scopes)),
                *(key.requests_per_minute, key.max_waiting_jobs, key.created_at, key.revoked_at),
            ]
            for key in found
        ],
    )


@keys.command()
@click.argument("which", metavar="ID_OR_NAME")
@flags.data_dir
def revoke(which: str, data_dir: Path | None) -> None:
    """Revoke a key, at once. Its jobs stay with its account."""
    from transcoder.app.accounts.keys import revoke_key

    click.echo(f"Revoked {with_database(data_dir, lambda db: revoke_key(db, which)).id}.")


@keys.command("webhook-secret")
@click.argument("name", required=False)
@flags.data_dir
def webhook_secret(name: str | None, data_dir: Path | None) -> None:
    """Print the secret that signs the webhooks of a key's jobs.

    With no NAME it is the installation's secret, which signs for jobs that were sent with no key,
    and for the first account.
    """
    from transcoder.app.accounts.secrets import webhook_secret
    from transcoder.cli.commands.accounts import secret_of_installation
    from transcoder.domain.errors import Refused

    async def read(db: "Database") -> str:
        installation = await secret_of_installation(db)
        in_use = {key.name: key.account_id for key in await _all(db) if key.revoked_at is None}
        if name is not None and name not in in_use:
            raise Refused("key_not_found", f"No key is named {name!r}.")
        async with db.autocommit() as work:
            if name is None and await work.accounts.any_has_own_secret():
                click.echo("Some keys have another secret. For a key's, give its name.", err=True)
            account_id = None if name is None else in_use[name]
            return (await webhook_secret(work, account_id, installation)).secret

    click.echo(with_database(data_dir, read))


async def _all(db: "Database") -> list["Key"]:
    async with db.autocommit() as work:
        return await work.keys.all()
