"""Examples of request bodies and of errors. `/docs` sends a body's first example as it stands."""

import msgspec

from transcoder.api.http.envelope import Error
from transcoder.api.http.errors import MESSAGES, STATUS_BY_CODE
from transcoder.api.openapi.results import Json

_ID = "550e8400-e29b-41d4-a716-446655440000"
ADDED_OUTPUTS = {"outputs": [{"kind": "poster", "name": "cover", "at": 0}]}
_ONE_EXTERNAL_ID = {"By your own id": {"externalId": "talk-17"}}
_UPLOAD_EDIT = {
    "input": {"uploadId": _ID},
    "trim": {"start": 5, "end": 65},
    "outputs": [{"kind": "video", "resolution": 1080}, {"kind": "poster", "at": 12}],
}

# By operation. Those that remove things match little or nothing.
BODIES: dict[str, dict[str, Json]] = {
    "createJob": {
        "A stream from a URL": {
            "payload": {"input": {"url": "https://example.com/talk.mov"}, "preset": "stream"},
            "webhookUrl": "https://example.com/hooks/video",
            "externalId": "talk-17",
        },
        "An edit of an upload": {"payload": _UPLOAD_EDIT},
        "The audio of another job's source": {
            "payload": {"input": {"jobId": _ID}, "preset": "audio"}
        },
    },
    "addOutputs": {
        "Another poster": {"payload": ADDED_OUTPUTS},
        "Chapters": {
            "payload": {
                "outputs": [{"kind": "chapters", "chapters": [{"start": 0, "title": "Opening"}]}]
            }
        },
    },
    "retryDeadLetters": {"One cause": {"failureCode": "input_unreachable"}},
    "cancelJobs": _ONE_EXTERNAL_ID,
    "deleteJobs": _ONE_EXTERNAL_ID,
    "mintUploadUrl": {"An hour and 2 GB": {"ttlSeconds": 3600, "maxBytes": 2_000_000_000}},
    "createLink": {"An hour, for one viewer": {"ttlSeconds": 3600, "viewer": "user-42"}},
    "createAccount": {"With no limits": {"name": "acme"}},
    "changeAccount": {"A limit": {"maxWaitingJobs": 1000}},
    "mergeAccount": {"Into another account": {"into": "acme-group"}},
    "createKey": {"For a server": {"name": "backend", "scopes": ["read", "submit"]}},
    "rotateAccountSecret": {"With a day of overlap": {"overlapSeconds": 86400}},
    "deleteStored": {"Nothing": {"keys": []}},
}

_JOB_NOT_COMPLETED = ("job_not_completed", "The job is PROCESSING, so it has no results.")
_KEY_REUSED = f"This Idempotency-Key made job {_ID}, from another request. Use a new key."

# The start of a route, a code and its cause. A route's example is the first with that status.
_ERRORS = [
    ("/api/jobs/{id}/cancel", "job_finished", "The job is COMPLETED, so it cannot be cancelled."),
    ("/api/jobs/{id}/retry", "job_not_retryable", "The job is QUEUED, so it cannot be retried."),
    ("/api/jobs/{id}", *_JOB_NOT_COMPLETED),
    ("/api/links/", *_JOB_NOT_COMPLETED),
    ("/api/links/", "invalid_link", "This link is not one that the service made."),
    ("/api/jobs", "idempotency_key_reused", _KEY_REUSED),
    ("/api/upload-urls/", "invalid_link", "The key that made this URL has been revoked."),
    ("/api/upload", "upload_not_found", f"Upload not found with id: {_ID}"),
    ("/api/upload", "offset_mismatch", "The upload's offset is 1048576."),
    ("/api/upload", "upload_overrun", "The body runs past the upload's Upload-Length."),
    ("/api/accounts/{name}/keys", "key_exists", "A key named 'backend' is in use."),
    ("/api/accounts", "account_exists", "There is an account named 'acme' already."),
    ("/api/accounts", "account_not_found", "No account is named 'acme'."),
    ("/api/usage", "account_not_found", "No account is named 'acme'."),
    ("/api/storage", "file_not_found", "The file is not in storage."),
    ("/api/storage", "attempt_superseded", "The attempt no longer holds its task."),
    ("/", "invalid_request", "Unknown parameter 'limt'."),
    ("/", "unauthorized", "Send a key, as `Authorization: Bearer KEY`."),
    ("/", "forbidden", "This key lacks the `submit` scope."),
    ("/", "job_not_found", f"Job not found with id: {_ID}"),
    ("/", "request_timeout", "No byte arrived for 300 seconds."),
    ("/", "results_removed", "The job's results were removed when their time was up."),
    ("/", "unsupported_tus_version", "Send the header `Tus-Resumable: 1.0.0`."),
    ("/", "request_too_large", "A request may hold 1 MB of text at most."),
    ("/", "unsupported_content_type", "This route does not take that Content-Type."),
    ("/", "range_not_satisfiable", "The file has 1048576 bytes."),
    ("/", "rate_limited", "This key may make 600 requests a minute."),
    ("/", "checksum_mismatch", "The body has another checksum."),
    ("/", "database_unavailable", "Postgres cannot be reached. Try again shortly."),
    ("/", "storage_full", "The storage is full."),
]


def error_example(path: str, status: int) -> Json | None:
    for start, code, cause in _ERRORS:
        if path.startswith(start) and STATUS_BY_CODE[code] == status:
            return msgspec.structs.asdict(Error(status, MESSAGES[status], cause, code))
    return None
