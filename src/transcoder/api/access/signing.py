"""Signed tokens, used in place of a key. Each has one purpose, one subject and an expiry."""

import base64
import hmac
import math
import time

from transcoder.domain.errors import Refused


class Signer:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    def sign(self, purpose: str, subject: str, expires: int) -> str:
        """The token is one segment of a path."""
        claims = f"{_encode(subject.encode())}.{expires}"
        return f"{claims}.{self._signature(purpose, claims)}"

    def subject(self, purpose: str, token: str) -> str:
        claims, _, signature = token.rpartition(".")
        if not hmac.compare_digest(signature.encode(), self._signature(purpose, claims).encode()):
            raise Refused("invalid_link", "This link is not one that the service made.")
        subject, _, expires = claims.partition(".")
        if time.time() >= int(expires):
            raise Refused("link_expired", "This link has expired. Ask for a new one.")
        return base64.urlsafe_b64decode(subject + "==").decode()

    def seconds_left(self, token: str) -> int:
        """For a token that `subject` has accepted."""
        return max(0, int(token.split(".")[1]) - math.ceil(time.time()))

    def _signature(self, purpose: str, claims: str) -> str:
        return _encode(hmac.digest(self._secret, f"{purpose}\n{claims}".encode(), "sha256"))


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
