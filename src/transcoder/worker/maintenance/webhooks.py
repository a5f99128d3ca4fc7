"""Sends webhooks. Each try is a task of its own, so a slow receiver delays nobody else."""

from collections import Counter
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup
from loguru import logger

from transcoder.app.jobs.webhooks import record_delivery
from transcoder.app.services import Services
from transcoder.concurrency.backoff import log_errors, retry_outages
from transcoder.domain.accounts import WebhookSecrets
from transcoder.domain.webhooks import Delivery, DeliveryAttempt

Send = Callable[[Delivery, WebhookSecrets], Awaitable[DeliveryAttempt]]

_POLL_SECONDS = 0.5
_MAX_IN_FLIGHT = 256
_MAX_PER_RECEIVER = 8


class WebhookSender:
    def __init__(self, services: Services, send: Send, timeout: float) -> None:
        self._services = services
        self._send = send
        self._lease = timeout + 5  # If we die in mid-try, it falls due again after this.
        self._in_flight: Counter[str] = Counter()
        self._has_capacity = anyio.Event()

    async def run(self) -> None:
        async with anyio.create_task_group() as tries:
            while True:
                self._has_capacity = anyio.Event()
                with log_errors("Could not look for webhooks to send"):
                    await self._start_due(tries)
                with anyio.move_on_after(_POLL_SECONDS):
                    await self._has_capacity.wait()

    async def _start_due(self, tries: TaskGroup) -> None:
        while self._in_flight.total() < _MAX_IN_FLIGHT:
            busy = [name for name, n in self._in_flight.items() if n >= _MAX_PER_RECEIVER]
            async with self._services.db.autocommit() as work:
                delivery = await work.deliveries.take_due(busy, self._lease)
                if delivery is None:
                    return
                secrets = await work.accounts.webhook_secrets(delivery.owner_id)
            self._in_flight[delivery.receiver] += 1
            tries.start_soon(self._try, delivery, secrets)

    async def _try(self, delivery: Delivery, secrets: WebhookSecrets) -> None:
        log = logger.bind(job=str(delivery.job_id))
        try:
            attempt = await self._send(delivery, secrets)
            log.info("Webhook {}: {}", delivery.event, attempt.error or "Delivered.")
            services = self._services
            await retry_outages(record_delivery, services.db, services.policy, delivery, attempt)
        except Exception:
            log.exception("Could not send a webhook")
        finally:
            self._in_flight -= Counter([delivery.receiver])
            self._has_capacity.set()
