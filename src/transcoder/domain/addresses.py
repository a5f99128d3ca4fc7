"""Which addresses a user may make this service call."""

import ipaddress
from ipaddress import IPv4Address, IPv6Address, IPv6Network
from typing import Annotated
from urllib.parse import unquote, urlsplit

from msgspec import Meta, Struct

from transcoder.domain.errors import Refused
from transcoder.domain.validation import described

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Older Pythons count these as global.
_SPECIAL = (ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("192.88.99.0/24"))


class AddressPolicy(Struct, frozen=True, kw_only=True):
    allow_private_urls: Annotated[
        bool, Meta(description="Lets inputs and webhooks name loopback and private addresses.")
    ] = False
    allowed_s3_prefixes: Annotated[
        tuple[Annotated[str, Meta(pattern=described("^s3://[^/]+", "an s3:// URL"))], ...],
        Meta(description="The `s3://bucket/folder/` prefixes that inputs may name."),
    ] = ()

    def allows_address(self, address: str) -> bool:
        return self.allow_private_urls or is_public(ipaddress.ip_address(address))

    def check(self, url: str, field: str, schemes: tuple[str, ...] = ("http", "https")) -> None:
        """The checks that need no DNS. A host name is checked after it is resolved."""
        try:
            parts = urlsplit(url)
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or parts.scheme not in schemes or not url.isprintable() or url != url.strip():
            kinds = " or ".join(f"{scheme}://" for scheme in schemes)
            raise Refused("invalid_url", f"`{field}` must be a whole URL that starts with {kinds}.")
        if parts.scheme == "s3":
            self._check_s3(url, field)
        elif not self.allow_private_urls and _is_private_literal(host):
            raise Refused("url_not_allowed", f"`{field}` {NAMES_A_PRIVATE_ADDRESS}")

    def _check_s3(self, url: str, field: str) -> None:
        bucket, key = s3_location(url)
        is_plain = not {"", ".", ".."} & set(key.split("/"))
        folders = (prefix.removesuffix("/") + "/" for prefix in self.allowed_s3_prefixes)
        if not (is_plain and any(f"s3://{bucket}/{key}".startswith(f) for f in folders)):
            raise Refused(
                "url_not_allowed",
                f"`{field}` is not a file under one of TRANSCODER_ALLOWED_S3_PREFIXES.",
            )


NAMES_A_PRIVATE_ADDRESS = (
    "leads to a private or local address. The operator can allow those with"
    " TRANSCODER_ALLOW_PRIVATE_URLS."
)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if inner := inner or address.ipv4_mapped or address.sixtofour:
            return is_public(inner)
        if address not in _GLOBAL_UNICAST:
            return False
    is_special = any(address in network for network in _SPECIAL)
    return address.is_global and not address.is_multicast and not is_special


def s3_location(url: str) -> tuple[str, str]:
    """Bucket and key. As with AWS's own tools, the key is taken as it is written."""
    bucket, _, key = url[len("s3://") :].partition("/")
    return bucket, key


def name_in(url: str) -> str:
    return s3_location(url)[1] if url.lower().startswith("s3:") else unquote(urlsplit(url).path)


def _is_private_literal(host: str) -> bool:
    try:
        return not is_public(ipaddress.ip_address(host))
    except ValueError:
        return f".{host.rstrip('.')}".endswith(".localhost")
