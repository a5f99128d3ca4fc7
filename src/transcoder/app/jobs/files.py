"""Which of a job's files may be served."""

from uuid import UUID

import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct

from transcoder.app.jobs.actions import find_job, job_not_found
from transcoder.app.jobs.published import read_published
from transcoder.documents import job_document
from transcoder.domain.access import Caller
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Job, Status
from transcoder.domain.storage_keys import is_key
from transcoder.domain.work import StoredFile
from transcoder.playback import dash, hls
from transcoder.postgres.database import Database

_JOB_FILE = "metadata.json"


class _Output(Struct):
    path: str


class _Result(Struct):
    outputs: list[_Output] = []


class NotPublishedYet(Refused):
    """The job is playable and still running, so the path may be a planned segment."""


class ServedFile(Struct, frozen=True):
    path: str
    content_type: str
    content: StoredFile | str  # Text is rendered for the request.


async def published_file(
    db: Database, caller: Caller, job_id: UUID, path: str | None
) -> tuple[Job, ServedFile]:
    """With no path, the first output."""
    async with db.autocommit() as work:
        job = await find_job(work, caller, job_id)
        is_running = path is not None and not job.status.is_final
        if not is_running:
            require_results(job)
        if path is None:
            path = _first_output(await work.jobs.result(job_id))
        file = await work.files.get(job_id, path) if is_key(path) else None
        if file and (file.is_early or not is_running):
            return job, ServedFile(path, file.content_type, file.content)
        index = []
        if path.endswith(".m3u8") and job.playback_path:
            with_sizes = not is_running and path.endswith(hls.MASTER)
            index = await work.segments.index(job_id, with_sizes=with_sizes)
    if render := hls.playlists(index, complete=not is_running).get(path):
        return job, ServedFile(path, hls.CONTENT_TYPE, await run_sync(render))
    if job.playback_path is None:
        require_results(job)
    refusal = NotPublishedYet if is_running else Refused
    raise refusal("file_not_found", f"The job has published no file at {path!r}.")


async def completed_job(db: Database, caller: Caller, job_id: UUID) -> Job:
    async with db.autocommit() as work:
        job = await find_job(work, caller, job_id)
    require_results(job)
    return job


async def published_files(db: Database, job: Job) -> list[ServedFile]:
    """The stored files, the manifests, and `metadata.json` unless the job published its own."""
    async with db.autocommit() as work:
        stored, published = await work.files.of_job(job.id), await read_published(work, job)
        if (content := await work.jobs.content(job.id)) is None:
            raise job_not_found(job.id)
    files = [ServedFile(file.path, file.content_type, file.content) for file in stored]
    for path, render in (playlists := hls.playlists(published.index, complete=True)).items():
        files.append(ServedFile(path, hls.CONTENT_TYPE, await run_sync(render)))
    if playlists:
        sheets = dash.sprite_sheets(published.outputs)
        text = await run_sync(dash.manifest, published.index, True, sheets)
        files.append(ServedFile(f"{published.stream}/{dash.MANIFEST}", dash.CONTENT_TYPE, text))
    files.sort(key=lambda file: file.path)
    if any(file.path == _JOB_FILE for file in files):
        return files
    document = msgspec.json.encode(job_document(job, content))
    # One field a line. Indenting nested values could make them sixty times as long.
    fields = msgspec.json.decode(document, type=dict[str, msgspec.Raw])
    lines = ",\n".join(f'  "{name}": {bytes(value).decode()}' for name, value in fields.items())
    return [*files, ServedFile(_JOB_FILE, "application/json", f"{{\n{lines}\n}}")]


def require_results(job: Job) -> None:
    if job.status is not Status.COMPLETED:
        raise Refused("job_not_completed", f"The job is {job.status}, so it has no results.")
    if job.results_removed_at is not None:
        raise Refused("results_removed", "The job's results were removed when their time was up.")


def _first_output(result: str | None) -> str:
    if not (outputs := msgspec.json.decode(result or "{}", type=_Result).outputs):
        raise Refused("file_not_found", "The job made no file. See its `result`.")
    return outputs[0].path
