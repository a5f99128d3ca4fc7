"""The interface between the queue and a job type. `docs/plugins.md` is its manual.

`transcode`, `ocr` and every plug-in are async functions that take a `Context`, made into a job type
by `job_type`. The names in `__all__` keep working in every later release.
"""

from transcoder.domain.errors import JobFailed, Refused
from transcoder.domain.inputs import Input, InputFile
from transcoder.domain.segments import Track
from transcoder.domain.tasks import ON_DEMAND_STAGE
from transcoder.domain.work import Output, Plan, Result, Step, StoredFile
from transcoder.plugin.context import Context, Host
from transcoder.plugin.definition import JobType, job_type

__all__ = [
    "ON_DEMAND_STAGE",
    "Context",
    "Host",
    "Input",
    "InputFile",
    "JobFailed",
    "JobType",
    "Output",
    "Plan",
    "Refused",
    "Result",
    "Step",
    "StoredFile",
    "Track",
    "job_type",
]
