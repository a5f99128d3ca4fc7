"""Making and revoking keys. Only a hash is stored, so a secret can be shown once."""

from itertools import count
from uuid import UUID

from transcoder.app.accounts.manage import lock_account, lock_names
from transcoder.domain.access import Key, NewKey, Scope, new_secret
from transcoder.domain.accounts import Account, AccountSettings
from transcoder.domain.errors import Refused
from transcoder.postgres.database import Database, UnitOfWork


async def create_key(db: Database, new: NewKey, account: str | None = None) -> tuple[Key, str]:
    """The account is made if it is new, and is named after the key if it is left out."""
    async with db.unit_of_work() as work:
        await lock_names(work)
        return await _create(work, new, account)


async def add_key(db: Database, account: str, new: NewKey) -> tuple[Key, str]:
    """To an account that exists."""
    async with db.unit_of_work() as work:
        return await _add(work, await lock_account(work, account), new)


async def create_first_key(db: Database) -> str | None:
    """For a service that others can reach. None if a key is in use already."""
    async with db.unit_of_work() as work:
        await lock_names(work)
        if any(key.revoked_at is None for key in await work.keys.all()):
            return None
        _, secret = await _create(work, NewKey(name="first", scopes=list(Scope)), None)
        return secret


async def revoke_key(db: Database, which: str, account_id: UUID | None = None) -> Key:
    """`which` is a key's id, or the name of one that is in use."""
    async with db.unit_of_work() as work:
        keys = await (work.keys.of_account(account_id) if account_id else work.keys.all())
        for key in keys:
            if str(key.id) == which.lower() or (key.name == which and key.revoked_at is None):
                await work.keys.revoke([key.id])
                return next(k for k in await work.keys.of_account(key.account_id) if k.id == key.id)
    raise Refused("key_not_found", f"No key has the name or the id {which!r}.")


async def _create(work: UnitOfWork, new: NewKey, account: str | None) -> tuple[Key, str]:
    # A key with no name must not join the account of an earlier one that had none.
    name = next((n for n in (account, new.name) if n is not None), None)
    name = await _free_name(work, "unnamed", with_account=True) if name is None else name
    found = await work.accounts.named(name) or await work.accounts.add(name, AccountSettings())
    assert found is not None, "the names are locked"
    return await _add(work, found, new)


async def _add(work: UnitOfWork, account: Account, new: NewKey) -> tuple[Key, str]:
    secret = new_secret()
    name = await _free_name(work, account.name) if new.name is None else new.name
    if (key := await work.keys.add(secret, name, account, new)) is None:
        raise Refused(
            "key_exists",
            f"A key named {name!r} is in use. To replace it, make one with another name in its"
            " account, and then revoke it.",
        )
    return key, secret


async def _free_name(work: UnitOfWork, stem: str, *, with_account: bool = False) -> str:
    numbers, name = count(2), stem
    while await work.keys.is_name_taken(name) or (with_account and await work.accounts.named(name)):
        name = f"{stem}-{next(numbers)}"
    return name
