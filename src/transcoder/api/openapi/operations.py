"""Adds what Litestar cannot infer, because the route parses or streams by itself."""

import msgspec
from litestar.handlers import HTTPRouteHandler

from transcoder.api.http.envelope import camel
from transcoder.api.openapi.examples import ADDED_OUTPUTS, BODIES, error_example
from transcoder.api.openapi.results import Json
from transcoder.api.openapi.schemas import Schemas
from transcoder.api.uploads import tus
from transcoder.documents import WebhookEvent
from transcoder.domain.submissions import Submission

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_ERROR = "#/components/schemas/Error"


def _header(name: str, about: str, *, required: bool = False, **schema: object) -> Json:
    described = {"description": about, "schema": {"type": "string", **schema}}
    return {"name": name, "in": "header", "required": required, **described}


_TUS_VERSION = _header("Tus-Resumable", "The protocol.", required=True, enum=[tus.VERSION])
_LENGTH = _header("Upload-Length", "The whole size.", required=True, type="integer", minimum=1)
_OFFSET = _header("Upload-Offset", "The bytes stored.", required=True, type="integer", minimum=0)
_METADATA = _header("Upload-Metadata", "Keys with base64 values. `filename` names the job.")
_CHECKSUM = _header("Upload-Checksum", "An algorithm, and the body's digest in base64.")
_EXPIRES = _header("Upload-Expires", "When it goes, unless a job uses it.")
_LOCATION = _header("Location", "The URL of what was made.", required=True)

# For each tus step, the request's headers and the reply's.
_TUS = {
    "create": ([_LENGTH, _METADATA, _CHECKSUM], [_LOCATION, _OFFSET, _EXPIRES]),
    "inspect": ([], [_OFFSET, _LENGTH, _METADATA, _EXPIRES]),
    "resume": ([_OFFSET, _CHECKSUM], [_OFFSET, _EXPIRES]),
    "end": ([], []),
}
_CONDITIONS = [
    _header("Range", "One range of bytes, such as `bytes=0-1023`."),
    _header("If-Range", "An ETag: if it is stale, the whole file is sent."),
    _header("If-None-Match", "ETags that the caller has."),
]


def complete_operation(
    operation: Json, path: str, method: str, handler: HTTPRouteHandler, schemas: Schemas
) -> None:
    shares_a_get = method == "head" and len(handler.http_methods) > 1
    name = camel(handler.handler_name)
    operation["operationId"] = f"{name}Headers" if shares_a_get else name
    operation["summary"] = operation["description"].partition(". ")[0].rstrip(".").replace("`", "")
    scope = handler.opt["scope"]
    operation["security"] = [{"key": []}] if scope else []
    if scope:
        other = f" or the `{handler.opt['or_scope']}`" if "or_scope" in handler.opt else ""
        operation["description"] += f" Needs the `{scope}`{other} scope."

    success = operation["responses"][min(operation["responses"])]
    success["description"] = "Success"
    if body := handler.opt.get("body"):
        operation["requestBody"] = _request_body(name, body, schemas)
    if query := handler.opt.get("query"):
        operation.setdefault("parameters", []).extend(_query_parameters(query))
    if handler.opt.get("has_csv"):
        success["content"]["text/csv"] = {"schema": {"type": "string"}}
    if handler.opt.get("is_file"):
        _describe_file(operation)
    if step := handler.opt.get("tus"):
        _describe_tus(operation, success, step)
    schemas.require_sent_fields(handler.parsed_fn_signature.return_type.annotation)
    _add_error_examples(operation, path)
    if method == "head":
        for response in operation["responses"].values():
            response.pop("content", None)
    operation["responses"].get("204", {}).pop("content", None)


def webhook_operation(schemas: Schemas) -> Json:
    return {
        "operationId": "receiveJobEvent",
        "summary": "A job became playable, or ended",
        "description": "Sent to the job's `webhookUrl`, signed as Standard Webhooks says.",
        "parameters": [
            _header("webhook-id", "The same for each try at one event.", required=True),
            _header("webhook-timestamp", "This try's time, in Unix seconds.", required=True),
            _header("webhook-signature", "`v1,` and an HMAC, for each secret.", required=True),
        ],
        "requestBody": {"content": {"application/json": {"schema": schemas.of(WebhookEvent)}}},
        "responses": {"2XX": {"description": "Delivered. Anything else is retried for a day."}},
    }


def _request_body(name: str, body: type, schemas: Schemas) -> Json:
    if body is bytes:
        return {"required": True, "content": {"application/octet-stream": _BINARY}}
    examples = {title: {"value": value} for title, value in BODIES.get(name, {}).items()}
    as_json = {"schema": schemas.of(body), "examples": examples}
    if body is not Submission:
        return {"content": {"application/json": as_json}}
    form = schemas.form()
    if name == "addOutputs":
        form["properties"]["payload"]["examples"] = [msgspec.json.encode(ADDED_OUTPUTS).decode()]
    content = {"multipart/form-data": {"schema": form}, "application/json": as_json}
    return {"required": True, "content": content}


def _add_error_examples(operation: Json, path: str) -> None:
    for status, response in operation["responses"].items():
        as_json = response.get("content", {}).get("application/json", {})
        if as_json.get("schema") == {"$ref": _ERROR}:
            as_json["example"] = error_example(path, int(status))


def _query_parameters(query: type) -> list[Json]:
    _, named = msgspec.json.schema_components([query])
    return [
        {"name": name, "in": "query", "required": False, "schema": schema}
        for name, schema in named[query.__name__]["properties"].items()
    ]


def _describe_file(operation: Json) -> None:
    operation.setdefault("parameters", []).extend(_CONDITIONS)
    operation["responses"] |= {
        "200": {"description": "The file.", "content": {"*/*": _BINARY}},
        "206": {"description": "The range.", "content": {"*/*": _BINARY}},
        "304": {"description": "The caller has it already."},
    }


def _describe_tus(operation: Json, success: Json, step: str) -> None:
    sent, on_reply = _TUS[step]
    operation.setdefault("parameters", []).extend([_TUS_VERSION, *sent])
    if step in ("create", "resume"):
        operation["requestBody"] = {"content": {tus.BYTES: _BINARY}}
    success.pop("content", None)
    success["headers"] = {
        header["name"]: {key: header[key] for key in ("description", "required", "schema")}
        for header in on_reply
    }
