"""Accounts, with their keys, webhook secrets and usage."""

from collections.abc import AsyncGenerator, Sequence
from typing import TypedDict, Unpack
from uuid import UUID

from transcoder.client.arguments import Moment, api_fields, given_fields, path_segment
from transcoder.client.blocking import call, iteration
from transcoder.client.transport import Calls
from transcoder.documents import (
    AccountPage,
    CallerDocument,
    CreatedKey,
    KeyList,
    UsageReport,
    WebhookSecret,
)
from transcoder.domain.access import Key
from transcoder.domain.accounts import Account
from transcoder.domain.usage import Usage

AccountRef = Account | str


class Settings(TypedDict, total=False):
    """None is no limit."""

    weight: float
    max_running_tasks: int | None
    max_waiting_jobs: int | None
    requests_per_minute: int | None
    max_event_streams: int | None
    max_stored_bytes: int | None


class AccountCalls(Calls):
    @call
    async def caller(self) -> CallerDocument:
        """What this key may do, and its account with the limits."""
        return await self._transport.call(CallerDocument, "GET", "/api/caller")

    @call
    async def usage(
        self,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        account: str | None = None,
        by_day: bool = False,
    ) -> list[Usage]:
        """For whole days in UTC, the day of `end` included."""
        params = given_fields(start=start, end=end, account=account, by="day" if by_day else None)
        return (await self._transport.call(UsageReport, "GET", "/api/usage", params=params)).items

    @call
    async def usage_csv(
        self,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        account: str | None = None,
        by_day: bool = False,
    ) -> str:
        """`usage`, as CSV."""
        params = given_fields(start=start, end=end, account=account, by="day" if by_day else None)
        _, body = await self._transport.fetch(
            "GET", "/api/usage", params=params | {"format": "csv"}
        )
        return body.decode()

    @iteration
    async def accounts(self) -> AsyncGenerator[Account]:
        """Every account, by name."""
        async for account in self._transport.pages(AccountPage, "/api/accounts"):
            yield account

    @call
    async def account(self, account: AccountRef) -> Account:
        """One account, by its name or id."""
        return await self._transport.call(Account, "GET", _path(account))

    @call
    async def create_account(self, name: str, **settings: Unpack[Settings]) -> Account:
        """Make an account. By default it has weight 1 and no limits."""
        body = api_fields(name=name, **settings)
        return await self._transport.call(Account, "POST", "/api/accounts", json=body)

    @call
    async def change_account(
        self, account: AccountRef, *, name: str | None = None, **settings: Unpack[Settings]
    ) -> Account:
        """Change the name, or the settings that are given."""
        body = given_fields(name=name) | api_fields(**settings)
        return await self._transport.call(Account, "PATCH", _path(account), json=body)

    @call
    async def merge_account(self, account: AccountRef, *, into: AccountRef) -> Account:
        """Give all that an account has to another, and remove it."""
        body = {"into": str(into.id) if isinstance(into, Account) else into}
        return await self._transport.call(Account, "POST", f"{_path(account)}/merge", json=body)

    @call
    async def remove_account(self, account: AccountRef, *, delete_jobs: bool = False) -> None:
        """Remove an account, with its keys and unused uploads."""
        await self._transport.call(
            object, "DELETE", _path(account),
            params={"deleteJobs": delete_jobs}, timeout=self._transport.long_timeout,
        )  # fmt: skip

    @call
    async def keys(self, account: AccountRef) -> list[Key]:
        """An account's keys, revoked ones too, without their secrets."""
        return (await self._transport.call(KeyList, "GET", f"{_path(account)}/keys")).items

    @call
    async def create_key(
        self,
        account: AccountRef,
        name: str | None = None,
        *,
        scopes: Sequence[str] | None = None,
        requests_per_minute: int | None = None,
        max_waiting_jobs: int | None = None,
    ) -> CreatedKey:
        """Its `key` is the secret, which is shown only now."""
        body = given_fields(
            name=name, scopes=scopes,
            requests_per_minute=requests_per_minute, max_waiting_jobs=max_waiting_jobs,
        )  # fmt: skip
        return await self._transport.call(CreatedKey, "POST", f"{_path(account)}/keys", json=body)

    @call
    async def revoke_key(self, account: AccountRef, key: Key | UUID | str) -> Key:
        """Revoke a key, at once."""
        which = path_segment(str(key.id if isinstance(key, Key) else key))
        return await self._transport.call(Key, "DELETE", f"{_path(account)}/keys/{which}")

    @call
    async def webhook_secret(self, account: AccountRef | None = None) -> WebhookSecret:
        """The secret that signs an account's webhooks, or with no account your own jobs'."""
        path = "/api/webhooks/secret" if account is None else f"{_path(account)}/webhook-secret"
        return await self._transport.call(WebhookSecret, "GET", path)

    @call
    async def rotate_webhook_secret(
        self, account: AccountRef, *, overlap_seconds: int | None = None
    ) -> WebhookSecret:
        """Give an account a new secret. The old one signs too for `overlap_seconds`."""
        path = f"{_path(account)}/webhook-secret/rotate"
        body = given_fields(overlap_seconds=overlap_seconds)
        return await self._transport.call(WebhookSecret, "POST", path, json=body)


def _path(account: AccountRef) -> str:
    name = str(account.id) if isinstance(account, Account) else account
    return f"/api/accounts/{path_segment(name)}"
