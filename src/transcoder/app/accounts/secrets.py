"""The secrets that sign an account's webhooks."""

from uuid import UUID

from transcoder.app.accounts.manage import lock_account
from transcoder.documents import WebhookSecret
from transcoder.domain.accounts import new_webhook_secret
from transcoder.postgres.database import Database, UnitOfWork

OVERLAP_SECONDS = 24 * 3600


async def installation_secret(db: Database) -> str:
    """Unless TRANSCODER_WEBHOOK_SECRET replaces it."""
    async with db.unit_of_work() as work:
        return await work.metadata.get_or_create("webhook_secret", new_webhook_secret())


async def webhook_secret(
    work: UnitOfWork, account_id: UUID | None, installation: str
) -> WebhookSecret:
    secrets = await work.accounts.webhook_secrets(account_id)
    return WebhookSecret(secrets.in_use(installation)[0], secrets.previous_until)


async def rotate_secret(db: Database, name: str, overlap: float) -> WebhookSecret:
    """For `overlap` seconds, webhooks carry a signature of the old secret too."""
    async with db.unit_of_work() as work:
        account, secret = await lock_account(work, name), new_webhook_secret()
        old = await work.accounts.webhook_secrets(account.id)
        await work.accounts.set_webhook_secrets(account.id, secret, old.current, overlap)
        now = await work.accounts.webhook_secrets(account.id)
        return WebhookSecret(secret, now.previous_until)
