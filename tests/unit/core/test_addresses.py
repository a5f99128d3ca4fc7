"""The address guard, as a pure function. Nothing here opens a socket."""

from ipaddress import IPv6Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcoder.domain.addresses import AddressPolicy, is_public
from transcoder.domain.errors import Refused

ALL_SCHEMES = ("http", "https", "s3")
CLOSED_V4 = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24"
    " 192.168.0.0/16 198.18.0.0/15 224.0.0.0/4 240.0.0.0/4"
)
CLOSED_V6 = "::/96 64:ff9b:1::/48 2001::/32 fc00::/7 fe80::/10 fec0::/10 ff00::/8"


def within(networks):
    return st.one_of([st.ip_addresses(network=ip_network(each)) for each in networks.split()])


def code_of(address_policy, url):
    try:
        address_policy.check(url, "url", ALL_SCHEMES)
    except Refused as refusal:
        return refusal.code
    return None


@given(within(CLOSED_V4))
def test_a_closed_ipv4_address_is_closed_in_every_ipv6_wrapping(address):
    wrapped = [f"::ffff:{address}", f"64:ff9b::{address}", (0x2002 << 112) | (int(address) << 80)]

    assert not any(map(is_public, [address, *map(IPv6Address, wrapped)]))


@given(within(CLOSED_V6))
def test_special_ipv6_addresses_are_closed(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_ordinary_addresses_are_public(address):
    assert is_public(ip_address(address))


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("https://example.com/a.mov?b=c", None),
        ("HTTP://example.com:8080", None),
        ("http://app.localhost./", "url_not_allowed"),
        ("http://example.com@127.0.0.1/", "url_not_allowed"),
        ("http://[::1]/", "url_not_allowed"),
        ("file:///etc/passwd", "invalid_url"),
        ("example.com/a.mov", "invalid_url"),
        ("http://example.com:99999/", "invalid_url"),
        ("http://example.com/\r\nHost: x", "invalid_url"),
        ("s3://media/in/a b.mov", None),
        ("s3://media/in/../secret", "url_not_allowed"),
        ("s3://media/internal/a.mov", "url_not_allowed"),
        ("s3://media-private/in/a.mov", "url_not_allowed"),
    ],
)
def test_a_url_is_judged_by_its_scheme_host_and_prefix(url, code):
    assert code_of(AddressPolicy(allowed_s3_prefixes=("s3://media/in",)), url) == code


def test_the_operator_can_open_private_addresses_but_not_buckets_with_them():
    address_policy = AddressPolicy(allow_private_urls=True)

    assert (
        code_of(address_policy, "http://localhost/"),
        address_policy.allows_address("127.0.0.1"),
    ) == (None, True)
    assert code_of(address_policy, "s3://media/a") == "url_not_allowed"


@given(st.sampled_from(["", "http://", "s3://", "https://[", "http://a:"]), st.text())
def test_any_text_is_accepted_or_refused_and_nothing_else(start, rest):
    assert code_of(AddressPolicy(), start + rest) in (None, "invalid_url", "url_not_allowed")
