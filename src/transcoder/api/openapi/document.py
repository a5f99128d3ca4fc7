"""`/openapi.json`."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from anyio.to_thread import run_sync
from litestar import Litestar, Response, Router, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.routes import HTTPRoute

from transcoder.api.access.guard import OPEN
from transcoder.api.openapi.operations import complete_operation, webhook_operation
from transcoder.api.openapi.results import Json
from transcoder.api.openapi.schemas import Schemas
from transcoder.plugin.definition import JobTypes

_ABOUT = """\
A self-hosted video service: any file in, a checked, playable result out.

Every JSON reply under `/api` is `{status, message, data}`, and an error adds a stable `code`. \
With no key configured, the service answers direct local callers and needs no `Authorization`."""


def schema_route(routers: Sequence[Router], types: JobTypes) -> HTTPRouteHandler:
    @cache
    def encoded() -> bytes:
        # Generated clients already know this enum by its published name.
        return msgspec.json.encode(_document(routers, types)).replace(b"AttemptOutcome", b"Ending")

    @get("/openapi.json", opt=OPEN)
    async def get_schema() -> Response[bytes]:
        return Response(await run_sync(encoded), media_type="application/json")

    return get_schema


def _document(routers: Sequence[Router], types: JobTypes) -> Json:
    # An application of its own: Litestar's documentation routes would load from other hosts.
    config = OpenAPIConfig(
        "Transcoder", version("transcoder"), description=_ABOUT, use_handler_docstrings=True
    )
    app = Litestar(routers, openapi_config=config, logging_config=None)
    document: dict[str, Any] = msgspec.to_builtins(app.openapi_schema.to_schema())
    schemas = Schemas(document["components"]["schemas"], types)
    for route in app.routes:
        if isinstance(route, HTTPRoute):
            for method, operation in document["paths"].get(route.path_format, {}).items():
                handler, _ = route.route_handler_map[method.upper()]
                complete_operation(operation, route.path_format, method, handler, schemas)
    document["webhooks"] = {"jobEvent": {"post": webhook_operation(schemas)}}
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schemas.keep_optional_fields_optional()
    return schemas.inline_generics(document)
