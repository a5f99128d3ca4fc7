"""Reporting usage, and keeping its tables."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from uuid import UUID

import anyio

from transcoder.app.accounts.manage import account_not_found, own_account
from transcoder.concurrency.backoff import log_errors
from transcoder.domain.access import Caller
from transcoder.domain.errors import Refused, Unavailable
from transcoder.domain.periods import Period
from transcoder.domain.usage import Usage
from transcoder.postgres.database import Database

_DEFAULT_DAYS = 30
_MAX_DAYS = 3660
_MAX_ROWS = 200_000
_SETTLE_BATCH = 5000
_FLUSH_SECONDS = 1


async def report_usage(
    db: Database, caller: Caller, account: str | None, period: Period, *, by_day: bool
) -> list[Usage]:
    first, last = period.days
    async with db.autocommit() as work:
        ids = None
        if own := own_account(caller, account):
            ids = [own]
        elif account is not None and not (ids := await work.usage.accounts_named(account)):
            raise account_not_found(account)
        if not by_day:
            return await work.usage.totals(first or date.min, last or date.max, ids)
        last = min(last or date.max, datetime.now(UTC).date())
        first = first or last - timedelta(_DEFAULT_DAYS - 1)
        days = (last - first).days + 1
        if days > _MAX_DAYS or days * len(ids or await work.accounts.ids()) > _MAX_ROWS:
            raise Refused(
                "invalid_request",
                f"A report by day may have {_MAX_DAYS:,} days and {_MAX_ROWS:,} rows."
                " Ask for fewer days, or for one account.",
            )
        return await work.usage.days(first, last, ids)


async def settle_usage(db: Database) -> None:
    taken = _SETTLE_BATCH
    while taken == _SETTLE_BATCH:
        async with db.unit_of_work() as work:
            taken = await work.usage.settle(_SETTLE_BATCH)
    async with db.autocommit() as work:
        await work.stats.forget_old(_SETTLE_BATCH)


class DeliveryMeter:
    """Adds up delivered bytes in memory, so that serving a segment costs no query.

    A crash loses the last second's. A write whose reply is lost is not repeated, so no byte is
    billed twice.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._unwritten: Counter[UUID | None] = Counter()

    def add(self, owner_id: UUID | None, size: int) -> None:
        self._unwritten[owner_id] += size

    async def run(self) -> None:
        try:
            while True:
                await anyio.sleep(_FLUSH_SECONDS)
                with log_errors("Could not record the delivered bytes"):
                    await self._write()
        finally:
            with anyio.move_on_after(2, shield=True), suppress(Unavailable):
                await self._write()

    async def _write(self) -> None:
        if self._unwritten:
            async with self._db.autocommit() as work:
                sizes, self._unwritten = self._unwritten, Counter()
                with anyio.CancelScope(shield=True):
                    await work.usage.add_delivered(sizes)
