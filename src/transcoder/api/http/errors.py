"""The table of errors, and how an exception becomes a reply."""

from collections.abc import Mapping
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from litestar.openapi import ResponseSpec
from loguru import logger

from transcoder.api.http.envelope import Error, camel
from transcoder.domain.errors import (
    BrokerUnavailable,
    DatabaseUnavailable,
    FileMissing,
    Refused,
    StorageFull,
    StorageUnavailable,
    first_of,
)
from transcoder.domain.validation import explain

STATUS_BY_CODE = {
    "invalid_request": 400,
    "invalid_payload": 400,
    "malformed_json": 400,
    "malformed_form": 400,
    "missing_input": 400,
    "empty_file": 400,
    "unknown_job_type": 400,
    "unknown_preset": 400,
    "request_aborted": 400,
    "invalid_url": 400,
    "url_not_allowed": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "local_only": 403,
    "invalid_link": 403,
    "link_expired": 403,
    "link_revoked": 403,
    "not_in_link": 403,
    "not_found": 404,
    "job_not_found": 404,
    "account_not_found": 404,
    "key_not_found": 404,
    "file_not_found": 404,
    "link_not_found": 404,
    "output_not_found": 404,
    "upload_not_found": 404,
    "webhook_not_found": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "job_not_completed": 409,
    "account_exists": 409,
    "account_not_empty": 409,
    "key_exists": 409,
    "job_finished": 409,
    "job_not_retryable": 409,
    "source_removed": 409,
    "attempt_superseded": 409,
    "idempotency_key_reused": 409,
    "offset_mismatch": 409,
    "upload_incomplete": 409,
    "upload_in_use": 409,
    "upload_url_used": 409,
    "results_removed": 410,
    "unsupported_tus_version": 412,
    "upload_overrun": 413,
    "input_too_large": 413,
    "storage_limit": 413,
    "request_too_large": 413,
    "unsupported_content_type": 415,
    "range_not_satisfiable": 416,
    "rate_limited": 429,
    "too_many_jobs": 429,
    "too_many_streams": 429,
    "headers_too_large": 431,
    "checksum_mismatch": 460,
    "internal_error": 500,
    "preset_unreadable": 500,
    "database_unavailable": 503,
    "redis_unavailable": 503,
    "storage_unavailable": 503,
    "too_many_connections": 503,
    "segment_not_ready": 503,
    "storage_full": 507,
}

MESSAGES = {
    400: "The request is not valid.",
    401: "A valid API key is required.",
    403: "The request is not allowed.",
    404: "The requested resource was not found.",
    405: "The method is not allowed here.",
    408: "The request took too long to arrive.",
    409: "The request conflicts with the current state.",
    410: "The resource is gone.",
    412: "A precondition failed.",
    413: "The request is too large.",
    415: "The content type is not supported.",
    416: "The range cannot be satisfied.",
    429: "Too many requests.",
    431: "The request's headers are too large.",
    460: "The checksum does not match.",
    500: "The service met an error of its own.",
    503: "The service is unavailable for now.",
    507: "There is not enough storage.",
}

_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "2"},
}


def error_reply(request: Request[Any, Any, Any], error: Exception) -> Response[Error]:
    error = first_of(error)
    refusal = _as_refusal(request, error)
    status = STATUS_BY_CODE.get(refusal.code, 400)  # A job type may refuse with its own code.
    headers = {**_HEADERS_BY_STATUS.get(status, {}), **_own_headers(error)}
    body = Error(status, MESSAGES[status], refusal.reason, refusal.code)
    return Response(body, status_code=status, headers=headers, media_type="application/json")


def errors(*statuses: int) -> dict[int, ResponseSpec]:
    """For a route's schema: these, and the statuses that any closed route can give."""
    return {
        status: ResponseSpec(Error, description=MESSAGES[status], generate_examples=False)
        for status in sorted({400, 401, 403, 429, 503, *statuses})
    }


def _as_refusal(request: Request[Any, Any, Any], error: Exception) -> Refused:
    match error:
        case Refused():
            return error
        case DatabaseUnavailable():
            return Refused("database_unavailable", "Postgres cannot be reached. Try again shortly.")
        case BrokerUnavailable():
            return Refused("redis_unavailable", "Redis cannot be reached. Try again shortly.")
        case StorageFull():
            return Refused("storage_full", "The storage is full.")
        case StorageUnavailable():
            logger.warning("{}", error)
            return Refused("storage_unavailable", "Storage cannot be reached. Try again shortly.")
        case FileMissing():
            return Refused("file_not_found", "The file is not in storage.")
        case ValidationException():
            return Refused("invalid_request", _invalid_parameters(request, error))
        case HTTPException(status_code=404):
            return Refused("not_found", "There is no such route. /docs lists them.")
        case HTTPException(status_code=405):
            return Refused("method_not_allowed", f"This route does not take {request.method}.")
    logger.opt(exception=error).error("A request raised an unexpected error")
    return Refused("internal_error", "The service's log has the cause, under this X-Request-Id.")


def _invalid_parameters(request: Request[Any, Any, Any], error: ValidationException) -> str:
    if not isinstance(error.extra, list):
        return error.detail
    types = request.route_handler.signature_model.__annotations__
    # Litestar names the handler's argument, not the parameter.
    return " ".join(
        explain(item["message"], None, types.get(item["key"], Any), camel(item["key"]))
        for item in error.extra
    )


def _own_headers(error: Exception) -> Mapping[str, str]:
    if isinstance(error, RefusedWith | HTTPException):
        return error.headers or {}
    return {}


class RefusedWith(Refused):
    """A refusal whose reply has headers of its own."""

    def __init__(self, code: str, reason: str, headers: Mapping[str, str]) -> None:
        super().__init__(code, reason)
        self.headers = headers
