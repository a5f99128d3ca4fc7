"""A link's token, and what it grants. The token is signed, so a wrong one costs no query."""

import math
import time
from datetime import UTC, datetime
from uuid import UUID

from msgspec import Struct

from transcoder.api.access.signing import NEVER, Signer
from transcoder.api.state import Api
from transcoder.app.links.files import is_segment
from transcoder.domain.jobs import Job
from transcoder.domain.links import NO_LIMITS, Limits, StoredLink

FILES, ZIP = "link files", "link zip"  # Separate, since the ZIP also shows the job's metadata.
# Earlier releases signed a job's id, and stored nothing. Those links work until they expire.
_OF_JOB = {FILES: "job files", ZIP: "job zip"}
_SEGMENT_SECONDS = 60


class Grant(Struct, frozen=True):
    job: Job
    limits: Limits
    expires: float  # In Unix seconds, or infinite.
    link: StoredLink | None = None

    @property
    def expires_at(self) -> datetime | None:
        return None if math.isinf(self.expires) else datetime.fromtimestamp(self.expires, UTC)

    @property
    def audience(self) -> str:
        """Whether a shared cache may keep what this link serves."""
        return "private" if self.link and self.link.viewer is not None else "public"

    def cache_control(self, path: str) -> str:
        """Only a segment is reused without a check, and briefly, since links can be revoked."""
        if not is_segment(path):
            return f"{self.audience if self.job.status.is_final else 'private'}, no-cache"
        seconds = max(0, int(min(self.expires - time.time(), _SEGMENT_SECONDS)))
        return f"{self.audience}, max-age={seconds}, immutable"


def token_for(signer: Signer, purpose: str, link: StoredLink) -> str:
    expires = NEVER if link.expires_at is None else round(link.expires_at.timestamp())
    return signer.sign_id(purpose, link.id, expires)


async def grant_of(api: Api, purpose: str, token: str, *, fresh: bool = True) -> Grant:
    """Unless it is `fresh`, it may be a second old."""
    signer, lookups = api.signer, api.lookups.links
    if not signer.is_of_id(token):
        job_id = UUID(signer.subject(_OF_JOB[purpose], token))
        return Grant(await lookups.job(job_id, fresh=fresh), NO_LIMITS, signer.expiry(token))
    link = await lookups.link(signer.id(purpose, token), fresh=fresh)
    job = await lookups.job(link.job_id, fresh=fresh)
    return Grant(job, link.limits, signer.expiry(token), link)
