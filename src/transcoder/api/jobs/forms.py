"""The multipart form of a submit. Its file goes to storage as it arrives, and is never spooled."""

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
    parse_json,
    text_too_large,
    upload_chunks,
)
from transcoder.api.state import Request, api_of
from transcoder.app.uploads.disk_space import require_disk_space
from transcoder.app.uploads.receive import Upload, UploadReceiver
from transcoder.domain.errors import Refused
from transcoder.domain.filenames import display_name
from transcoder.domain.submissions import Submission

JSON_FIELDS = ("payload", "metadata")
_TEXT_FIELDS = [field.encode_name for field in msgspec.structs.fields(Submission)] + ["preset"]
_PAYLOAD_FIELDS = {"payload", "preset"}
_FRAMING_BYTES = 16_384  # Boundaries and part headers.
_QUOTED = re.compile(r'"(?:\\.|[^"\\])*"')
_ENCODED_FILENAME = re.compile(r";\s*filename\*=utf-8'[\w-]*'([^;\s]+)\s*(?:;|$)", re.IGNORECASE)

Event: TypeAlias = MultipartSegment | bytes | None


async def read_form(request: Request, receiver: UploadReceiver) -> tuple[Submission, Upload | None]:
    api = api_of(request)
    limit, text_limit = api.settings.max_upload_bytes, api.settings.max_json_bytes
    declared = request.content_length or 0
    if declared > limit + min(text_limit + _FRAMING_BYTES, limit // 100 + _FRAMING_BYTES):
        raise input_too_large(limit)
    await require_disk_space(api.services, declared)

    fields: dict[str, bytes] = {}  # Not parsed: they are held for as long as the file takes.
    upload = None
    text_left = text_limit
    async with aclosing(_events(request)) as events:
        async for part in events:
            assert isinstance(part, MultipartSegment)
            name = _header_text(part.name or "")
            _check_name(name, is_repeated=name in fields or (name == "file" and bool(upload)))
            if name == "file":
                if (filename := _filename(part)) is None:
                    raise Refused("invalid_request", "`file` is text. With curl: -F file=@PATH.")
                content = _content(events, limit, input_too_large(limit))
                upload = await receiver.receive(request.user.id, display_name(filename), content)
                if not upload.received.file.bytes:
                    raise Refused("empty_file", "The `file` is empty.")
            else:
                content = _content(events, text_left, text_too_large(text_limit))
                text = b"".join([chunk async for chunk in content])
                text_left -= len(text)
                fields[name] = text
                # Validated now, so that an invalid field is refused before the file is read.
                related = _PAYLOAD_FIELDS if name in _PAYLOAD_FIELDS else {name}
                _submission({each: fields[each] for each in related & fields.keys()})
    return _submission(fields), upload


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


def _check_name(name: str, *, is_repeated: bool) -> None:
    if name != "file" and name not in _TEXT_FIELDS:
        choices = ", ".join(["file", *_TEXT_FIELDS])
        raise Refused("invalid_request", f"Unknown field {name!r}. Use any of: {choices}.")
    if is_repeated:
        raise Refused("invalid_request", f"The field `{name}` is given twice.")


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
