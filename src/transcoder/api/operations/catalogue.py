"""Routes that list the workers, the presets and the job types."""

from typing import Annotated, Any

import msgspec
from litestar import get
from litestar.params import QueryParameter

from transcoder.api.access.guard import READ
from transcoder.api.access.privacy import worker_for
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.state import Request, services_of
from transcoder.documents import JobTypeDocument
from transcoder.domain.access import Scope
from transcoder.domain.inputs import Input, map_inputs
from transcoder.domain.workers import Worker
from transcoder.plugin import JobType

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_DEFINITIONS = "#/$defs/"

IncludeLost = Annotated[
    bool, QueryParameter(name="includeLost", description="Also those lost in the last 24 hours.")
]


@get("/api/jobs/workers", opt=READ | {"or_scope": Scope.METRICS}, responses=errors())
async def list_workers(
    request: Request, include_lost: IncludeLost = False
) -> Envelope[list[Worker]]:
    """List the workers heard from in the last 35 seconds. Only admins see their running tasks."""
    heartbeats = services_of(request).broker.heartbeats
    workers = await heartbeats.alive()
    if include_lost:
        alive = {worker.id for worker in workers}  # One may be lost between the two reads.
        workers += [worker for worker in await heartbeats.lost() if worker.id not in alive]
    return ok([worker_for(request.user, worker) for worker in workers])


@get("/api/presets", opt=READ, responses=errors())
async def list_presets(request: Request) -> Envelope[list[dict[str, Any]]]:
    """List each preset, with the outputs that it stands for."""
    types = services_of(request).types.values()
    presets = [preset for job_type in types for preset in job_type.presets]
    return ok(msgspec.to_builtins(map_inputs(presets, lambda each, place: each.shown)))


@get("/api/job-types", opt=READ, responses=errors())
async def list_job_types(request: Request) -> Envelope[list[JobTypeDocument]]:
    """List the job types that can be submitted, each with the JSON Schema of its payload."""
    return ok(
        [
            JobTypeDocument(each.name, each.description, each.takes_input, payload_schema(each))
            for each in services_of(request).types.values()
        ]
    )


def payload_schema(job_type: JobType[Any]) -> dict[str, Any]:
    """A self-contained schema, with the payload's own fields at its top."""
    types = (job_type.payload, Input) if job_type.takes_input else (job_type.payload,)
    (payload, *inputs), definitions = msgspec.json.schema_components(types)
    if own := definitions.get(Input.__name__):
        own.get("properties", {}).pop("path", None)  # Only a presets file may give one.
    name = payload["$ref"].removeprefix(_DEFINITIONS)
    schema = {"$schema": _DIALECT, **definitions[name]}
    if msgspec.json.encode(payload["$ref"]) not in msgspec.json.encode(definitions):
        del definitions[name]  # Only a struct that contains itself needs its definition.
    if inputs:
        # Never required: a multipart `file` can replace it.
        schema["properties"] = {"input": inputs[0], **schema["properties"]}
    return schema | ({"$defs": definitions} if definitions else {})
