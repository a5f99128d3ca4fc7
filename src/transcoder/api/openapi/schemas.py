"""The document's named schemas."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

import msgspec

from transcoder.api.jobs.forms import JSON_FIELDS
from transcoder.api.openapi.results import Json, result_schema
from transcoder.api.operations.catalogue import payload_schema
from transcoder.domain.submissions import Submission
from transcoder.plugin.definition import JobTypes

_NAMED = "#/components/schemas/"
# Litestar names these after Python modules, which must not end up in users' generated clients.
_GENERICS = ("Envelope_", "Page_")
_FILE = {"type": "string", "format": "binary"}


class Schemas:
    def __init__(self, named: Json, types: JobTypes) -> None:
        self._named = named
        named["JobDocument"]["properties"]["result"] = self._result(types)
        self.of(Submission)
        fields = named["Submission"]["properties"]
        fields["jobType"] = {"type": "string", "enum": list(types), "default": "transcode"}
        fields["metadata"] = {"type": ["object", "null"], "additionalProperties": True}
        fields["payload"] = {"anyOf": [self._payload(name, types) for name in types]}

    def of(self, struct: type) -> Json:
        (reference,), found = msgspec.json.schema_components(
            [struct], ref_template=_NAMED + "{name}"
        )
        for name, schema in found.items():
            self._named.setdefault(name, schema)
        return reference

    def form(self) -> Json:
        """A submission as multipart, where objects are JSON text and nothing can be null."""
        fields = self._named["Submission"]["properties"]
        properties = {
            "file": _FILE,
            "preset": {"type": "string", "description": "Such as `stream`. By default `720p`."},
            **{name: _not_null(schema) for name, schema in fields.items()},
            **{name: {"type": "string", "description": "As JSON text."} for name in JSON_FIELDS},
        }
        numbers = [name for name, each in properties.items() if each.get("type") == "integer"]
        return {
            "type": "object",
            "properties": properties,
            # TypeScript applies the type of the other fields to the named ones too. This widens it.
            "patternProperties": {f"^({'|'.join(numbers)})$": {"type": "integer"}},
            "additionalProperties": _FILE | {"description": "A file that an input's `part` names."},
        }

    def require_sent_fields(self, reply: Any) -> None:
        """Litestar takes a field with a default for optional, but a reply always has it."""
        for struct in _structs_in(reply):
            schema = self._named.get(struct.__name__)
            if schema and not struct.__struct_config__.omit_defaults:
                schema["required"] = sorted(schema["properties"])

    def keep_optional_fields_optional(self) -> None:
        """openapi-typescript makes a named schema's field required if it has a `default`."""
        for schema in self._named.values():
            for name, field in schema.get("properties", {}).items():
                if "default" in field and name not in schema.get("required", ()):
                    schema["properties"][name] = _with_default_in_words(field)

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
        prefix = _prefix(name)
        text = msgspec.json.encode(payload_schema(types[name])).decode()
        schema = msgspec.json.decode(text.replace("#/$defs/", _NAMED + prefix))
        del schema["$schema"]
        self._named |= {prefix + part: each for part, each in schema.pop("$defs", {}).items()}
        self._named[f"{prefix}Payload"] = schema
        return {"$ref": f"{_NAMED}{prefix}Payload"}

    def _result(self, types: JobTypes) -> Json:
        details: list[Json] = []
        outputs: list[Json] = []
        for name, job_type in types.items():
            details += self._take(name, [job_type.details] if job_type.details else [])
            outputs += self._take(name, list(job_type.outputs))
        return result_schema(details, outputs, self._resolve)

    def _take(self, job_type: str, structs: list[type]) -> list[Json]:
        """The schemas of a result's structs. Those that they refer to become named schemas."""
        prefix = _prefix(job_type)
        references, found = msgspec.json.schema_components(
            structs, ref_template=_NAMED + prefix + "{name}"
        )
        named = {prefix + name: schema for name, schema in found.items()}
        for schema in named.values():
            for field in schema.get("properties", {}).values():
                field.pop("default", None)  # It means nothing in a reply.
        text = msgspec.json.encode(named).decode()
        self._named |= {name: each for name, each in named.items() if f'"{_NAMED}{name}"' in text}
        return [named[each["$ref"].removeprefix(_NAMED)] for each in references]

    def _resolve(self, schema: Json) -> Json:
        return self._named[schema["$ref"].removeprefix(_NAMED)] if "$ref" in schema else schema


def _prefix(job_type: str) -> str:
    """For the names of its schemas, so that plug-ins cannot clash."""
    return "".join(filter(str.isalnum, job_type.title()))


def _structs_in(annotation: Any) -> Iterator[type[msgspec.Struct]]:
    outer = get_origin(annotation) or annotation
    if isinstance(outer, type) and issubclass(outer, msgspec.Struct):
        yield outer
        for field in msgspec.structs.fields(outer):
            yield from _structs_in(field.type)
    for argument in get_args(annotation):
        yield from _structs_in(argument)


def _not_null(field: Json) -> Json:
    if "anyOf" not in field:
        return field
    others = {k: v for k, v in field.items() if k not in ("anyOf", "default")}
    return {**others, **field["anyOf"][0]}


def _with_default_in_words(field: Json) -> Json:
    moved = {"x-default" if key == "default" else key: value for key, value in field.items()}
    if field["default"] is not None:
        sentence = f"By default `{msgspec.json.encode(field['default']).decode()}`."
        moved["description"] = f"{field.get('description', '')} {sentence}".lstrip()
    return moved
