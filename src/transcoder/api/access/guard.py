"""Authentication and authorisation. A route needs the admin scope unless it names another."""

import hmac
import ipaddress
import math
from contextlib import suppress
from urllib.parse import urlsplit

from litestar.handlers import BaseRouteHandler

from transcoder.api.access.peers import is_loopback
from transcoder.api.http.errors import RefusedWith
from transcoder.api.state import Api, Connection, api_of
from transcoder.domain.access import OPERATOR, Caller, Scope
from transcoder.domain.errors import BrokerUnavailable, Refused

OPEN = {"scope": None}
READ = {"scope": Scope.READ}
SUBMIT = {"scope": Scope.SUBMIT}
ADMIN = {"scope": Scope.ADMIN}
WORKER = {"scope": Scope.WORKER}
METRICS = {"scope": Scope.METRICS}
FILES = {"scope": Scope.READ, "is_media": True}

_FORWARDING_HEADERS = (
    "forwarded",
    "via",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
)


async def guard(connection: Connection, route: BaseRouteHandler) -> None:
    scope = route.opt.get("scope", Scope.ADMIN)
    if scope is None:
        return
    api = api_of(connection)
    if await _has_keys(api):
        caller = await _by_key(api, connection.headers.get("authorization", ""))
    else:
        await _require_local(api, connection, is_media=route.opt.get("is_media", False))
        caller = OPERATOR
    if not (caller.has_scope(scope) or caller.has_scope(route.opt.get("or_scope", scope))):
        raise Refused("forbidden", f"This key lacks the `{scope}` scope.")
    if scope is not Scope.WORKER:
        await _limit_rate(api, caller)
    connection.scope["user"] = caller


async def _has_keys(api: Api) -> bool:
    if not api.has_keys and await api.lookups.any_key_exists():
        api.has_keys = True
    return api.has_keys


async def _by_key(api: Api, authorization: str) -> Caller:
    scheme, _, secret = authorization.partition(" ")
    secret = secret.strip()
    if scheme.lower() != "bearer" or not secret:
        raise Refused("unauthorized", "Send a key, as `Authorization: Bearer KEY`.")
    if api.operator_key and hmac.compare_digest(secret.encode(), api.operator_key.encode()):
        return OPERATOR
    if (caller := await api.lookups.holder(secret)) is None:
        raise Refused("unauthorized", "The key is wrong, or has been revoked.")
    return caller


async def _limit_rate(api: Api, caller: Caller) -> None:
    for kind, holder in (("key", caller.key), ("account", caller.account)):
        if holder is None or holder.requests_per_minute is None:
            continue
        with suppress(BrokerUnavailable):  # Fail open while Redis is down.
            count, seconds_left = await api.services.broker.count_request(f"{kind}:{holder.id}")
            if count > holder.requests_per_minute:
                raise RefusedWith(
                    "rate_limited",
                    f"This {kind} may make {holder.requests_per_minute} requests a minute.",
                    {"Retry-After": str(max(1, math.ceil(seconds_left)))},
                )


async def _require_local(api: Api, connection: Connection, *, is_media: bool) -> None:
    """A browser or a proxy on this machine can forward a remote caller's request."""
    headers, origins = connection.headers, api.settings.cors_origins
    origin = headers.get("origin")
    is_allowed_origin = origin in origins or (is_media and "*" in origins)
    client, server = connection.scope["client"], connection.scope["server"]
    cause: str | None
    if client is None or server is None or not is_local_name(client[0]):
        cause = "comes from another machine"
    elif any(name in headers for name in _FORWARDING_HEADERS):
        cause = "came through a proxy"
    elif not _is_local_url("//" + headers.get("host", "localhost")):
        cause = "names a foreign Host"
    elif origin is not None and not is_allowed_origin and not _is_local_url(origin):
        cause = "has a foreign Origin"
    elif (cause := await api.peers.refusal_reason(client, (server[0], server[1] or 0))) is None:
        return
    raise Refused(
        "local_only",
        f"With no key the service answers only direct local callers, and this request {cause}."
        " Make a key with `transcoder keys create`, or set TRANSCODER_API_KEY.",
    )


def is_local_name(host: str) -> bool:
    try:
        return is_loopback(ipaddress.ip_address(host))
    except ValueError:
        return host.lower() == "localhost"


def _is_local_url(url: str) -> bool:
    try:
        return is_local_name(urlsplit(url).hostname or "")
    except ValueError:
        return False
