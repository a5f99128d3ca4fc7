"""Finding, making and changing accounts."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from transcoder.domain.access import Caller
from transcoder.domain.accounts import Account, AccountSettings
from transcoder.domain.errors import Refused
from transcoder.postgres.database import Database, UnitOfWork


async def find_account(work: UnitOfWork, name: str) -> Account:
    """By its name, or else by its id."""
    found = await work.accounts.named(name)
    with suppress(ValueError):
        found = found or await work.accounts.get(UUID(name))
    if found is None:
        raise account_not_found(name)
    return found


def account_not_found(name: str) -> Refused:
    return Refused("account_not_found", f"No account is named {name!r}.")


async def lock_names(work: UnitOfWork) -> None:
    """Changes to accounts and keys are rare, so they are made one at a time."""
    await work.advisory_lock("accounts")


async def lock_account(work: UnitOfWork, name: str, *, with_owned: bool = False) -> Account:
    await lock_names(work)
    found = await find_account(work, name)
    if with_owned:
        await work.accounts.lock_owned(found.id)
    account = await work.accounts.lock(found.id)
    assert account is not None, "the names are locked"
    return account


async def create_account(db: Database, name: str, settings: AccountSettings) -> Account:
    async with db.unit_of_work() as work:
        await lock_names(work)
        if (account := await work.accounts.add(name, settings)) is None:
            raise _account_exists(name)
        return account


async def change_account(db: Database, name: str, changes: Mapping[str, Any]) -> Account:
    async with db.unit_of_work() as work:
        account = await lock_account(work, name, with_owned=changes.get("name", name) != name)
        renamed = changes.get("name", account.name)
        if renamed != account.name and await work.accounts.named(renamed):
            raise _account_exists(renamed)
        return await work.accounts.change(account, changes)


def _account_exists(name: str) -> Refused:
    return Refused("account_exists", f"There is an account named {name!r} already.")


def own_account(caller: Caller, asked: str | None) -> UUID | None:
    """None for an admin. To any other caller, every account but its own is unknown."""
    if caller.owner_filter is None or caller.account is None:
        return None
    if asked not in (None, caller.account.name, str(caller.account.id)):
        raise account_not_found(str(asked))
    return caller.account.id


async def visible_owner(db: Database, caller: Caller, asked: str | None) -> UUID | None:
    """The only account that a list is to show, if there is such a limit."""
    if (own := own_account(caller, asked)) or asked is None:
        return own
    async with db.autocommit() as work:
        return (await find_account(work, asked)).id
