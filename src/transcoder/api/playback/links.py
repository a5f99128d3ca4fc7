"""Routes that make, list and revoke links."""

from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID

from litestar import delete, get, post
from litestar.params import PathParameter, QueryParameter
from msgspec import UNSET, Meta, Struct, UnsetType

from transcoder.api.access.guard import READ
from transcoder.api.http.bodies import json_body, refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.http.urls import DEFAULT_TTL, expiry, public_url
from transcoder.api.jobs.routes import Cursor, JobId, PageSize
from transcoder.api.playback.tokens import FILES, ZIP, token_for
from transcoder.api.state import Api, Request, api_of, services_of
from transcoder.app.links import manage
from transcoder.documents import Link, LinkPage
from transcoder.domain.errors import Refused
from transcoder.domain.links import Limits, NewLink, StoredLink
from transcoder.domain.submissions import NO_NUL, Name, Seconds
from transcoder.playback import hls
from transcoder.playback.published import Published

LinkId = Annotated[UUID, PathParameter(name="linkId", description="The link's id.")]
_Time = Annotated[float, Meta(ge=0, le=1e7)]


class LinkRequest(Struct, rename="camel", forbid_unknown_fields=True):
    ttl_seconds: Annotated[
        Seconds | UnsetType | None,
        Meta(description="With null, it lasts until it is revoked."),
        DEFAULT_TTL,
    ] = UNSET
    outputs: Annotated[
        Annotated[list[Name], Meta(min_length=1, max_length=1000)] | None,
        Meta(description="What it opens: names, or `kind:poster` and the like. By default, all."),
    ] = None
    viewer: Annotated[Name | None, Meta(description="Your id for whoever gets it.")] = None
    start: Annotated[_Time | None, Meta(description="It plays from this second.")] = None
    end: Annotated[_Time | None, Meta(description="It plays up to this second.")] = None
    max_resolution: Annotated[
        Annotated[int, Meta(ge=64, le=4320)] | None,
        Meta(description="It opens no larger video or image."),
    ] = None
    listed: Annotated[bool, Meta(description="If false, the job's list leaves it out.")] = True


class Revoked(Struct):
    revoked: int


@post("/api/jobs/{id:str}/links", opt=READ | {"body": LinkRequest}, responses=errors(404, 408, 413))
async def create_link(request: Request, id: JobId) -> Envelope[Link]:
    """Make a link, under which some or all of the job's published files need no key."""
    refuse_unknown_parameters(request)
    api, asked = api_of(request), await json_body(request, LinkRequest)
    if asked.end is not None and asked.end <= (asked.start or 0):
        raise Refused("invalid_request", "`end` must be after `start`.")
    limits = Limits(
        outputs=None if asked.outputs is None else tuple(dict.fromkeys(asked.outputs)),
        max_resolution=asked.max_resolution,
        start=asked.start,
        end=asked.end,
    )
    expires_at = _expires_at(api, asked.ttl_seconds)
    new = NewLink(limits=limits, viewer=asked.viewer, is_listed=asked.listed, expires_at=expires_at)
    link, published = await manage.create_link(api.services.db, request.user, id, new)
    return ok(_document(request, link, published), 201)


@get("/api/jobs/{id:str}/links", opt=READ, responses=errors(404))
async def list_links(
    request: Request,
    id: JobId,
    viewer: Annotated[str | None, QueryParameter(pattern=NO_NUL)] = None,
    size: PageSize = 100,
    cursor: Cursor = None,
) -> Envelope[LinkPage]:
    """List a job's links that still work, newest first."""
    refuse_unknown_parameters(request, ("viewer", "size", "cursor"))
    db, before = services_of(request).db, None if cursor is None else int(cursor)
    links, published = await manage.list_links(db, request.user, id, viewer, before, size + 1)
    items = [_document(request, link, published) for link in links[:size]]
    return ok(LinkPage(items, str(links[size - 1].number) if len(links) > size else None))


@delete("/api/jobs/{id:str}/links/{linkId:str}", status_code=200, opt=READ, responses=errors(404))
async def revoke_link(request: Request, id: JobId, link_id: LinkId) -> Envelope[Link]:
    """Revoke a link. Every `serve` refuses it within two seconds."""
    link, published = await manage.revoke_link(services_of(request).db, request.user, id, link_id)
    return ok(_document(request, link, published))


@delete("/api/links", status_code=200, opt=READ, responses=errors())
async def revoke_viewer(
    request: Request, viewer: Annotated[str, QueryParameter(min_length=1, pattern=NO_NUL)]
) -> Envelope[Revoked]:
    """Revoke every link that the caller made for a viewer."""
    refuse_unknown_parameters(request, ["viewer"])
    if len(request.query_params.getall("viewer")) > 1:
        raise Refused("invalid_request", "Give one `viewer` at a time.")
    return ok(Revoked(await manage.revoke_viewer(services_of(request).db, request.user, viewer)))


def _expires_at(api: Api, seconds: int | UnsetType | None) -> datetime | None:
    if seconds is not None:
        return datetime.fromtimestamp(expiry(api, seconds), UTC)
    if not api.settings.allows_lasting_links:
        longest = api.settings.max_link_seconds
        raise Refused(
            "invalid_request", f"`ttlSeconds` cannot be null, and may be {longest} at most."
        )
    return None


def _document(request: Request, link: StoredLink, published: Published) -> Link:
    signer, limits = api_of(request).signer, link.limits
    token = token_for(signer, FILES, link)
    base = public_url(request, f"/api/links/{token}/")
    plays = published.stream_output is not None and limits.names(published.stream_output, "hls")
    archive = public_url(request, f"/api/links/{token_for(signer, ZIP, link)}")
    return Link(
        id=link.id,
        base_url=base,
        playback_url=f"{base}{published.stream}/{hls.MASTER}" if plays else None,
        embed_url=public_url(request, f"/embed#{token}"),  # No log sees what follows the #.
        zip_url=None if link.is_restricted else archive,
        outputs=None if limits.outputs is None else list(limits.outputs),
        viewer=link.viewer,
        start=limits.start,
        end=limits.end,
        max_resolution=limits.max_resolution,
        created_at=link.created_at,
        expires_at=link.expires_at,
        revoked_at=link.revoked_at,
    )
