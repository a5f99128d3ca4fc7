"""Reads a job's outputs and its segment index, for playback."""

from typing import Any

import msgspec

from transcoder.domain.jobs import Job, Status
from transcoder.playback.published import OutputInfo, Published
from transcoder.postgres.database import UnitOfWork


class _Outputs(msgspec.Struct):
    outputs: list[dict[str, Any]] = []


class _Requested(msgspec.Struct):
    name: str
    kind: str


class _Request(msgspec.Struct):
    outputs: list[_Requested] = []


async def read_published(work: UnitOfWork, job: Job) -> Published:
    """It has no index until the job is playable."""
    complete = job.status is Status.COMPLETED
    index = await work.segments.index(job.id, with_sizes=complete) if job.playback_path else []
    if complete:
        result = msgspec.json.decode(await work.jobs.result(job.id) or "{}", type=_Outputs)
        return Published([_output(entry) for entry in result.outputs], index, complete=True)
    paths = {
        each.path.partition(".")[0]: each.path for each in await work.files.early_at_top(job.id)
    }
    asked = [
        OutputInfo(name=name, kind=kind, path=paths.get(name, ""))
        for name, kind in (await requested_outputs(work, job)).items()
    ]
    return Published(asked, index, complete=False)


async def requested_outputs(work: UnitOfWork, job: Job) -> dict[str, str]:
    """Each one's kind, by its name, if the job's request lists them as `transcode`'s does."""
    try:
        request = msgspec.json.decode(await work.jobs.request(job.id) or "{}", type=_Request)
    except msgspec.ValidationError:
        return {}
    return {output.name: output.kind for output in request.outputs}


def _output(entry: dict[str, Any]) -> OutputInfo:
    try:
        return msgspec.convert(entry, OutputInfo)
    except msgspec.ValidationError:  # A plug-in's own field has the name of one of ours.
        return OutputInfo(name=entry["name"], kind=entry["kind"], path=entry["path"])
