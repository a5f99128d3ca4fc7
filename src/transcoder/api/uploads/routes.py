"""Routes for resumable uploads: with a key, and under a minted URL for a browser that has none."""

import time
from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID, uuid4

import msgspec
from litestar import Response, delete, get, head, patch, post, route
from litestar.params import FromPath, PathParameter, QueryParameter
from msgspec import UNSET, Meta, Struct, UnsetType

from transcoder.api.access.guard import OPEN, READ, SUBMIT
from transcoder.api.http.bodies import input_too_large, json_body, refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.http.urls import DEFAULT_TTL, expiry, public_url
from transcoder.api.jobs.routes import AccountFilter, PageSize
from transcoder.api.state import Request, api_of
from transcoder.api.uploads import tus
from transcoder.app.accounts.manage import visible_owner
from transcoder.documents import UploadPage, UploadUrl
from transcoder.domain.access import OPERATOR, Caller
from transcoder.domain.errors import Refused
from transcoder.domain.submissions import Seconds

UploadId = Annotated[UUID, PathParameter(description="The `uploadId`.")]

_CREATE, _RESUME = "create upload", "resume upload"
_CREATE_ERRORS = errors(408, 409, 412, 413, 460, 507)
_RESUME_ERRORS = errors(404, 408, 409, 412, 413, 415, 460, 507)


class UploadUrlRequest(Struct, rename="camel", forbid_unknown_fields=True):
    ttl_seconds: Annotated[
        Seconds | UnsetType, Meta(description="How long the upload may be begun."), DEFAULT_TTL
    ] = UNSET
    max_bytes: Annotated[int, Meta(ge=1)] | None = None


class _Grant(Struct, array_like=True):
    upload_id: UUID
    key_id: UUID | None
    max_bytes: int


@route("/api/uploads", http_method="OPTIONS", status_code=204, opt=SUBMIT, responses=errors())
async def describe_uploads(request: Request) -> Response[None]:
    """Show the tus version, extensions and size limit."""
    return tus.capabilities(api_of(request).settings.max_upload_bytes)


@get("/api/uploads", opt=READ, responses=errors(404))
async def list_uploads(
    request: Request,
    account: AccountFilter = None,
    size: PageSize = 100,
    cursor: Annotated[UUID | None, QueryParameter(description="A page's `nextCursor`.")] = None,
) -> Envelope[UploadPage]:
    """List the uploads that no job uses. Each counts as stored at its whole length."""
    refuse_unknown_parameters(request, ["account", "size", "cursor"])
    db = api_of(request).services.db
    owner_id = await visible_owner(db, request.user, account)
    async with db.autocommit() as work:
        found = await work.uploads.unused(owner_id, cursor, size + 1)
    return ok(UploadPage(found[:size], str(found[size - 1].id) if len(found) > size else None))


@post("/api/uploads", opt=SUBMIT | {"tus": "create"}, responses=_CREATE_ERRORS)
async def create_upload(request: Request) -> Response[None]:
    """Begin a tus upload. The last segment of its `Location` is the `uploadId`."""
    upload_id = uuid4()
    location = public_url(request, f"/api/uploads/{upload_id}")
    limit = api_of(request).settings.max_upload_bytes
    return await tus.create(request, request.user, upload_id, limit, location)


@head("/api/uploads/{id:str}", opt=SUBMIT | {"tus": "inspect"}, responses=errors(404, 412))
async def inspect_upload(request: Request, id: UploadId) -> Response[None]:
    """Show how much of an upload is safely stored."""
    return await tus.inspect(request, request.user, id)


@patch(
    "/api/uploads/{id:str}",
    status_code=204,
    opt=SUBMIT | {"tus": "resume"},
    responses=_RESUME_ERRORS,
)
async def resume_upload(request: Request, id: UploadId) -> Response[None]:
    """Add bytes to an upload, at its offset."""
    return await tus.resume(request, request.user, id)


@delete("/api/uploads/{id:str}", opt=SUBMIT | {"tus": "end"}, responses=errors(404, 409, 412))
async def terminate_upload(request: Request, id: UploadId) -> Response[None]:
    """Remove an upload that no job uses."""
    return await tus.terminate(request, request.user, id)


@post("/api/upload-urls", opt=SUBMIT | {"body": UploadUrlRequest}, responses=errors(408, 413))
async def mint_upload_url(request: Request) -> Envelope[UploadUrl]:
    """Make a short-lived URL to which a browser with no key can upload one file."""
    refuse_unknown_parameters(request)
    api, wanted = api_of(request), await json_body(request, UploadUrlRequest)
    limit = api.settings.max_upload_bytes
    grant = _Grant(uuid4(), request.user.key_id, wanted.max_bytes or limit)
    if grant.max_bytes > limit:
        raise input_too_large(limit)
    expires = expiry(api, wanted.ttl_seconds)
    url = _signed_url(request, _CREATE, grant, expires)
    expires_at = datetime.fromtimestamp(expires, UTC)
    return ok(UploadUrl(url, grant.upload_id, grant.max_bytes, expires_at), 201)


@route(
    "/api/upload-urls/{token:str}",
    http_method="OPTIONS",
    status_code=204,
    opt=OPEN,
    responses=errors(),
)
async def describe_minted_upload(request: Request, token: FromPath[str]) -> Response[None]:
    """Show the tus version, extensions and this URL's size limit."""
    grant, _ = await _verify_grant(request, _CREATE, token)
    return tus.capabilities(grant.max_bytes)


@post("/api/upload-urls/{token:str}", opt=OPEN | {"tus": "create"}, responses=_CREATE_ERRORS)
async def create_minted_upload(request: Request, token: FromPath[str]) -> Response[None]:
    """Begin the one upload that a minted URL allows."""
    grant, caller = await _verify_grant(request, _CREATE, token)
    # An upload that has begun may outlive its URL. It has an expiry of its own.
    expires = int(time.time()) + api_of(request).settings.max_link_seconds
    location = f"{_signed_url(request, _RESUME, grant, expires)}/{grant.upload_id}"
    return await tus.create(request, caller, grant.upload_id, grant.max_bytes, location)


_MINTED = "/api/upload-urls/{token:str}/{id:str}"


@head(_MINTED, opt=OPEN | {"tus": "inspect"}, responses=errors(404, 412))
async def inspect_minted_upload(
    request: Request, token: FromPath[str], id: UploadId
) -> Response[None]:
    """Show how much of an upload is safely stored."""
    return await tus.inspect(request, await _granted_caller(request, token, id), id)


@patch(_MINTED, status_code=204, opt=OPEN | {"tus": "resume"}, responses=_RESUME_ERRORS)
async def resume_minted_upload(
    request: Request, token: FromPath[str], id: UploadId
) -> Response[None]:
    """Add bytes to an upload, at its offset."""
    return await tus.resume(request, await _granted_caller(request, token, id), id)


@delete(_MINTED, opt=OPEN | {"tus": "end"}, responses=errors(404, 409, 412))
async def terminate_minted_upload(
    request: Request, token: FromPath[str], id: UploadId
) -> Response[None]:
    """Remove an upload that no job uses."""
    return await tus.terminate(request, await _granted_caller(request, token, id), id)


def _signed_url(request: Request, purpose: str, grant: _Grant, expires: int) -> str:
    token = api_of(request).signer.sign(purpose, msgspec.json.encode(grant).decode(), expires)
    return public_url(request, f"/api/upload-urls/{token}")


async def _verify_grant(request: Request, purpose: str, token: str) -> tuple[_Grant, Caller]:
    """The URL acts for the key that minted it, until that key is revoked."""
    api = api_of(request)
    grant = msgspec.json.decode(api.signer.subject(purpose, token), type=_Grant)
    if grant.key_id is None:
        return grant, OPERATOR
    async with api.services.db.autocommit() as work:
        caller = await work.keys.holder(grant.key_id)
    if caller is None:
        raise Refused("invalid_link", "The key that made this URL has been revoked.")
    return grant, caller


async def _granted_caller(request: Request, token: str, upload_id: UUID) -> Caller:
    grant, caller = await _verify_grant(request, _RESUME, token)
    if grant.upload_id != upload_id:
        raise Refused("invalid_link", "This URL is for another upload.")
    return caller
