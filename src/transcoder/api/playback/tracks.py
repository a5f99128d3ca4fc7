"""Which parts of a stream are encoded."""

from itertools import accumulate

from litestar import get

from transcoder.api.access.guard import READ
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.jobs.routes import JobId
from transcoder.api.state import Request, services_of
from transcoder.app.jobs.actions import find_job
from transcoder.documents import TrackDocument, TrackList


@get("/api/jobs/{id:str}/tracks", opt=READ, responses=errors(404))
async def list_tracks(request: Request, id: JobId) -> Envelope[TrackList]:
    """List the segmented tracks of a job's stream, each with the parts that are encoded."""
    async with services_of(request).db.autocommit() as work:
        await find_job(work, request.user, id)
        found = await work.segments.encoded_ranges(id)
    items = []
    for indexed, runs in found:
        times = [round(time, 3) for time in accumulate(indexed.seconds, initial=0.0)]
        encoded = [(times[run.start], times[run.stop]) for run in runs]
        items.append(TrackDocument(indexed.track.name, indexed.track.kind, times[-1], encoded))
    return ok(TrackList(items))
