"""Checking a webhook."""

from collections.abc import Mapping

import msgspec
from standardwebhooks import Webhook, WebhookVerificationError

from transcoder.client.errors import ClientError
from transcoder.documents import WebhookEvent


class InvalidWebhook(ClientError):
    """The request was not signed with this secret in the last five minutes."""


def verify_webhook(secret: str, body: bytes, headers: Mapping[str, str]) -> WebhookEvent:
    """`body` must be the bytes as they arrived, not JSON that was parsed and written again."""
    try:
        Webhook(secret).verify(body, dict(headers.items()), json_parse=False)
    except WebhookVerificationError as error:
        raise InvalidWebhook(f"The webhook is not genuine: {error}.") from None
    return msgspec.json.decode(body, type=WebhookEvent)
