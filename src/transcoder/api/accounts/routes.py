"""Routes with which an admin manages accounts, their keys and their webhook secrets."""

from typing import Annotated
from uuid import UUID

import msgspec
from litestar import delete, get, patch, post
from litestar.params import PathParameter, QueryParameter
from msgspec import UNSET, Meta, Struct, UnsetType

from transcoder.api.access.guard import ADMIN
from transcoder.api.http.bodies import json_body, refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.jobs.routes import PageSize
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.accounts import closing, keys, manage, secrets
from transcoder.documents import AccountPage, CreatedKey, KeyList, WebhookSecret
from transcoder.domain import accounts
from transcoder.domain.access import Key, NewKey
from transcoder.domain.accounts import Account, AccountSettings
from transcoder.domain.submissions import NO_NUL

AccountName = Annotated[str, PathParameter(pattern=NO_NUL, description="Its name, or its id.")]
KeyName = Annotated[str, PathParameter(pattern=NO_NUL, description="Its id, or its name.")]
NameCursor = Annotated[
    str | None, QueryParameter(pattern=NO_NUL, description="A page's `nextCursor`, for the next.")
]

_ONE = "/api/accounts/{name:str}"
_BODY_ERRORS = (408, 413)


class NewAccount(
    AccountSettings, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True
):
    name: accounts.Name


class AccountChange(Struct, rename="camel", forbid_unknown_fields=True):
    """A field that is left out stays as it is. Null removes a limit."""

    name: accounts.Name | UnsetType = UNSET
    weight: accounts.Weight | UnsetType = UNSET
    max_running_tasks: accounts.RunningTasks | UnsetType = UNSET
    max_waiting_jobs: accounts.WaitingJobs | UnsetType = UNSET
    requests_per_minute: accounts.RequestsPerMinute | UnsetType = UNSET
    max_event_streams: accounts.EventStreams | UnsetType = UNSET
    max_stored_bytes: accounts.StoredBytes | UnsetType = UNSET


class Merge(Struct, forbid_unknown_fields=True):
    into: Annotated[str, Meta(pattern=NO_NUL, description="The account that stays.")]


class Rotation(Struct, rename="camel", forbid_unknown_fields=True):
    overlap_seconds: Annotated[
        int, Meta(ge=0, le=366 * 24 * 3600, description="How long the old secret signs too.")
    ] = secrets.OVERLAP_SECONDS


class RemovedAccount(Struct):
    id: UUID
    name: str


@get("/api/accounts", opt=ADMIN, responses=errors())
async def list_accounts(
    request: Request, size: PageSize = 100, cursor: NameCursor = None
) -> Envelope[AccountPage]:
    """List the accounts, by name."""
    refuse_unknown_parameters(request, ["size", "cursor"])
    async with services_of(request).db.autocommit() as work:
        found = await work.accounts.after(cursor, size + 1)
    return ok(AccountPage(found[:size], found[size - 1].name if len(found) > size else None))


@post("/api/accounts", opt=ADMIN | {"body": NewAccount}, responses=errors(409, *_BODY_ERRORS))
async def create_account(request: Request) -> Envelope[Account]:
    """Make an account. It has no key yet."""
    refuse_unknown_parameters(request)
    new = await json_body(request, NewAccount)
    return ok(await manage.create_account(services_of(request).db, new.name, new), 201)


@get(_ONE, opt=ADMIN, responses=errors(404))
async def get_account(request: Request, name: AccountName) -> Envelope[Account]:
    """Show an account."""
    return ok(await _find(request, name))


@patch(_ONE, opt=ADMIN | {"body": AccountChange}, responses=errors(404, 409, *_BODY_ERRORS))
async def change_account(request: Request, name: AccountName) -> Envelope[Account]:
    """Change an account's name, weight or limits. A lower limit stops and removes nothing."""
    refuse_unknown_parameters(request)
    given = msgspec.structs.asdict(await json_body(request, AccountChange))
    changes = {field: value for field, value in given.items() if value is not UNSET}
    return ok(await manage.change_account(services_of(request).db, name, changes))


@delete(_ONE, status_code=200, opt=ADMIN, responses=errors(404, 409))
async def remove_account(
    request: Request,
    name: AccountName,
    delete_jobs: Annotated[
        bool, QueryParameter(name="deleteJobs", description="Without it, one with jobs gets 409.")
    ] = False,
) -> Envelope[RemovedAccount]:
    """Remove an account, revoke its keys and remove its uploads. Its usage stays."""
    refuse_unknown_parameters(request, ["deleteJobs"])
    account = await closing.remove_account(services_of(request).db, name, with_jobs=delete_jobs)
    return ok(RemovedAccount(account.id, account.name))


@post(
    f"{_ONE}/merge",
    status_code=200,
    opt=ADMIN | {"body": Merge},
    responses=errors(404, *_BODY_ERRORS),
)
async def merge_account(request: Request, name: AccountName) -> Envelope[Account]:
    """Give all that an account has to another, and remove it. This cannot be undone."""
    refuse_unknown_parameters(request)
    into = (await json_body(request, Merge)).into
    return ok(await closing.merge_accounts(services_of(request).db, name, into))


@get(f"{_ONE}/keys", opt=ADMIN, responses=errors(404))
async def list_keys(request: Request, name: AccountName) -> Envelope[KeyList]:
    """List an account's keys, revoked ones too, without their secrets."""
    async with services_of(request).db.autocommit() as work:
        account = await manage.find_account(work, name)
        return ok(KeyList(await work.keys.of_account(account.id)))


@post(f"{_ONE}/keys", opt=ADMIN | {"body": NewKey}, responses=errors(404, 409, *_BODY_ERRORS))
async def create_key(request: Request, name: AccountName) -> Envelope[CreatedKey]:
    """Make a key, and show its secret this once. From then on every caller needs a key."""
    refuse_unknown_parameters(request)
    new = await json_body(request, NewKey)
    key, secret = await keys.add_key(services_of(request).db, name, new)
    return ok(CreatedKey(**msgspec.structs.asdict(key), key=secret), 201)


@delete(f"{_ONE}/keys/{{key:str}}", status_code=200, opt=ADMIN, responses=errors(404))
async def revoke_key(request: Request, name: AccountName, key: KeyName) -> Envelope[Key]:
    """Revoke a key, at once. Its jobs stay with the account."""
    account = await _find(request, name)
    return ok(await keys.revoke_key(services_of(request).db, key, account.id))


@get(f"{_ONE}/webhook-secret", opt=ADMIN, responses=errors(404))
async def get_account_secret(request: Request, name: AccountName) -> Envelope[WebhookSecret]:
    """Show the secret with which an account's webhooks are signed."""
    api = api_of(request)
    async with api.services.db.autocommit() as work:
        account = await manage.find_account(work, name)
        return ok(await secrets.webhook_secret(work, account.id, api.webhook_secret))


@post(
    f"{_ONE}/webhook-secret/rotate",
    status_code=200,
    opt=ADMIN | {"body": Rotation},
    responses=errors(404, *_BODY_ERRORS),
)
async def rotate_account_secret(request: Request, name: AccountName) -> Envelope[WebhookSecret]:
    """Give an account a new webhook secret. During the overlap, both signatures are sent."""
    refuse_unknown_parameters(request)
    overlap = (await json_body(request, Rotation)).overlap_seconds
    return ok(await secrets.rotate_secret(services_of(request).db, name, overlap))


async def _find(request: Request, name: str) -> Account:
    async with services_of(request).db.autocommit() as work:
        return await manage.find_account(work, name)
