"""Removes what failed attempts, deleted jobs and abandoned uploads left in storage."""

import anyio
from loguru import logger

from transcoder.app.retention.sweep import sweep
from transcoder.app.services import Services
from transcoder.domain.errors import StorageUnavailable

_RETRY_SECONDS = 5


async def sweep_files(services: Services) -> None:
    try:
        while await sweep(services.db, services.storage):
            pass
    except StorageUnavailable as error:
        logger.warning("Could not remove some files, and will try again. {}", error)
        await anyio.sleep(_RETRY_SECONDS)
