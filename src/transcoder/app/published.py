"""Which of a job's files may be served."""

from uuid import UUID

from transcoder.app.jobs import find_job
from transcoder.app.ports import Database
from transcoder.domain.access import Caller
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Job, Status
from transcoder.domain.keys import is_key
from transcoder.domain.work import Publication


async def published_file(
    db: Database, caller: Caller, job_id: UUID, path: str | None
) -> tuple[Job, Publication]:
    """With no path, the first output."""
    async with db.autocommit() as work:
        job = await find_job(work, caller, job_id)
        if path is None or job.playback_path is None:
            _require_results(job)
        if path is None:
            path = _first_output(job)
        file = await work.files.get(job_id, path) if is_key(path) else None
    if file is None:
        raise Refused("file_not_found", f"The job has published no file at {path!r}.")
    return job, file


async def published_files(
    db: Database, caller: Caller, job_id: UUID
) -> tuple[Job, list[Publication]]:
    async with db.autocommit() as work:
        job = await find_job(work, caller, job_id)
        _require_results(job)
        return job, await work.files.of_job(job_id)


def _require_results(job: Job) -> None:
    if job.status is not Status.COMPLETED:
        raise Refused("job_not_completed", f"The job is {job.status}, so it has no results.")
    if job.results_removed_at is not None:
        raise Refused("results_removed", "The job's results were removed when their time was up.")


def _first_output(job: Job) -> str:
    if not (job.result and job.result["outputs"]):
        raise Refused("file_not_found", "The job made no file. See its `result`.")
    return str(job.result["outputs"][0]["path"])
