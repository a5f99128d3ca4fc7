"""The client's calls for accounts, keys, usage and uploads that no job uses."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any, TypedDict, Unpack
from urllib.parse import quote
from uuid import UUID

from transcoder.client.transport import Transport, api_fields, given_fields
from transcoder.documents import (
    AccountPage,
    CallerDocument,
    CreatedKey,
    KeyList,
    UploadPage,
    UsageReport,
    WebhookSecret,
)
from transcoder.domain.access import Key
from transcoder.domain.accounts import Account
from transcoder.domain.sources import UnusedUpload
from transcoder.domain.usage import Usage

AccountRef = Account | str
Moment = date | datetime | str


class Settings(TypedDict, total=False):
    """None is no limit."""

    weight: float
    max_running_tasks: int | None
    max_waiting_jobs: int | None
    requests_per_minute: int | None
    max_event_streams: int | None
    max_stored_bytes: int | None


class AccountCalls:
    _transport: Transport

    def caller(self) -> CallerDocument:
        """What this key may do, and its account with the limits."""
        return self._transport.call(CallerDocument, "GET", "/api/caller")

    def usage(
        self,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        account: str | None = None,
        by_day: bool = False,
    ) -> list[Usage]:
        """For whole days in UTC, the day of `end` included."""
        params = given_fields(start=start, end=end, account=account, by="day" if by_day else None)
        return self._transport.call(UsageReport, "GET", "/api/usage", params=params).items

    def usage_csv(
        self,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        account: str | None = None,
        by_day: bool = False,
    ) -> str:
        params = given_fields(start=start, end=end, account=account, by="day" if by_day else None)
        with self._transport.stream(
            "GET", "/api/usage", params=params | {"format": "csv"}
        ) as reply:
            return reply.read().decode()

    def uploads(self, *, account: str | None = None) -> Iterator[UnusedUpload]:
        """Those that no job uses."""
        return self._pages(UploadPage, "/api/uploads", account=account)

    def delete_upload(self, upload_id: UUID | str) -> None:
        path, headers = f"/api/uploads/{UUID(str(upload_id))}", {"Tus-Resumable": "1.0.0"}
        with self._transport.stream("DELETE", path, headers=headers):
            pass

    def accounts(self) -> Iterator[Account]:
        return self._pages(AccountPage, "/api/accounts")

    def account(self, account: AccountRef) -> Account:
        return self._transport.call(Account, "GET", _path(account))

    def create_account(self, name: str, **settings: Unpack[Settings]) -> Account:
        body = api_fields(name=name, **settings)
        return self._transport.call(Account, "POST", "/api/accounts", json=body)

    def change_account(
        self, account: AccountRef, *, name: str | None = None, **settings: Unpack[Settings]
    ) -> Account:
        body = given_fields(name=name) | api_fields(**settings)
        return self._transport.call(Account, "PATCH", _path(account), json=body)

    def merge_account(self, account: AccountRef, *, into: AccountRef) -> Account:
        body = {"into": str(into.id) if isinstance(into, Account) else into}
        return self._transport.call(Account, "POST", f"{_path(account)}/merge", json=body)

    def remove_account(self, account: AccountRef, *, delete_jobs: bool = False) -> None:
        self._transport.call(object, "DELETE", _path(account), params={"deleteJobs": delete_jobs})

    def keys(self, account: AccountRef) -> list[Key]:
        return self._transport.call(KeyList, "GET", f"{_path(account)}/keys").items

    def create_key(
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
        return self._transport.call(CreatedKey, "POST", f"{_path(account)}/keys", json=body)

    def revoke_key(self, account: AccountRef, key: Key | UUID | str) -> Key:
        which = quote(str(key.id if isinstance(key, Key) else key), safe="")
        return self._transport.call(Key, "DELETE", f"{_path(account)}/keys/{which}")

    def webhook_secret(self, account: AccountRef) -> WebhookSecret:
        return self._transport.call(WebhookSecret, "GET", f"{_path(account)}/webhook-secret")

    def rotate_webhook_secret(
        self, account: AccountRef, *, overlap_seconds: int | None = None
    ) -> WebhookSecret:
        path = f"{_path(account)}/webhook-secret/rotate"
        body = given_fields(overlap_seconds=overlap_seconds)
        return self._transport.call(WebhookSecret, "POST", path, json=body)

    def _pages(self, type: Any, path: str, **filters: str | None) -> Iterator[Any]:
        cursor = None
        while True:
            params = given_fields(cursor=cursor, **filters)
            page = self._transport.call(type, "GET", path, params=params)
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return


def _path(account: AccountRef) -> str:
    name = str(account.id) if isinstance(account, Account) else account
    return f"/api/accounts/{quote(name, safe='')}"
