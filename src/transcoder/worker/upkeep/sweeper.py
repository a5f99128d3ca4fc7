"""Removes what failed attempts, deleted jobs and abandoned uploads left in storage."""

from transcoder.app.services import Services
from transcoder.app.sweeping import sweep


async def sweep_files(services: Services) -> None:
    while await sweep(services.db, services.storage):
        pass
