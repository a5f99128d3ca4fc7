"""Requests, the envelope, and errors."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
import msgspec

from transcoder.domain.urls import masked

T = TypeVar("T")

_API_NAMES = {"start": "from", "end": "to"}  # `from` is a keyword of Python.


class ClientError(Exception):
    """The base of this client's errors. Its message is a sentence for a person."""


class Unreachable(ClientError):
    """The service gave no answer, or its answer was cut off."""


class ApiError(ClientError):
    """The service refused. `code` is stable."""

    def __init__(self, status: int, code: str, detail: str, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.retry_after = retry_after


class _Envelope(msgspec.Struct):
    data: Any
    code: str = ""


class Transport:
    def __init__(self, url: str, api_key: str | None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise ClientError("The API key has characters that no key has: copy it again.")
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
                # A reply to an upload waits for the whole file to reach the disk.
                timeout=httpx.Timeout(300, connect=10),
            )
        except httpx.InvalidURL as error:
            raise ClientError(f"{masked(url)} is not a URL: {error}.") from None

    def close(self) -> None:
        self._http.close()

    def call(self, type: type[T], method: str, path: str, **request: Any) -> T:
        with self.stream(method, path, **request) as response:
            try:
                return msgspec.convert(_envelope(response).data, type)
            except msgspec.DecodeError as error:
                raise ClientError(f"{masked(self.url)} is not a Transcoder: {error}.") from None

    @contextmanager
    def stream(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **request) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise Unreachable(
                f"No answer from {masked(self.url)} ({cause}): start `transcoder serve`, or set"
                " TRANSCODER_URL to where it runs."
            ) from error

    def _refusal(self, response: httpx.Response) -> ApiError:
        try:
            envelope = _envelope(response)
        except msgspec.DecodeError:
            answer = f"{response.status_code} {response.reason_phrase}"
            envelope = _Envelope(f"{masked(self.url)} answered {answer}.", "http_error")
        wait = response.headers.get("Retry-After", "")
        seconds = float(wait) if wait.isdecimal() else 0
        return ApiError(response.status_code, envelope.code, str(envelope.data), seconds)


class Retrier:
    """Retries with back-off through a restart or a rate limit. Other errors are raised."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._failing_since: float | None = None

    def reset(self) -> None:
        self._failing_since = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except (Unreachable, ApiError) as error:
            if isinstance(error, ApiError) and error.status not in (429, 502, 503, 504):
                raise
            self._failing_since = self._failing_since or time.monotonic()
            waited = time.monotonic() - self._failing_since
            if waited >= self._seconds:
                raise
            asked = error.retry_after if isinstance(error, ApiError) else 0
            time.sleep(max(asked, min(2, 0.1 + waited / 2)))


def api_fields(**values: Any) -> dict[str, Any]:
    """Keyword arguments under the API's names, with dates and ids as text."""
    named = {_API_NAMES.get(name) or _camel(name): value for name, value in values.items()}
    fields: dict[str, Any] = msgspec.to_builtins(named)
    return fields


def given_fields(**values: Any) -> dict[str, Any]:
    return api_fields(**{name: value for name, value in values.items() if value is not None})


def _camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))


def _envelope(response: httpx.Response) -> _Envelope:
    return msgspec.json.decode(response.read(), type=_Envelope)
