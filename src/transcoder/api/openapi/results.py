"""The schema of a job's `result`.

It is one object with the fields of every job type and kind of output, and not a union, so that
typed code can read `result.source.durationSeconds` without first narrowing the job.
"""

from collections.abc import Callable, Sequence
from typing import Any

Json = dict[str, Any]
Resolve = Callable[[Json], Json]  # Follows a `$ref`.

_OUTPUT = {
    "name": {"type": "string"},
    "kind": {"type": "string", "examples": ["video"]},
    "path": {"type": "string", "examples": ["video.mp4"]},
    "url": {"type": "string", "description": "A path on this service."},
    "bytes": {"type": "integer", "description": "The size of the file at `path`."},
    "totalBytes": {
        "type": "integer",
        "description": "With the files that it refers to, such as segments.",
    },
}


def result_schema(details: Sequence[Json], outputs: Sequence[Json], resolve: Resolve) -> Json:
    def open_object(always: Json, variants: Sequence[Json]) -> Json:
        others = _fields(variants, resolve)
        return {
            "type": "object",
            "required": list(always),
            "additionalProperties": True,
            "properties": always | {k: v for k, v in others.items() if k not in always},
        }

    entries = {"type": "array", "items": open_object(_OUTPUT, outputs)}
    return open_object({"outputs": entries}, details) | {
        "type": ["object", "null"],
        "description": "Once completed: the outputs, and whatever else the job type reports.",
    }


def _fields(objects: Sequence[Json], resolve: Resolve) -> Json:
    found: dict[str, list[Json]] = {}
    for each in objects:
        for name, schema in each["properties"].items():
            variants = found.setdefault(name, [])
            for variant in schema.get("anyOf") or [schema]:
                if variant not in variants:
                    variants.append(variant)
    return {name: _any_of(variants, resolve) for name, variants in found.items()}


def _any_of(variants: list[Json], resolve: Resolve) -> Json:
    if len(variants) == 1:
        return variants[0]
    objects = [resolve(each) for each in variants]
    if all("properties" in each for each in objects):
        return {"type": "object", "properties": _fields(objects, resolve)}
    return {"anyOf": variants}
