"""A file that a preset names is copied to storage as a source, so that any worker can read it."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import anyio
from loguru import logger

from transcoder.app.services import Services
from transcoder.app.uploads.disk_space import require_disk_space
from transcoder.app.uploads.receive import UploadReceiver
from transcoder.domain.errors import FileMissing, Refused, SetupError
from transcoder.domain.filenames import display_name
from transcoder.domain.inputs import inputs_in
from transcoder.plugin.definition import JobTypes

_BLOCK = 1 << 20
_REUSE_SECONDS = 24 * 3600  # How long a copy stays after its last job.


def check_preset_files(types: JobTypes) -> None:
    """Only `serve` reads these files, so a worker need not have them."""
    for preset in (preset for job_type in types.values() for preset in job_type.presets):
        for each in inputs_in(preset):
            if each.path and not (Path(each.path).is_file() and os.access(each.path, os.R_OK)):
                raise SetupError(
                    f"Mend the presets file: it names {each.path}, which cannot be read."
                )


async def stored_copy(services: Services, path: str) -> UUID:
    """The id of a source with the file's present content. Jobs share it until the file changes."""
    try:
        async with await anyio.open_file(path, "rb") as file:
            stat = os.fstat(file.wrapped.fileno())
            origin = f"{path!a} {stat.st_size} {stat.st_mtime_ns}"
            async with services.db.autocommit() as work:
                copy = await work.sources.renew_copy(origin)
            if copy and copy.key:
                with suppress(FileMissing):
                    await services.storage.size(copy.key)
                    return copy.id
            await require_disk_space(services, stat.st_size)
            return await _store(services, file, display_name(path), origin)
    except OSError as error:
        logger.error("Cannot read {}, which a preset names: {}", path, error.strerror)
        raise Refused(
            "preset_unreadable", "A file of this preset cannot be read. The service's log names it."
        ) from error


async def _store(
    services: Services, file: anyio.AsyncFile[bytes], filename: str | None, origin: str
) -> UUID:
    async def blocks() -> AsyncIterator[bytes]:
        while block := await file.read(_BLOCK):
            yield block

    receiver = UploadReceiver(services.db, services.storage, _REUSE_SECONDS)
    upload = await receiver.receive(None, filename, blocks())
    async with services.db.unit_of_work() as work:
        await work.sources.make_ready(upload.source_id, upload.received)
        await work.sources.allow_reuse(upload.source_id, _REUSE_SECONDS, origin)
        await work.sources.expire_in(upload.source_id, _REUSE_SECONDS)
    return upload.source_id
