"""The job types that this process has: the built-in ones, and those of installed plug-ins."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

import msgspec

from transcoder.cli.environment import load
from transcoder.domain.errors import SetupError
from transcoder.jobtypes import ocr, transcode
from transcoder.plugin import Host, JobType
from transcoder.plugin.definition import JobTypes

_GROUP = "transcoder.job_types"


def load_job_types(host: Host) -> JobTypes:
    built_in: list[JobType[Any]] = [
        transcode.job_type(load(transcode.Settings), host),
        ocr.job_type(load(ocr.Settings), host),
    ]
    types = {job_type.name: job_type for job_type in built_in}
    for entry in entry_points(group=_GROUP):
        job_type = _load(entry)
        if job_type.name in types:
            raise SetupError(
                f"The plug-in {entry.value} defines the job type {job_type.name!r} a second time:"
                " rename it, or uninstall it."
            )
        types[job_type.name] = job_type
    return types


def _load(entry: EntryPoint) -> JobType[Any]:
    try:
        job_type = entry.load()
        if isinstance(job_type, JobType):
            msgspec.json.schema(job_type.payload)  # Or one plug-in would break the list of all.
    except Exception as error:
        raise SetupError(
            f"The plug-in {entry.value} cannot be loaded ({error!r}): mend it, or uninstall it."
        ) from error
    if not isinstance(job_type, JobType):
        raise SetupError(
            f"The plug-in {entry.value} is not a job type: decorate it with"
            " `transcoder.plugin.job_type`, or uninstall it."
        )
    return job_type
