"""Reading a request, within limits."""

import json
from collections.abc import AsyncIterator, Collection
from typing import Any, TypeVar

import anyio
import msgspec

from transcoder.api.state import Request, api_of, services_of
from transcoder.app.uploads.disk_space import checking_disk_space
from transcoder.domain.errors import Refused
from transcoder.domain.sizes import size_text
from transcoder.domain.validation import advice, explain

T = TypeVar("T")

_MAX_JSON_DEPTH = 64
_CONTAINERS = (dict, list)


async def body_chunks(request: Request) -> AsyncIterator[bytes]:
    """The timeout is for idle time only, so a slow sender is never cut off."""
    timeout = api_of(request).settings.upload_idle_seconds
    while True:
        message: Any = None
        with anyio.move_on_after(timeout):
            message = await request.receive()
        if message is None:
            raise Refused("request_timeout", f"No byte arrived for {timeout:g} seconds.")
        if message["type"] != "http.request":
            raise Refused("request_aborted", "The connection closed before the request's end.")
        if message.get("body"):
            yield message["body"]
        if not message.get("more_body"):
            return


def upload_chunks(request: Request) -> AsyncIterator[bytes]:
    return checking_disk_space(services_of(request), body_chunks(request))


async def json_body(request: Request, type: type[T]) -> T:
    """No body at all counts as `{}`."""
    limit = api_of(request).settings.max_json_bytes
    if (request.content_length or 0) > limit:
        raise text_too_large(limit)
    body = bytearray()
    async for chunk in body_chunks(request):
        body += chunk
        if len(body) > limit:
            raise text_too_large(limit)
    return convert(parse_json(bytes(body) or b"{}", "The body"), type)


def parse_json(text: bytes, what: str) -> Any:
    too_deep = Refused("malformed_json", f"{what} is nested more than {_MAX_JSON_DEPTH} deep.")
    try:
        value = msgspec.json.decode(text.decode(json.detect_encoding(text)))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refused("malformed_json", f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(_MAX_JSON_DEPTH):
        level = [item for of in level if of and type(of) in _CONTAINERS for item in _items(of)]
    if any(type(item) in _CONTAINERS for item in level):
        raise too_deep
    return value


def convert(value: Any, type: type[T], *, from_text: bool = False) -> T:
    try:
        return msgspec.convert(value, type, strict=not from_text)
    except msgspec.ValidationError as error:
        raise Refused("invalid_request", explain(str(error), value, type)) from None


def refuse_unknown_parameters(request: Request, known: Collection[str] = ()) -> None:
    for name in request.query_params:
        if name not in known:
            hint = advice(name, known) if known else "Put fields in the body."
            raise Refused("invalid_request", f"Unknown parameter {name!r}. {hint}")


def text_too_large(limit: int) -> Refused:
    return Refused("request_too_large", f"A request may hold {size_text(limit)} of text at most.")


def input_too_large(limit: int) -> Refused:
    return Refused("input_too_large", f"An input may have {size_text(limit)} at most.")


def _items(container: dict[str, Any] | list[Any]) -> Collection[Any]:
    return container.values() if isinstance(container, dict) else container
