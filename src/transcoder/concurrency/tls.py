"""Whose certificates our HTTPS requests trust."""

import ssl
from functools import cache

import httpx


@cache
def tls_context() -> ssl.SSLContext:
    """The public CAs, or those in SSL_CERT_FILE, and the system's. The first call blocks."""
    context = httpx.create_ssl_context()
    context.load_default_certs()  # httpx alone would not know a private CA that is installed.
    return context
