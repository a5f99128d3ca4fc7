"""The document's named schemas."""

from typing import Any

import msgspec

from transcoder.api.jobs.forms import JSON_FIELDS
from transcoder.api.operations.catalogue import payload_schema
from transcoder.domain.submissions import Submission
from transcoder.plugin.definition import JobTypes

Json = dict[str, Any]

_NAMED = "#/components/schemas/"
# Litestar names these after Python modules, which must not end up in users' generated clients.
_GENERICS = ("Envelope_", "Page_")

_RESULT = {
    "type": ["object", "null"],
    "description": "Once completed: the outputs, and whatever else the job type reports.",
    "required": ["outputs"],
    "additionalProperties": True,
    "properties": {
        "outputs": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["name", "kind", "path", "url", "bytes", "totalBytes"],
                "additionalProperties": True,
                "properties": {
                    "name": {"type": "string"},
                    "kind": {"type": "string", "examples": ["video"]},
                    "path": {"type": "string", "examples": ["video.mp4"]},
                    "url": {"type": "string", "description": "A path on this service."},
                    "bytes": {"type": "integer", "description": "The size of the file at `path`."},
                    "totalBytes": {
                        "type": "integer",
                        "description": "With the files that it refers to, such as segments.",
                    },
                },
            },
        }
    },
}


class Schemas:
    def __init__(self, named: Json, types: JobTypes) -> None:
        self._named = named
        named["JobDocument"]["properties"]["result"] = _RESULT
        self.of(Submission)
        fields = named["Submission"]["properties"]
        fields["jobType"] = {"type": "string", "enum": list(types), "default": "transcode"}
        fields["payload"] = {"anyOf": [self._payload(name, types) for name in types]}

    def of(self, struct: type) -> Json:
        (reference,), found = msgspec.json.schema_components(
            [struct], ref_template=_NAMED + "{name}"
        )
        for name, schema in found.items():
            self._named.setdefault(name, schema)
        return reference

    def form(self) -> Json:
        """A submission as multipart, where objects are JSON text."""
        fields = self._named["Submission"]["properties"]
        texts = {name: {"type": "string", "description": "As JSON text."} for name in JSON_FIELDS}
        extra: Json = {
            "file": {"type": "string", "format": "binary"},
            "preset": {"type": "string", "examples": ["720p"]},
        }
        properties = extra | fields | texts
        part = extra["file"] | {"description": "A file that an input's `part` names."}
        return {"type": "object", "properties": properties, "additionalProperties": part}

    def inline_generics(self, document: Json) -> Json:
        generics = {
            _NAMED + name: self._named.pop(name)
            for name in list(self._named)
            if name.startswith(_GENERICS)
        }

        def inlined(node: Any) -> Any:
            if isinstance(node, list | tuple):
                return [inlined(item) for item in node]
            if not isinstance(node, dict):
                return node
            if isinstance(reference := node.get("$ref"), str) and reference in generics:
                return inlined({k: v for k, v in generics[reference].items() if k != "title"})
            return {key: inlined(value) for key, value in node.items()}

        result: Json = inlined(document)
        return result

    def _payload(self, name: str, types: JobTypes) -> Json:
        """Its definitions take the type's name as a prefix, so that plug-ins cannot clash."""
        prefix = "".join(filter(str.isalnum, name.title()))
        text = msgspec.json.encode(payload_schema(types[name])).decode()
        schema = msgspec.json.decode(text.replace("#/$defs/", _NAMED + prefix))
        del schema["$schema"]
        self._named |= {prefix + part: each for part, each in schema.pop("$defs", {}).items()}
        self._named[f"{prefix}Payload"] = schema
        return {"$ref": f"{_NAMED}{prefix}Payload"}
