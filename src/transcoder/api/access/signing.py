"""Signed tokens, used in place of a key. Each has one purpose, one subject and an expiry."""

import base64
import hmac
import math
import time
from functools import lru_cache
from uuid import UUID

from transcoder.domain.errors import Refused

NEVER = 0  # As an expiry.

_SHORT_SIGNATURE = 22  # Characters, or 132 bits.
_MAX_KNOWN_IDS = 10_000


class Signer:
    """A token is one segment of a path. One whose subject is an id is short enough to paste."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        # A viewer sends the same token with every segment.
        self._known_id = lru_cache(_MAX_KNOWN_IDS)(self._signed_id)

    def sign(self, purpose: str, subject: str, expires: int) -> str:
        return self._sign(purpose, subject.encode(), expires, None)

    def subject(self, purpose: str, token: str) -> str:
        subject = self._verify(purpose, token, None)
        self._check_expiry(token)
        return subject.decode()

    def sign_id(self, purpose: str, id: UUID, expires: int) -> str:
        return self._sign(purpose, id.bytes, expires, _SHORT_SIGNATURE)

    def id(self, purpose: str, token: str) -> UUID:
        found = self._known_id(purpose, token)
        self._check_expiry(token)
        return found

    def is_of_id(self, token: str) -> bool:
        return len(token.rpartition(".")[2]) == _SHORT_SIGNATURE

    def expiry(self, token: str) -> float:
        """For a token that has been verified."""
        expires = int(token.split(".")[1])
        return math.inf if expires == NEVER else expires

    def _sign(self, purpose: str, subject: bytes, expires: int, length: int | None) -> str:
        claims = f"{_encode(subject)}.{expires}"
        return f"{claims}.{self._signature(purpose, claims)[:length]}"

    def _signed_id(self, purpose: str, token: str) -> UUID:
        return UUID(bytes=self._verify(purpose, token, _SHORT_SIGNATURE))

    def _check_expiry(self, token: str) -> None:
        if time.time() >= self.expiry(token):
            raise Refused("link_expired", "This link has expired. Ask for a new one.")

    def _verify(self, purpose: str, token: str, length: int | None) -> bytes:
        claims, _, signature = token.rpartition(".")
        expected = self._signature(purpose, claims)[:length]
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            raise Refused("invalid_link", "This link is not one that the service made.")
        return base64.urlsafe_b64decode(claims.partition(".")[0] + "==")

    def _signature(self, purpose: str, claims: str) -> str:
        return _encode(hmac.digest(self._secret, f"{purpose}\n{claims}".encode(), "sha256"))


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
