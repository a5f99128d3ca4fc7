"""Charges accounts for their running tasks, and wakes a slot for what no transaction announces."""

from transcoder.app.services import Services


async def settle_shares(services: Services) -> None:
    async with services.db.autocommit() as work:
        await work.queue.settle_shares()
        is_due = bool(await work.queue.due_needs())
    if is_due:  # Such as a retry whose time has come, or a job whose wake-up Redis has lost.
        await services.broker.queue.wake_one()
