"""The limits on an account's unfinished jobs and stored bytes. Reaching one removes nothing."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import suppress
from uuid import UUID

import anyio

from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.access import Caller
from transcoder.domain.accounts import Account
from transcoder.domain.errors import JobFailed, Refused, Unavailable
from transcoder.domain.jobs import Job
from transcoder.domain.sizes import size_text
from transcoder.postgres.database import Database, UnitOfWork

STORAGE_LIMIT = "storage_limit"

_RESERVE_BYTES = 16 << 20  # At a time, for a file whose length is not known.


async def require_queue_capacity(work: UnitOfWork, caller: Caller) -> None:
    if caller.key is None or caller.account is None:
        return
    limits = {"key": caller.key.max_waiting_jobs, "account": caller.account.max_waiting_jobs}
    if not any(limits.values()):
        return
    await work.advisory_lock(f"jobs of {caller.id}")
    unfinished = await work.jobs.count_unfinished(caller.account.id)
    for holder, limit in limits.items():
        if limit is not None and unfinished >= limit:
            reason = f"This {holder} may have {limit} unfinished jobs at a time."
            raise Refused("too_many_jobs", reason)


async def require_storage(work: UnitOfWork, account: Account | None, size: int = 0) -> int | None:
    """Returns how much more would fit after `size` further bytes, if there is a limit."""
    if account is None or (limit := account.max_stored_bytes) is None:
        return None
    stored = await work.usage.stored_bytes(account.id)
    if stored + size > limit:
        raise Refused(
            STORAGE_LIMIT,
            f"This account may store {size_text(limit)}, and this would take it at least"
            f" {size_text(stored + size - limit)} past that. Delete jobs or uploads to make space.",
        )
    return limit - stored - size


async def reserve_storage(
    work: UnitOfWork, account: Account | None, source_id: UUID, size: int, spare: int = 0
) -> int:
    """Counts a source as `size` bytes, and up to `spare` more if they fit. Returns the sum."""
    if account is not None and account.max_stored_bytes is not None:
        await work.advisory_lock(f"storage of {account.id}")
        await work.sources.reserve(source_id, 0)
        size += min(spare, await require_storage(work, account, size) or 0)
    await work.sources.reserve(source_id, size)
    return size


async def reserving(
    db: Database,
    account: Account | None,
    source_id: UUID,
    chunks: AsyncIterable[bytes],
    at_most: int | None = None,
) -> AsyncGenerator[bytes]:
    """Reserves a source's bytes before they are stored, so concurrent uploads share the limit."""

    async def reserve(size: int, spare: int = 0) -> int:
        async with db.unit_of_work() as work:
            return await reserve_storage(work, account, source_id, size, spare)

    is_limited = account is not None and account.max_stored_bytes is not None
    received = reserved = kept = 0
    try:
        async for chunk in chunks:
            received += len(chunk)
            if is_limited and received > reserved:
                spare = min(received, _RESERVE_BYTES) if at_most is None else at_most - received
                reserved = await retry_outages(reserve, received, max(spare, 0))
            yield chunk
        kept = received
    finally:
        if reserved != kept and is_limited:
            with anyio.move_on_after(5, shield=True), suppress(Unavailable):
                async with db.autocommit() as work:
                    await work.sources.reserve(source_id, kept)


async def account_of(db: Database, owner_id: UUID | None) -> Account | None:
    if owner_id is None:
        return None
    async with db.autocommit() as work:
        return await work.accounts.get(owner_id)


async def fail_if_over_storage(db: Database, job: Job) -> None:
    """For a job's first task. The jobs before it may have used up the space.

    A job that is being planned again had already started, so it may finish.
    """
    if job.replans or (account := await account_of(db, job.owner_id)) is None:
        return
    try:
        async with db.autocommit() as work:
            await require_storage(work, account)
    except Refused as refusal:
        raise JobFailed(refusal.code, refusal.reason) from None
