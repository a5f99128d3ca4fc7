"""Queues the jobs that are ready in Postgres and absent from Redis: due retries, and lost ids."""

from transcoder.app.services import Services

# Only the front of each list matters now; later passes reach the rest as it moves up.
_WINDOW = 500


async def refill_queue(services: Services) -> None:
    async with services.db.autocommit() as work:
        oldest = await work.tasks.oldest_due_jobs(_WINDOW)
    if oldest:
        await services.broker.queue.refill(oldest)
