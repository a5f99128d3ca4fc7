from collections.abc import Sequence
from urllib.parse import urlsplit
from uuid import UUID, uuid4

from transcoder.domain.jobs import Job
from transcoder.domain.webhooks import Delivery, DeliveryAttempt, DeliveryState
from transcoder.postgres.engine import columns_of, fetch, fetch_all, fetch_one, to_json

_DELIVERY = columns_of(Delivery)
_ATTEMPTS_KEPT = 100


class DeliveryRepository:
    async def add(self, job: Job, event: str, url: str, body: str) -> None:
        receiver = urlsplit(url).netloc.rpartition("@")[2].lower()
        await fetch(
            """INSERT INTO deliveries (id, job_id, owner_id, event, url, receiver, body)
            VALUES ($1, $2, $3, $4, $5, $6, $7)""",
            *(uuid4(), job.id, job.owner_id, event, url, receiver, body),
        )

    async def take_due(self, except_to: Sequence[str], lease: float) -> Delivery | None:
        return await fetch_one(
            Delivery,
            f"""UPDATE deliveries
            SET next_attempt_at = clock_timestamp() + make_interval(secs => $2)
            WHERE id = (
                SELECT id FROM deliveries
                WHERE next_attempt_at <= statement_timestamp() AND receiver <> ALL($1)
                ORDER BY next_attempt_at LIMIT 1 FOR UPDATE SKIP LOCKED
            ) RETURNING {_DELIVERY}""",
            *(except_to, lease),
        )

    async def record(
        self, delivery: Delivery, attempt: DeliveryAttempt, state: DeliveryState, delay: float
    ) -> None:
        # The lease's expiry is the fencing token: a resend or another sender changes it.
        await fetch(
            """UPDATE deliveries SET state = $3, tries = tries + 1, attempts = $4, next_attempt_at =
                CASE WHEN $3 = 'pending' THEN clock_timestamp() + make_interval(secs => $5) END
            WHERE id = $1 AND next_attempt_at = $2""",
            *(delivery.id, delivery.next_attempt_at, state),
            *(to_json([*delivery.attempts, attempt][-_ATTEMPTS_KEPT:]), delay),
        )

    async def resend(self, job_id: UUID, delivery_id: UUID) -> Delivery | None:
        return await fetch_one(
            Delivery,
            f"""UPDATE deliveries SET state = 'pending', tries = 0,
                next_attempt_at = clock_timestamp()
            WHERE id = $2 AND job_id = $1 RETURNING {_DELIVERY}""",
            *(job_id, delivery_id),
        )

    async def of_job(self, job_id: UUID) -> list[Delivery]:
        ordered = f"SELECT {_DELIVERY} FROM deliveries WHERE job_id = $1 ORDER BY created_at"
        return await fetch_all(Delivery, ordered, job_id)

    async def delete_settled(self, job_id: UUID) -> None:
        """If the job is deleted, drop those of its events that are no longer being tried."""
        await fetch(
            """DELETE FROM deliveries WHERE job_id = $1 AND state <> 'pending'
                AND (SELECT deleted_at IS NULL FROM jobs WHERE id = $1) IS NOT TRUE""",
            job_id,
        )
