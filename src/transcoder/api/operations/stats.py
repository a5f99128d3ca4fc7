"""`GET /api/stats`."""

from datetime import timedelta
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from transcoder.api.access.guard import READ
from transcoder.api.http.bodies import refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.state import Request, services_of
from transcoder.domain.jobs import JobFilter, Status
from transcoder.domain.stats import Stats, StatusCount

Minutes = Annotated[
    int, QueryParameter(ge=1, le=366 * 24 * 60, description="How far back `history` goes.")
]


@get("/api/stats", opt=READ, responses=errors())
async def get_stats(request: Request, minutes: Minutes = 60) -> Envelope[Stats]:
    """Count your jobs by status, over time in 60 steps, and the dead letters by cause."""
    refuse_unknown_parameters(request, ["minutes"])
    owner_id = request.user.owner_filter
    async with services_of(request).db.autocommit() as work:
        counts = []
        for status in Status:
            total = await work.jobs.count(JobFilter(status=status, owner_id=owner_id))
            counts.append(StatusCount(status, total.count, total.is_estimate))
        history = await work.stats.history(timedelta(minutes=minutes), owner_id)
        causes = await work.stats.dead_letters(owner_id)
    return ok(Stats(counts=counts, history=history, dead_letters=causes))
