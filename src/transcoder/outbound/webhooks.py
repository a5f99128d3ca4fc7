"""One try at delivering a webhook, signed as Standard Webhooks says."""

from datetime import UTC, datetime

import anyio
import httpx
from standardwebhooks import Webhook

from transcoder.domain.accounts import WebhookSecrets
from transcoder.domain.addresses import NAMES_A_PRIVATE_ADDRESS, AddressPolicy
from transcoder.domain.webhooks import Delivery, DeliveryAttempt
from transcoder.outbound.guard import CALL_ERRORS, PrivateAddress, cause_of, guarded_client


async def send_webhook(
    address_policy: AddressPolicy,
    installation_secret: str,
    seconds: float,
    delivery: Delivery,
    secrets: WebhookSecrets,
) -> DeliveryAttempt:
    at, started = datetime.now(UTC), anyio.current_time()
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(delivery.id),
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": " ".join(
            Webhook(secret).sign(str(delivery.id), at, delivery.body)
            for secret in secrets.in_use(installation_secret)
        ),
    }
    status = None
    error: str | None = f"The receiver gave no answer in {seconds:g} seconds."
    try:
        async with await guarded_client(
            address_policy, httpx.Timeout(None, connect=seconds / 2)
        ) as client:
            with anyio.move_on_after(seconds):
                # The reply's body is never read, so it cannot hold us up or fill our memory.
                async with client.stream(
                    "POST", delivery.url, content=delivery.body, headers=headers
                ) as reply:
                    status = reply.status_code
                    error = None if reply.is_success else f"The receiver answered {status}."
    except PrivateAddress:
        error = f"The URL {NAMES_A_PRIVATE_ADDRESS}"
    except (httpx.InvalidURL, UnicodeError):
        error = "The URL is malformed."
    except CALL_ERRORS as failure:
        error = f"The receiver was not reached: {cause_of(failure)}."
    return DeliveryAttempt(at, round(anyio.current_time() - started, 3), status, error)
