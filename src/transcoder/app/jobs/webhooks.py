"""Webhooks. An event is written in the transaction that changes its job, and sent afterwards."""

import msgspec

from transcoder.documents import WebhookEvent, job_document
from transcoder.domain.jobs import Job
from transcoder.domain.metrics import WEBHOOK_ATTEMPTS
from transcoder.domain.policy import Policy
from transcoder.domain.webhooks import Delivery, DeliveryAttempt, DeliveryState
from transcoder.postgres.database import Database, UnitOfWork

_A_DAY = 24 * 3600
_MIN_DELAY = 0.1


async def notify_ended(work: UnitOfWork, job: Job) -> None:
    await _notify(work, job, f"job.{job.status.lower()}")


async def notify_if_now_playable(work: UnitOfWork, before: Job, after: Job) -> None:
    if before.playback_path is None and after.playback_path is not None:
        await _notify(work, after, "job.playable")


async def _notify(work: UnitOfWork, job: Job, event: str) -> None:
    if job.webhook_url is not None:
        document = job_document(job, await work.jobs.content(job.id))
        body = msgspec.json.encode(WebhookEvent(event, job.updated_at, document))
        await work.deliveries.add(job, event, job.webhook_url, body.decode())


async def record_delivery(
    db: Database, policy: Policy, delivery: Delivery, attempt: DeliveryAttempt
) -> None:
    delay = retry_delay(policy, delivery.tries + 1)
    if attempt.error is None:
        state = DeliveryState.DELIVERED
    elif delay is None or attempt.status_code == 410:  # Gone: the receiver asks for no more.
        state = DeliveryState.FAILED
    else:
        state = DeliveryState.PENDING
    async with db.unit_of_work() as work:
        await work.deliveries.record(delivery, attempt, state, delay or 0)
        await work.deliveries.delete_settled(delivery.job_id)
        work.events.counts += WEBHOOK_ATTEMPTS.count("failed" if attempt.error else "delivered")


def retry_delay(policy: Policy, tries: int) -> float | None:
    """None once the waits so far add up to a day."""
    paced = msgspec.structs.replace(policy, retry_delay=max(policy.retry_delay, _MIN_DELAY))
    waited = sum(paced.delay_after(earlier) for earlier in range(1, tries))
    return paced.delay_after(tries) if waited < 1.1 * _A_DAY else None
