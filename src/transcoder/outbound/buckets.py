"""Reads an input from S3, with the credentials in the AWS_* variables."""

from collections.abc import AsyncGenerator, Callable
from datetime import timedelta
from typing import TYPE_CHECKING

import obstore
from anyio.to_thread import run_sync
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from transcoder.domain.addresses import s3_location
from transcoder.domain.errors import AttemptFailed, JobFailed, SetupError
from transcoder.outbound.settings import OutboundSettings
from transcoder.storage.s3_client import open_bucket

if TYPE_CHECKING:
    from obstore import GetOptions


async def read_object(
    url: str, settings: OutboundSettings, on_size: Callable[[int], None]
) -> AsyncGenerator[bytes]:
    bucket, key = s3_location(url)
    received = 0
    resume: GetOptions = {}
    while True:
        before = received
        try:
            store = await run_sync(_store, bucket, settings)
            result = await obstore.get_async(store, key, options=resume)
            size, etag = result.meta["size"], result.meta["e_tag"]
            on_size(size)
            async for chunk in result.stream(1 << 20):
                received += len(chunk)
                yield bytes(chunk)
            return
        except FileNotFoundError:
            raise JobFailed("input_unreachable", "The bucket has no such file.") from None
        except (PermissionDeniedError, UnauthenticatedError):
            raise JobFailed("input_unreachable", "The service may not read that file.") from None
        except (BaseError, OSError, SetupError):
            if received == before or etag is None:
                raise AttemptFailed("input_unreachable", "S3 did not deliver the input.") from None
            resume = {"range": (received, size), "if_match": etag}


def _store(bucket: str, settings: OutboundSettings) -> S3Store:
    return open_bucket(
        bucket,
        {
            "read_timeout": timedelta(seconds=settings.download_idle_seconds),
            "timeout": timedelta(seconds=settings.download_seconds),
        },
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
    )
