"""The body of a submit. A form's files go to storage as they arrive, and are not spooled."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, TypeAlias
from urllib.parse import unquote

import msgspec
from multipart import MultipartError, MultipartSegment, PushMultipartParser

from transcoder.api.http.bodies import (
    convert,
    input_too_large,
    json_body,
    parse_json,
    text_too_large,
    upload_chunks,
)
from transcoder.api.state import Request, api_of
from transcoder.app.accounts.limits import require_storage
from transcoder.app.jobs.inputs import unused_part
from transcoder.app.jobs.submit import Parts
from transcoder.app.uploads.disk_space import require_disk_space
from transcoder.app.uploads.receive import Upload, UploadReceiver
from transcoder.domain.errors import Refused
from transcoder.domain.filenames import display_name
from transcoder.domain.inputs import FILE_PART
from transcoder.domain.submissions import Submission
from transcoder.domain.validation import unknown_field

JSON_FIELDS = ("payload", "metadata")
_FIELDS = [field.encode_name for field in msgspec.structs.fields(Submission)]
_TEXT_FIELDS = [*_FIELDS, "preset"]
_PAYLOAD_FIELDS = {"payload", "preset"}
_FRAMING_BYTES = 16_384  # Boundaries and part headers.
_QUOTED = re.compile(r'"(?:\\.|[^"\\])*"')
_ENCODED_FILENAME = re.compile(r";\s*filename\*=utf-8'[\w-]*'([^;\s]+)\s*(?:;|$)", re.IGNORECASE)

Event: TypeAlias = MultipartSegment | bytes | None


async def read_json(request: Request) -> Submission:
    fields = await json_body(request, dict[str, Any])
    for name in fields:
        if name not in _FIELDS:
            raise _unknown(name, _FIELDS)
    return convert(fields, Submission)


async def read_form(request: Request, receiver: UploadReceiver) -> tuple[Submission, Parts]:
    api = api_of(request)
    limit, text_limit = api.settings.max_upload_bytes, api.settings.max_json_bytes
    declared = request.content_length or 0
    if declared > limit + min(text_limit + _FRAMING_BYTES, limit // 100 + _FRAMING_BYTES):
        raise input_too_large(limit)
    await require_disk_space(api.services, declared)
    if receiver.limited and receiver.limited.max_stored_bytes is not None:
        async with api.services.db.autocommit() as work:
            least = declared - text_limit - _FRAMING_BYTES
            await require_storage(work, receiver.limited, max(least, 0))

    fields: dict[str, bytes] = {}  # Not parsed: they are held for as long as the file takes.
    parts: dict[str, Upload] = {}
    text_left, files_left = text_limit, limit
    async with aclosing(_events(request)) as events:
        async for part in events:
            assert isinstance(part, MultipartSegment)
            name = _header_text(part.name or "")
            if name in fields or name in parts:
                raise Refused("invalid_request", f"The field `{name}` is given twice.")
            if name not in _TEXT_FIELDS:
                filename = _filename(part)
                _check_file_field(name, filename, fields.get("payload"))
                if len(parts) == (most := api.services.max_inputs):
                    raise Refused("invalid_request", f"A form may have {most} files.")
                content = _content(events, files_left, input_too_large(limit))
                label = display_name(filename or "")
                at_most = declared - (limit - files_left) if declared else None
                upload = await receiver.receive(request.user.id, label, content, at_most)
                parts[name] = upload
                files_left -= upload.received.file.bytes
                if not upload.received.file.bytes:
                    raise Refused("empty_file", f"The `{name}` is empty.")
            else:
                content = _content(events, text_left, text_too_large(text_limit))
                text = b"".join([chunk async for chunk in content])
                text_left -= len(text)
                fields[name] = text
                # Validated now, so that an invalid field is refused before the file is read.
                related = _PAYLOAD_FIELDS if name in _PAYLOAD_FIELDS else {name}
                _submission({each: fields[each] for each in related & fields.keys()})
    return _submission(fields), parts


async def _events(request: Request) -> AsyncGenerator[Event]:
    boundary = request.content_type[1].get("boundary", "")
    try:
        with PushMultipartParser(boundary, header_charset="latin-1") as parser:
            async for chunk in upload_chunks(request):
                for event in parser.parse(chunk):
                    yield event
    except MultipartError as error:
        raise Refused("malformed_form", f"The multipart form is malformed: {error}.") from None


async def _content(
    events: AsyncIterator[Event], limit: int, error: Refused
) -> AsyncIterator[bytes]:
    async for chunk in events:
        if chunk is None:
            return
        assert not isinstance(chunk, MultipartSegment)
        limit -= len(chunk)
        if limit < 0:
            raise error
        yield chunk


def _filename(part: MultipartSegment) -> str | None:
    """RFC 7578 forbids `filename*`, but .NET and old urllib3 put a name that is not ASCII there."""
    disposition = _QUOTED.sub("", part.header("Content-Disposition", ""))
    if encoded := _ENCODED_FILENAME.search(disposition):
        return unquote(_header_text(encoded[1]))
    return part.filename and _header_text(part.filename)


def _header_text(latin: str) -> str:
    """UTF-8 as a rule, but programs on Windows send a file's name in their own code page."""
    try:
        return latin.encode("latin-1").decode()
    except UnicodeError:
        return latin


def _check_file_field(name: str, filename: str | None, payload: bytes | None) -> None:
    """Refuses before the file is read, if the `payload` came first and does not use it."""
    is_used = name == FILE_PART or (
        payload is not None and _names_part(_value("payload", payload), name)
    )
    if filename is None and is_used:
        raise Refused("invalid_request", f"`{name}` is text. With curl: -F {name}=@PATH.")
    if filename is None:
        raise _unknown(name, [FILE_PART, *_TEXT_FIELDS])
    if payload is not None and not is_used:
        raise unused_part(name)


def _unknown(name: str, known: list[str]) -> Refused:
    hint = "The input and the options of a job go inside `payload`."
    return Refused("invalid_request", f"{unknown_field(name, known)} {hint}")


def _names_part(value: Any, name: str) -> bool:
    if isinstance(value, dict):
        return value.get("part") == name or _names_part(list(value.values()), name)
    return isinstance(value, list) and any(_names_part(each, name) for each in value)


def _value(name: str, text: bytes) -> Any:
    if name in JSON_FIELDS:
        return parse_json(text, f"`{name}`")
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise Refused("invalid_request", f"`{name}` is not UTF-8 text.") from None


def _submission(texts: dict[str, bytes]) -> Submission:
    fields = {name: _value(name, text) for name, text in texts.items()}
    others = {name: value for name, value in fields.items() if name != "preset"}
    submission = convert(others, Submission, from_text=True)
    if "preset" not in fields:
        return submission
    if submission.payload.get("preset", fields["preset"]) != fields["preset"]:
        raise Refused("invalid_request", "`preset` and `payload.preset` differ. Give one of them.")
    payload = submission.payload | {"preset": fields["preset"]}
    return msgspec.structs.replace(submission, payload=payload)
