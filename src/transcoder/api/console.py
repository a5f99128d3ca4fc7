"""Serves the console and Swagger UI. Their files hold no data, so they need no key."""

import gzip
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync
from litestar import Response, route
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

from transcoder.api.access.guard import OPEN
from transcoder.api.state import Request, api_of

BUILT = Path(__file__).parent.parent / "console" / "dist"

_PUBLIC: dict[str, Any] = {"http_method": ["GET", "HEAD"], "opt": OPEN, "include_in_schema": False}
_ASSET = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", re.IGNORECASE)
_TYPES = {
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}

_OWN_FILES = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'"
)
# With Trusted Types the browser itself refuses to turn a string into markup. The `default`
# policy, in player/shaka.ts, makes none either. Streams play from blob: URLs, and a subtitle track
# that the browser draws starts as an empty data: URL.
_PLAYER = (
    f"{_OWN_FILES}; img-src 'self'; media-src 'self' blob: data:;"
    " require-trusted-types-for 'script'; trusted-types vue default"
)
_CONSOLE = f"{_PLAYER}; frame-ancestors 'none'"
_SWAGGER = f"{_OWN_FILES}; img-src 'self' data: blob:; media-src blob:; frame-ancestors 'none'"

_NOT_BUILT = """Transcoder's API is running, but its console has not been built.

In the checkout, run this and then reload the page:

    .venv/bin/python src/transcoder/console/build.py

It needs the npm registry, and fetches Node from conda-forge if the machine has none.
"""


@route(
    ["/", "/jobs", "/jobs/{id:str}", "/operations", "/usage", "/accounts", "/accounts/{id:str}"],
    **_PUBLIC,
)
async def get_console(request: Request) -> Response[bytes]:
    page = await _page(request, "index.html", _CONSOLE)
    if "clear-cache" in request.query_params:  # At sign-out: a script cannot empty the HTTP cache.
        page.set_header("Clear-Site-Data", '"cache"')
    return page


@route("/embed", **_PUBLIC)
async def get_player(request: Request) -> Response[bytes]:
    """Any site may frame this one: it knows no key, and plays only a signed link."""
    return await _page(request, "embed.html", _PLAYER)


@route("/docs", **_PUBLIC)
async def get_docs(request: Request) -> Response[bytes]:
    return await _page(request, "docs.html", _SWAGGER)


@route("/assets/{name:str}", **_PUBLIC)
async def get_asset(request: Request, name: FromPath[str]) -> Response[bytes]:
    path = BUILT / "assets" / name
    if not _ASSET.fullmatch(name) or path.suffix not in _TYPES:
        raise NotFoundException
    use_gzip = path.suffix != ".woff2" and _GZIP.search(request.headers.get("accept-encoding", ""))
    try:
        content = await run_sync(_gzipped if use_gzip else _uncompressed, path)
    except OSError:
        raise NotFoundException from None
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable",  # Its name holds its hash.
        "Vary": "Accept-Encoding",
        **({"Content-Encoding": "gzip"} if use_gzip else {}),
    }
    return _reply(content, _TYPES[path.suffix], _CONSOLE, headers)


async def _page(request: Request, name: str, policy: str) -> Response[bytes]:
    headers = {"Cache-Control": "no-cache", "Referrer-Policy": "same-origin"}
    try:
        page = await run_sync((BUILT / name).read_bytes)
    except FileNotFoundError:
        return _reply(_NOT_BUILT.encode(), "text/plain", policy, headers, status=503)
    if api_of(request).has_keys:  # So that the console asks for one without being refused first.
        page = page.replace(b'data-keys="off"', b'data-keys="on"')
    if origin := api_of(request).bucket_origin:  # Segments are redirected there.
        policy = re.sub(r"(?:connect|media)-src 'self'", lambda own: f"{own[0]} {origin}", policy)
    return _reply(page, "text/html", policy, headers)


@lru_cache(maxsize=64)
def _uncompressed(path: Path) -> bytes:
    """Cached, so that slow readers share one copy."""
    return path.read_bytes()


@lru_cache(maxsize=64)
def _gzipped(path: Path) -> bytes:
    return gzip.compress(path.read_bytes(), mtime=0)


def _reply(
    content: bytes, media_type: str, policy: str, headers: dict[str, str], status: int = 200
) -> Response[bytes]:
    guards = {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
    return Response(content, status_code=status, media_type=media_type, headers=headers | guards)
