"""`/openapi.json`: what Litestar reads off the routes, and the bodies that we parse ourselves."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from anyio.to_thread import run_sync
from litestar import Litestar, Response, Router, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig

from transcoder.api.access import OPEN
from transcoder.app.jobtype import JobTypes


def schema_route(routers: Sequence[Router], types: JobTypes) -> HTTPRouteHandler:
    @cache
    def encoded() -> bytes:
        return msgspec.json.encode(openapi(routers, types))

    @get("/openapi.json", opt=OPEN)
    async def get_schema() -> Response[bytes]:
        return Response(await run_sync(encoded), media_type="application/json")

    return get_schema


def openapi(routers: Sequence[Router], types: JobTypes) -> dict[str, Any]:
    config = OpenAPIConfig("Transcoder", version("transcoder"), use_handler_docstrings=True)
    app = Litestar(routers, openapi_config=config, logging_config=None)
    return app.openapi_schema.to_schema()
