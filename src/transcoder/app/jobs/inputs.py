"""A new job's inputs: checking how the request names them, and finding or making their sources."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import msgspec

from transcoder.app.jobs.actions import find_job
from transcoder.app.services import Services
from transcoder.app.uploads.disk_space import require_disk_space
from transcoder.app.uploads.preset_files import stored_copy
from transcoder.app.uploads.receive import Upload
from transcoder.app.uploads.resumable import find_upload
from transcoder.domain.access import Caller
from transcoder.domain.addresses import name_in
from transcoder.domain.errors import FileMissing, Refused
from transcoder.domain.filenames import display_name
from transcoder.domain.inputs import FILE_PART, OWN_INPUT, Input
from transcoder.domain.sizes import size_text
from transcoder.domain.sources import Source, SourceState
from transcoder.domain.storage_keys import owner_of
from transcoder.domain.urls import MASK, masked
from transcoder.postgres.database import UnitOfWork


def own_input(given: Input, parts: Collection[str]) -> Input:
    """The job's own input, which is `payload.input` or the form's `file`."""
    is_file = FILE_PART in parts and given.part != FILE_PART
    choices = "a multipart `file`, or `uploadId`, `url` or `jobId` in `payload.input`"
    if given.choices + is_file == 0:
        others = "".join(f" The file field `{name}` is not named `file`." for name in parts)
        raise Refused("missing_input", f"The job has no input. Give {choices}.{others}")
    if given.choices + is_file > 1:
        raise Refused("invalid_payload", f"The job has several inputs. Give one: {choices}.")
    return Input(part=FILE_PART) if is_file else given


def check_given(inputs: Mapping[Input, str]) -> None:
    """For the inputs that the caller wrote, and not those that a preset brings."""
    for each, place in inputs.items():
        if each.path is not None:
            raise Refused("invalid_payload", f"`{place}.path` is allowed only in a presets file.")
        if each.choices != 1:
            choices = "`uploadId`, `url`, `jobId` and `part`"
            raise Refused("invalid_payload", f"`{place}` must have one of {choices}.")


def unused_part(name: str) -> Refused:
    hint = msgspec.json.encode({"part": name}).decode()
    return Refused("invalid_request", f"No input uses the file field {name!r}. Name it as {hint}.")


def with_masked_urls(value: Any, urls: Collection[str]) -> Any:
    """A payload as it is shown, without the credentials in its inputs' `urls`."""
    if isinstance(value, list):
        return [with_masked_urls(each, urls) for each in value]
    if isinstance(value, dict):
        return {key: with_masked_urls(each, urls) for key, each in value.items()}
    return masked(value) if isinstance(value, str) and value in urls else value


@dataclass
class JobInputs:
    """Call `check`, then `store_preset_files`, and `sources` in the job's transaction."""

    services: Services
    caller: Caller
    places: Mapping[Input, str]  # Each input, and where it stands in the payload.
    parts: Mapping[str, Upload]
    own: Input | None
    # The source of each input that has one already and needs no check of ownership.
    known: dict[Input, UUID] = field(default_factory=dict)

    @property
    def urls(self) -> set[str]:
        return {each.url for each in self.places if each.url is not None}

    def check(self) -> None:
        if len(self.places) > (limit := self.services.max_inputs):
            raise Refused(
                "invalid_payload", f"A job may have {limit} inputs, and has {len(self.places)}."
            )
        if unused := self.parts.keys() - {each.part for each in self.places}:
            raise unused_part(min(unused))
        for each, place in self.places.items():
            if each.url is not None:
                self._check_url(each.url, f"{place}.url")

    async def store_preset_files(self) -> None:
        for each in self.places:
            if each.path is not None:
                self.known[each] = await stored_copy(self.services, each.path)

    async def sources(self, work: UnitOfWork) -> dict[Input, Source]:
        if self.urls:
            await require_disk_space(self.services, 0)
        ids = {each: await self._source_id(work, each) for each in self.places}
        locked = await work.sources.lock_all(ids.values())
        found = {}
        for each, place in self.places.items():
            source = locked.get(ids[each])
            if source is None or source.is_gone:
                raise _source_removed(place)
            if each.part and each.part in self.parts:
                source = await work.sources.make_ready(source.id, self.parts[each.part].received)
            elif each.url is None or source.file:
                await self._require_stored(work, source, place)
                await work.sources.expire_in(source.id, None)
            if each.upload_id and each != self.own and each not in self.known:
                await work.sources.allow_reuse(source.id, self.services.upload_expiry_seconds)
            found[each] = source
        return found

    async def _source_id(self, work: UnitOfWork, each: Input) -> UUID:
        if each in self.known:
            return self.known[each]
        if each.part and each.part in self.parts:
            return self.parts[each.part].source_id
        if each.upload_id is not None:
            upload = await find_upload(work, self.caller, each.upload_id)
            if upload.length == 0:
                raise Refused("empty_file", "The upload is empty.")
            if not upload.is_complete:
                lacking = size_text(upload.length - upload.received)
                raise Refused(
                    "upload_incomplete", f"The upload lacks its last {lacking}: resume it first."
                )
            return upload.id
        if each.job_id is not None:
            other = await find_job(work, self.caller, each.job_id)
            if other.source_id is None:
                raise Refused("invalid_payload", f"Job {other.id} has no input to use.")
            return other.source_id
        if earlier := await self._of_earlier_job(work, each):
            return earlier
        if each.url is None:
            place = self.places[each]
            raise Refused("missing_input", f"`{place}.part` names no file field of the form.")
        filename = display_name(name_in(each.url))
        source = await work.sources.add(
            SourceState.PENDING, owner_id=self.caller.id, filename=filename, url=each.url
        )
        return source.id

    async def _of_earlier_job(self, work: UnitOfWork, each: Input) -> UUID | None:
        """A job's payload can be sent again with that job as the input, though a `part` or a
        masked URL in it no longer leads to a file."""
        if not (self.own and self.own.job_id and (each.url is None or MASK in each.url)):
            return None
        earlier = await find_job(work, self.caller, self.own.job_id)
        found = await work.sources.shown_as(earlier.id, each)
        return found[0] if len(found) == 1 else None

    def _check_url(self, url: str, place: str) -> None:
        self.services.address_policy.check(url, place, ("http", "https", "s3"))
        # An allowed prefix may contain the service's storage, which holds every caller's files.
        url, folder = url[:2].lower() + url[2:], self.services.bucket_folder
        if folder and url.startswith(folder) and owner_of(url[len(folder) :]):
            raise Refused(
                "url_not_allowed", f"`{place}` is in the service's own storage. Use `input.jobId`."
            )

    async def _require_stored(self, work: UnitOfWork, source: Source, place: str) -> None:
        """A 201 promises that the source is in the store. Of an upload, one piece is checked."""
        for file in [source.file] if source.file else (await work.uploads.pieces(source.id))[:1]:
            try:
                await self.services.storage.size(file.key)
            except FileMissing:
                raise _source_removed(place) from None


def _source_removed(place: str) -> Refused:
    which = "That input" if place == OWN_INPUT else f"The file of `{place}`"
    return Refused("source_removed", f"{which} has been removed. Upload it again.")
