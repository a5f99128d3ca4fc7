"""Reads a libpq URL. Each parameter is honoured, ignored if that is harmless, or refused by name.

asyncpg reads most of them itself. It sends those that it does not know to the server as settings,
so `options` and `search_path` work, and the server refuses a name that nobody knows.
"""

import configparser
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode

from transcoder.domain.errors import SetupError

_CONNECT_SECONDS = 5

# As in libpq, the password may hold any character but a slash.
_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<user>[^:/]*?)(?::(?P<password>[^/]*?))?@)?"
    r"(?P<hosts>[^/?@]*)(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(\[[^]]*\]|[^:]*)(?::([0-9]{0,5}))?")

_IGNORED = {
    # Every query has a time limit, and a connection that exceeds it is closed.
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    "tcp_user_timeout",
    *("client_encoding", "fallback_application_name", "sslcompression", "sslkeylogfile"),
    *("gssdelegation", "load_balance_hosts", "max_protocol_version"),
    *("pgbouncer", "supa"),  # Supabase adds these for other clients.
}
# asyncpg lacks these. Each is refused, unless it has one of these values, which ask for nothing.
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "min_protocol_version": ("3.0",),
    "replication": ("0", "false", "no", "off"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    **dict.fromkeys(("hostaddr", "require_auth", "requirepeer", "sslcrldir"), ()),
    **dict.fromkeys(("scram_client_key", "scram_server_key"), ()),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), ()),
}
_CHOICES = {
    "channel_binding": ("disable", "prefer", "require"),
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "target_session_attrs": ("any", "primary", "read-write"),
}
# libpq also takes these from a service file or a variable, such as PGCHANNELBINDING.
_INHERITED = {
    **{name: f"PG{name.upper()}" for name in ("sslmode", "sslrootcert", "sslcert", "sslkey")},
    **{name: f"PG{name.upper()}" for name in ("sslcrl", "sslcrldir", "sslcertmode", "gssencmode")},
    "channel_binding": "PGCHANNELBINDING",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "require_auth": "PGREQUIREAUTH",
    "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
    "ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION",
}

CHANNEL_BINDING = (
    "in place of channel_binding=require, which the driver lacks, the server's certificate and"
    " name are verified"
)


@dataclass(frozen=True, kw_only=True)
class Target:
    dsns: list[str] = field(repr=False)  # For asyncpg: one for each host, in the order to try.
    connect_seconds: float | None
    tls: ssl.SSLContext | None  # Only for the system's authorities, which asyncpg cannot name.
    replaces_channel_binding: bool


def read_url(url: str) -> Target:
    """Blocks, since it may read certificates."""
    parameters = _parameters(url)
    if "host" not in parameters and "hostaddr" in parameters:
        parameters["host"] = parameters.pop("hostaddr")
    if not parameters.get("host", "").startswith("/"):  # Those are about a network.
        parameters = _inherited(parameters.get("service")) | parameters
    _drop_or_refuse(parameters)
    parameters.setdefault("application_name", "transcoder")
    connect_seconds = _connect_seconds(parameters.pop("connect_timeout", None))
    needs_binding = parameters.pop("channel_binding", None) == "require"
    tls = _set_up_tls(parameters, needs_binding)
    hosts = _hosts(parameters.pop("host", ""), parameters.pop("port", ""))
    if len(hosts) > 1:
        parameters.setdefault("target_session_attrs", "read-write")
    return Target(
        dsns=[f"postgresql://?{urlencode(parameters | host, quote_via=quote)}" for host in hosts],
        connect_seconds=connect_seconds,
        tls=tls,
        replaces_channel_binding=needs_binding,
    )


def _refusal(cause: str) -> SetupError:
    return SetupError(f"TRANSCODER_DATABASE_URL {cause}.")


def _malformed() -> SetupError:
    return _refusal(
        "is not a Postgres URL: give one like postgresql://user:password@host:5432/database,"
        " with any slash in the password written as %2F"
    )


def _parameters(url: str) -> dict[str, str]:
    """As in libpq, the query overrides the rest, and an empty value counts as none."""
    if not (parts := _URL.fullmatch(url)):
        raise _malformed()
    found = {name: unquote(parts[name] or "") for name in ("user", "password", "dbname")}
    hosts = [_HOST.fullmatch(each) for each in parts["hosts"].split(",")]
    if not all(hosts):
        raise _malformed()
    found["host"] = ",".join(unquote(each[1]) for each in hosts if each)
    found["port"] = ",".join(each[2] or "" for each in hosts if each)
    try:  # Strictly, or a mistyped `sslmode` would be dropped.
        found |= parse_qsl((parts["query"] or "").rstrip("&"), strict_parsing=True)
    except ValueError:
        raise _refusal("has a parameter with no value: write each as name=value") from None
    for older_name in ("ssl", "requiressl"):
        if found.get(older_name) in ("true", "1"):
            del found[older_name]
            found.setdefault("sslmode", "require")
    return {name: value for name, value in found.items() if value}


def _inherited(service: str | None) -> dict[str, str]:
    services = configparser.ConfigParser(interpolation=None)
    if service:
        services.read(os.environ.get("PGSERVICEFILE") or _in_home(".pg_service.conf"))
    values = {
        name: services.get(service or "", name, fallback=os.environ.get(variable))
        for name, variable in _INHERITED.items()
    }
    return {name: value for name, value in values.items() if value}


def _drop_or_refuse(parameters: dict[str, str]) -> None:
    for name, value in list(parameters.items()):
        if name in _IGNORED or value in _UNSUPPORTED.get(name, ()):
            del parameters[name]
        elif name in _UNSUPPORTED:
            raise _refusal(f"asks for {name}, which Transcoder's driver cannot honour: remove it")
        elif name in _CHOICES and value not in _CHOICES[name]:
            raise _refusal(f"has a bad {name}: use one of {', '.join(_CHOICES[name])}")


def _connect_seconds(text: str | None) -> float | None:
    try:
        return _CONNECT_SECONDS if text is None else max(int(text), 0) or None
    except ValueError:
        raise _refusal("has a bad connect_timeout: give whole seconds") from None


def _hosts(hosts: str, ports: str) -> list[dict[str, str]]:
    names, numbers = hosts.split(","), ports.split(",")
    if len(numbers) == 1:
        numbers *= len(names)
    if len(numbers) != len(names) or not all(int(n) < 65536 for n in numbers if n.isdecimal()):
        raise _malformed()
    is_bare_ipv6 = re.compile(r"[0-9a-fA-F]*:[0-9a-fA-F]*:.*").fullmatch
    return [
        {"host": f"[{name}]" if is_bare_ipv6(name) else name, "port": number}
        for name, number in zip(names, numbers, strict=True)
    ]


def _set_up_tls(parameters: dict[str, str], needs_binding: bool) -> ssl.SSLContext | None:
    """Channel binding proves that nobody is between us and the server. So does `verify-full`."""
    mode, roots = parameters.get("sslmode"), parameters.get("sslrootcert")
    has_roots = roots is not None or os.path.isfile(_in_home(".postgresql/root.crt"))  # noqa: PTH113
    if needs_binding:
        if mode == "disable" or re.search("(^|,)/", parameters.get("host", "")):
            raise _refusal("has channel_binding=require, which needs TLS: use both or neither")
        parameters["sslmode"] = "verify-full"
    elif roots == "system" and mode not in (None, "verify-full"):
        raise _refusal(f"has sslrootcert=system with sslmode={mode}: use sslmode=verify-full")
    elif mode in ("verify-ca", "verify-full") and not has_roots:
        raise _refusal(
            f"has sslmode={mode} and no sslrootcert: name the file of the host's certificate"
            " authority, or for a public one use sslmode=verify-full&sslrootcert=system"
        )
    if mode == "disable":
        return None
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
        path = parameters.get(name)
        if path not in (None, "system") and not os.access(path, os.R_OK):
            raise _refusal(f"names {path} as {name}, which cannot be read: correct it")
    if roots != "system" and (has_roots or not needs_binding):
        return None
    try:
        return _with_system_roots(parameters)
    except (OSError, KeyError) as error:
        raise _refusal(f"has TLS parameters that do not load ({error}): correct them") from None


def _with_system_roots(parameters: dict[str, str]) -> ssl.SSLContext:
    """asyncpg ignores the URL's other TLS parameters when it is given a context."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    if certificate := parameters.get("sslcert"):
        password = parameters.get("sslpassword", "")
        context.load_cert_chain(certificate, parameters.get("sslkey"), password)
    if revoked := parameters.get("sslcrl"):
        context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    for limit, name in (("min", "minimum_version"), ("max", "maximum_version")):
        if version := parameters.get(f"ssl_{limit}_protocol_version"):
            setattr(context, name, ssl.TLSVersion[version.replace(".", "_")])
    return context


def _in_home(name: str) -> str:
    return os.path.expanduser(Path("~", name))  # noqa: PTH111 (Path's raises with no home)
