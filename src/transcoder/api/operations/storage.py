"""Storage over HTTP, for workers that share no disk with the API, and for a segment cache."""

import time
from contextlib import aclosing
from typing import Annotated

from litestar import get, post, put, route
from litestar.params import FromPath, QueryParameter
from litestar.response import Stream
from msgspec import Struct

from transcoder.api.access.guard import OPEN, WORKER
from transcoder.api.http.bodies import body_chunks, json_body
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.http.ranges import serve
from transcoder.api.state import Api, Request, api_of, services_of
from transcoder.app.uploads.receive import batched
from transcoder.documents import Listing, Space
from transcoder.domain.errors import Refused
from transcoder.domain.storage_keys import PROBES, attempt_of, is_key
from transcoder.domain.work import StoredFile

_PAGE = 1000
_PURPOSE = "storage"


class Deletion(Struct, forbid_unknown_fields=True):
    keys: list[str] = []
    prefix: str | None = None


@get("/api/storage", opt=WORKER, responses=errors())
async def get_space(request: Request) -> Envelope[Space]:
    """Show how much space the storage has left."""
    return ok(Space(await services_of(request).storage.free_bytes()))


@get("/api/storage/files", opt=WORKER, responses=errors())
async def list_stored(
    request: Request,
    prefix: Annotated[str, QueryParameter()] = "",
    after: Annotated[str, QueryParameter()] = "",
) -> Envelope[Listing]:
    """List stored files in the order of their keys."""
    items: list[StoredFile] = []
    files = services_of(request).storage.list(prefix and _prefix(prefix), after and _key(after))
    async with aclosing(files):
        async for file in files:
            if len(items) == _PAGE:
                return ok(Listing(items, items[-1].key))
            items.append(file)
    return ok(Listing(items, None))


@route(
    "/api/storage/files/{key:path}",
    http_method=["GET", "HEAD"],
    opt=WORKER | {"is_file": True},
    responses=errors(404, 416),
)
async def read_stored(request: Request, key: FromPath[str]) -> Stream:
    """Read a stored file."""
    return await _serve(request, _key(key.lstrip("/")))


@put(
    "/api/storage/files/{key:path}",
    opt=WORKER | {"body": bytes},
    responses=errors(404, 408, 409, 507),
)
async def write_stored(request: Request, key: FromPath[str]) -> Envelope[StoredFile]:
    """Store the request's body. Only a running attempt may write, and only under its own id."""
    key, storage = _key(key.lstrip("/")), services_of(request).storage
    if not key.startswith(PROBES):
        await _require_running_attempt(request, key)
    return ok(StoredFile(key, await storage.write(key, batched(body_chunks(request)))))


@post(
    "/api/storage/delete",
    status_code=200,
    opt=WORKER | {"body": Deletion},
    responses=errors(408, 413),
)
async def delete_stored(request: Request) -> Envelope[None]:
    """Remove a worker's test files. All others are the sweeper's to remove."""
    deletion, storage = await json_body(request, Deletion), services_of(request).storage
    keys = [_key(key) for key in deletion.keys]
    prefixes = [] if deletion.prefix is None else [_prefix(deletion.prefix)]
    if not all(name.startswith(PROBES) for name in keys + prefixes):
        raise Refused("forbidden", f"A worker deletes only under {PROBES}.")
    await storage.delete(keys)
    for prefix in prefixes:
        await storage.delete_prefix(prefix)
    return ok(None)


def storage_token(api: Api, key: str, seconds: int) -> str:
    return api.signer.sign(_PURPOSE, key, int(time.time()) + seconds)


@route(
    "/api/storage/signed",
    http_method=["GET", "HEAD"],
    opt=OPEN | {"is_file": True},
    responses=errors(404, 416),
)
async def read_signed(request: Request, token: Annotated[str, QueryParameter()] = "") -> Stream:
    """Read the segment that an `X-Accel-Redirect` names. For nginx or a CDN."""
    return await _serve(request, api_of(request).signer.subject(_PURPOSE, token))


async def _serve(request: Request, key: str) -> Stream:
    file = StoredFile(key, await services_of(request).storage.size(key))
    return await serve(request, file, "application/octet-stream", {"Cache-Control": "no-store"})


async def _require_running_attempt(request: Request, key: str) -> None:
    if (attempt_id := attempt_of(key)) is None:
        raise Refused("forbidden", "A worker writes only under an attempt's prefix.")
    async with services_of(request).db.autocommit() as work:
        attempt = await work.attempts.get(attempt_id)
    if attempt is None or attempt.outcome is not None:
        raise Refused("attempt_superseded", "The attempt no longer holds its task.")


def _key(text: str) -> str:
    if not is_key(text):
        raise Refused("invalid_request", f"{text!r} is not a storage key.")
    return text


def _prefix(text: str) -> str:
    if not text.endswith("/"):
        raise Refused("invalid_request", "A `prefix` ends in a slash.")
    return _key(text.removesuffix("/")) + "/"
