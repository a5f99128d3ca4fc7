from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from transcoder.broker.broker import Broker
from transcoder.domain.addresses import AddressPolicy
from transcoder.domain.policy import Policy
from transcoder.plugin import Host
from transcoder.plugin.definition import JobTypes
from transcoder.postgres.database import Database
from transcoder.storage.base import Storage


@dataclass(frozen=True, kw_only=True)
class Services:
    """What the API and the worker of one process share."""

    db: Database
    broker: Broker
    storage: Storage
    types: JobTypes
    host: Host
    policy: Policy
    address_policy: AddressPolicy
    download: Callable[[str], AsyncGenerator[bytes]]
    min_free_bytes: int = 0
    max_inputs: int = 100
    upload_expiry_seconds: float = 24 * 3600
    bucket_folder: str | None = None  # Where `storage` is, if it is in S3.
