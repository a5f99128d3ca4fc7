"""Making and revoking links."""

from collections.abc import AsyncGenerator
from uuid import UUID

from transcoder.client.arguments import JobRef, given, job_path
from transcoder.client.blocking import call, iteration
from transcoder.client.errors import ClientError
from transcoder.client.transport import Calls
from transcoder.documents import Link, LinkPage


class LinkCalls(Calls):
    @call
    async def link(
        self,
        job: JobRef,
        *,
        ttl_seconds: int | None = None,
        lasting: bool = False,
        outputs: list[str] | None = None,
        viewer: str | None = None,
        start: float | None = None,
        end: float | None = None,
        max_resolution: int | None = None,
    ) -> Link:
        """URLs that need no key. A `lasting` link works until it is revoked."""
        if lasting and ttl_seconds is not None:
            raise ClientError("A link is either lasting or has a time to live: give only one.")
        body = given(
            ttlSeconds=ttl_seconds, outputs=outputs, viewer=viewer,
            start=start, end=end, maxResolution=max_resolution,
        )  # fmt: skip
        body |= {"ttlSeconds": None} if lasting else {}
        return await self._transport.call(Link, "POST", f"{job_path(job)}/links", json=body)

    @iteration
    async def links(self, job: JobRef, *, viewer: str | None = None) -> AsyncGenerator[Link]:
        """The job's links that still work, newest first."""
        async for link in self._transport.pages(LinkPage, f"{job_path(job)}/links", viewer=viewer):
            yield link

    @call
    async def revoke_link(self, job: JobRef, link: Link | UUID | str) -> Link:
        """Revoke one link."""
        link_id = link.id if isinstance(link, Link) else UUID(str(link))
        return await self._transport.call(Link, "DELETE", f"{job_path(job)}/links/{link_id}")

    @call
    async def revoke_viewer(self, viewer: str) -> int:
        """Revoke every link that this account made for a viewer, and return their number."""
        params = {"viewer": viewer}
        reply = await self._transport.call(dict[str, int], "DELETE", "/api/links", params=params)
        return reply["revoked"]
