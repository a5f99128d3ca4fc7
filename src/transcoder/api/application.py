"""Builds the ASGI application from the route modules."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

from litestar import Litestar, Router
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler

from transcoder.api import console
from transcoder.api.access.guard import guard
from transcoder.api.accounts import routes as accounts
from transcoder.api.accounts import usage
from transcoder.api.http.errors import error_reply
from transcoder.api.http.middleware import App, logged, with_cors, with_no_store, with_tus
from transcoder.api.jobs import bulk, events, outputs, submit, webhooks
from transcoder.api.jobs import routes as jobs
from transcoder.api.openapi.document import schema_route
from transcoder.api.operations import catalogue, metrics, stats, storage
from transcoder.api.operations.health import health_route
from transcoder.api.playback import downloads, linked, links, tracks
from transcoder.api.playback.segments import with_segments
from transcoder.api.state import Api
from transcoder.api.uploads import routes as uploads
from transcoder.storage.marker import has_marker


def create_api(api: Api, is_worker_healthy: Callable[[], bool] | None) -> App:
    app = with_no_store(with_segments(api, with_tus(routes(api, is_worker_healthy))))
    return logged(with_cors(app, api.settings.cors_origins))


def routes(api: Api, is_worker_healthy: Callable[[], bool] | None) -> Litestar:
    has_storage = partial(has_marker, api.services.storage, api.store_id)
    health = health_route(
        api.services, has_storage, is_worker_healthy, needs_worker=False, lookups=api.lookups
    )
    groups = {
        "Jobs": _handlers(submit, jobs, bulk, outputs, events),
        "Uploads": _handlers(uploads),
        "Results": _handlers(downloads, tracks, links, linked),
        "Webhooks": _handlers(webhooks),
        "Accounts": _handlers(accounts, usage),
        "Service": [*_handlers(catalogue, metrics, stats), health],
        "Worker storage": _handlers(storage),
    }
    routers = [Router("/", route_handlers=group, tags=[tag]) for tag, group in groups.items()]
    return Litestar(
        [*routers, *_handlers(console), schema_route(routers, api.services.types)],
        guards=[guard],
        exception_handlers={Exception: error_reply},
        state=State({"api": api}),
        openapi_config=None,
        logging_config=None,
    )


def _handlers(*modules: ModuleType) -> list[HTTPRouteHandler]:
    """The routes that the modules define, in order."""
    members = (member for module in modules for member in vars(module).values())
    return [member for member in members if isinstance(member, HTTPRouteHandler)]
