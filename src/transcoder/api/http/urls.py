"""The base and the expiry of the URLs that the service returns."""

import math
import time

from msgspec import UNSET, Meta, UnsetType

from transcoder.api.state import Api, Request, api_of
from transcoder.domain.errors import Refused

_DEFAULT_SECONDS = 3600
DEFAULT_TTL = Meta(extra_json_schema={"default": _DEFAULT_SECONDS})


def expiry(api: Api, seconds: int | UnsetType) -> int:
    longest = api.settings.max_link_seconds
    if seconds is UNSET:
        seconds = min(_DEFAULT_SECONDS, longest)
    if seconds > longest:
        raise Refused("invalid_request", f"`ttlSeconds` may be {longest} at most.")
    return math.ceil(time.time()) + seconds


def public_url(request: Request, path: str) -> str:
    if base := api_of(request).settings.public_url:
        return base.rstrip("/") + path
    headers = request.headers
    scheme = "https" if headers.get("x-forwarded-proto", "").startswith("https") else "http"
    host = headers.get("x-forwarded-host", "").partition(",")[0] or headers.get("host", "localhost")
    return f"{scheme}://{host.strip()}{path}"
