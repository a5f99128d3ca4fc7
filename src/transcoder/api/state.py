"""What the routes share."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from litestar import Request as LitestarRequest
from litestar.connection import ASGIConnection

from transcoder.api.access.peers import Peers
from transcoder.api.access.signing import Signer
from transcoder.api.jobs.feed import Feed
from transcoder.api.jobs.stream_limit import StreamLimit
from transcoder.api.lookups import Lookups
from transcoder.api.playback.on_demand import OnDemand
from transcoder.api.settings import ApiSettings
from transcoder.app.accounts.usage import DeliveryMeter
from transcoder.app.links.thumbnails import Thumbnails
from transcoder.app.services import Services
from transcoder.domain.access import Caller

Request: TypeAlias = LitestarRequest[Caller, None, Any]
Connection: TypeAlias = ASGIConnection[Any, Caller, None, Any]


@dataclass(kw_only=True)
class Api:
    services: Services
    settings: ApiSettings
    feed: Feed
    streams: StreamLimit
    delivered: DeliveryMeter
    lookups: Lookups
    on_demand: OnDemand
    signer: Signer
    thumbnails: Thumbnails
    bucket_origin: str | None  # Set if segments are redirected there.
    store_id: str
    webhook_secret: str  # The installation's.
    operator_key: str | None
    has_keys: bool  # Once true it stays so: revoking the last key does not restore keyless use.
    peers: Peers = field(default_factory=Peers)


def api_of(connection: Connection) -> Api:
    api: Api = connection.app.state.api
    return api


def services_of(connection: Connection) -> Services:
    return api_of(connection).services
