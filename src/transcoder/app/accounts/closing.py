"""The two ends of an account: it is merged into another, or removed."""

from uuid import UUID

from transcoder.app.accounts.manage import lock_account, lock_names
from transcoder.app.accounts.secrets import OVERLAP_SECONDS
from transcoder.app.jobs.bulk import delete_jobs
from transcoder.domain.accounts import Account
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import JobFilter
from transcoder.postgres.database import Database, UnitOfWork

_BATCH = 500


async def merge_accounts(db: Database, name: str, into: str) -> Account:
    """`into` gains the other's jobs, uploads, links, keys and usage, and keeps its settings."""
    async with db.unit_of_work() as work:
        merged = await lock_account(work, name, with_owned=True)
        kept = await lock_account(work, into)
        if merged.id == kept.id:
            raise Refused("invalid_request", "An account cannot be merged into itself.")
        theirs = await work.accounts.webhook_secrets(merged.id)
        ours = await work.accounts.webhook_secrets(kept.id)
        if theirs.current != ours.current and ours.previous_until is None:
            # Its receivers get the time of a rotation to learn the other secret.
            await work.accounts.set_webhook_secrets(
                kept.id, ours.current, theirs.current, OVERLAP_SECONDS
            )
        await work.accounts.merge(merged, kept)
        await work.usage.merge(merged.id, kept.id)
        return kept


async def remove_account(db: Database, name: str, *, with_jobs: bool) -> Account:
    """Its usage stays. The account itself goes last, so a removal that is cut off can go on."""
    async with db.unit_of_work() as work:
        account = await lock_account(work, name)
        own = JobFilter(owner_id=account.id)
        if not with_jobs and (jobs := (await work.jobs.count(own)).count):
            raise Refused(
                "account_not_empty",
                f"The account has jobs ({jobs:,}). Merge it into another, or ask for them to be"
                " deleted too (`deleteJobs=true`, or `--delete-jobs`).",
            )
        await _revoke_keys(work, account)
    await delete_jobs(db, own)
    last = None
    while last := await _remove_uploads(db, account, last):
        pass
    async with db.unit_of_work() as work:
        await lock_names(work)
        await _revoke_keys(work, account)  # Any that was made in the meantime.
        await work.accounts.remove(account.id)
    return account


async def _revoke_keys(work: UnitOfWork, account: Account) -> None:
    await work.keys.revoke([key.id for key in await work.keys.of_account(account.id)])


async def _remove_uploads(db: Database, account: Account, after: UUID | None) -> UUID | None:
    """Returns the id of the last that it looked at. One that an admin's job uses stays."""
    async with db.unit_of_work() as work:
        uploads = await work.uploads.unused(account.id, after, _BATCH)
        for source_id in await work.sources.lock_all(upload.id for upload in uploads):
            if await work.sources.is_unused(source_id):
                await work.sources.start_removing(source_id)
    return uploads[-1].id if uploads else None
