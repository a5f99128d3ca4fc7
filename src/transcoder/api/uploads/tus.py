"""The tus 1.0 protocol, for both the keyed routes and minted upload URLs."""

import base64
import re
from email.utils import format_datetime
from typing import Any
from uuid import UUID

from litestar import Response

from transcoder.api.http.bodies import input_too_large, upload_chunks
from transcoder.api.http.errors import RefusedWith
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.uploads import resumable
from transcoder.app.uploads.disk_space import require_disk_space
from transcoder.domain.access import Caller
from transcoder.domain.errors import Refused
from transcoder.domain.filenames import display_name
from transcoder.domain.sources import ResumableUpload

VERSION = "1.0.0"

BYTES = "application/offset+octet-stream"
_ALGORITHMS = ("md5", "sha1", "sha256", "sha512")
_MAX_METADATA_BYTES = 16_384


def is_tus_request(scope: Any) -> bool:
    return bool(scope["path"].startswith(("/api/uploads", "/api/upload-urls/")))


def effective_method(scope: Any) -> str:
    """On tus's routes, X-HTTP-Method-Override is the method, whichever one was really sent."""
    override = is_tus_request(scope) and dict(scope["headers"]).get(b"x-http-method-override")
    return str(override.decode("latin-1").strip().upper() if override else scope["method"])


def capabilities(max_bytes: int) -> Response[None]:
    headers = {
        "Tus-Version": VERSION,
        "Tus-Extension": "creation,creation-with-upload,termination,checksum,expiration",
        "Tus-Checksum-Algorithm": ",".join(_ALGORITHMS),
        "Tus-Max-Size": str(max_bytes),
    }
    return Response(None, status_code=204, headers=headers)


async def create(
    request: Request, caller: Caller, upload_id: UUID, max_bytes: int, location: str
) -> Response[None]:
    _require_version(request)
    api = api_of(request)
    length = _number(request, "Upload-Length")
    if length > max_bytes:
        raise input_too_large(max_bytes)
    metadata = request.headers.get("upload-metadata") or None
    pairs = parse_metadata(metadata or "")
    name = pairs.get("filename") or pairs.get("name") or b""
    checksum = _checksum(request)
    await require_disk_space(api.services, length)
    upload = await resumable.create_upload(
        api.services.db,
        api.services.storage,
        caller,
        upload_id,
        length=length,
        metadata=metadata,
        filename=display_name(name.decode(errors="replace")),
        expires_in=api.settings.upload_expiry_seconds,
    )
    if request.content_type[0].lower() == BYTES and upload.received == 0:
        upload = await _append(request, upload, checksum)
    return _reply(201, upload, {"Location": location})


async def inspect(request: Request, caller: Caller, upload_id: UUID) -> Response[None]:
    upload = await _find(request, caller, upload_id)
    headers = {"Upload-Length": str(upload.length), "Cache-Control": "no-store"}
    if upload.metadata:
        headers["Upload-Metadata"] = upload.metadata
    return _reply(200, upload, headers)


async def resume(request: Request, caller: Caller, upload_id: UUID) -> Response[None]:
    upload = await _find(request, caller, upload_id)
    if request.content_type[0].lower() != BYTES:
        raise Refused("unsupported_content_type", f"The Content-Type must be {BYTES}.")
    if _number(request, "Upload-Offset") != upload.received:
        raise resumable.offset_mismatch(upload)
    await require_disk_space(services_of(request), request.content_length or 0)
    return _reply(204, await _append(request, upload, _checksum(request)), {})


async def terminate(request: Request, caller: Caller, upload_id: UUID) -> Response[None]:
    _require_version(request)
    await resumable.terminate_upload(services_of(request).db, caller, upload_id)
    return Response(None, status_code=204)


def parse_metadata(header: str) -> dict[str, bytes]:
    if len(header) > _MAX_METADATA_BYTES:
        raise Refused("invalid_request", f"Upload-Metadata is past {_MAX_METADATA_BYTES} bytes.")
    pairs = {}
    for pair in header.split(",") if header.strip() else ():
        key, _, value = pair.strip().partition(" ")
        if not re.fullmatch(r"[!-~]+", key) or key in pairs:
            raise Refused("invalid_request", "Upload-Metadata has a bad or repeated key.")
        pairs[key] = _from_base64(value, "Upload-Metadata")
    return pairs


async def _find(request: Request, caller: Caller, upload_id: UUID) -> ResumableUpload:
    _require_version(request)
    async with services_of(request).db.autocommit() as work:
        return await resumable.find_upload(work, caller, upload_id)


async def _append(
    request: Request, upload: ResumableUpload, checksum: resumable.Checksum | None
) -> ResumableUpload:
    api = api_of(request)
    if (request.content_length or 0) > upload.length - upload.received:
        raise resumable.overrun()
    return await resumable.append(
        api.services.db,
        api.services.storage,
        upload,
        upload_chunks(request),
        checksum=checksum,
        expires_in=api.settings.upload_expiry_seconds,
    )


def _reply(status: int, upload: ResumableUpload, headers: dict[str, str]) -> Response[None]:
    headers["Upload-Offset"] = str(upload.received)
    if upload.expires_at is not None:
        headers["Upload-Expires"] = format_datetime(upload.expires_at, usegmt=True)
    return Response(None, status_code=status, headers=headers, media_type="text/plain")


def _require_version(request: Request) -> None:
    if request.headers.get("tus-resumable") != VERSION:
        reason = f"Send the header `Tus-Resumable: {VERSION}`."
        raise RefusedWith("unsupported_tus_version", reason, {"Tus-Version": VERSION})


def _number(request: Request, header: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text := request.headers.get(header, "")):
        raise Refused("invalid_request", f"The header {header} must be a number of bytes.")
    return int(text)


def _checksum(request: Request) -> resumable.Checksum | None:
    if (header := request.headers.get("upload-checksum")) is None:
        return None
    algorithm, _, digest = header.partition(" ")
    if algorithm not in _ALGORITHMS:
        raise Refused("invalid_request", f"Upload-Checksum takes {', '.join(_ALGORITHMS)}.")
    return resumable.Checksum(algorithm, _from_base64(digest, "Upload-Checksum").hex())


def _from_base64(text: str, header: str) -> bytes:
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise Refused("invalid_request", f"A value in {header} is not base64.") from None
