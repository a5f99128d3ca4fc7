"""Opens a bucket as the AWS_* variables say, and explains what S3 and its imitators answer."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from transcoder.domain.errors import FileMissing, SetupError, StorageFull, StorageUnavailable

if TYPE_CHECKING:
    from obstore.store import ClientConfig

# MinIO's disk, a quota of MinIO or Ceph, and Backblaze B2's cap, which is a 403.
_FULL = re.compile(r"507 Insufficient Storage|QuotaExceeded|storage cap exceeded")
_CAUSES = {
    "NoSuchBucket": "The S3 bucket {} does not exist: create it, or correct"
    " TRANSCODER_STORAGE_URL.",
    "InvalidCertificate": "The certificate of the S3 server for {} is not trusted: check its name,"
    " and give a private CA's file in AWS_CA_BUNDLE.",
    "RequestTimeTooSkewed": "S3 refused access to the bucket {}: set this machine's clock.",
    "ExpiredToken": "The credentials for the S3 bucket {} have expired: use a role in place of"
    " AWS_SESSION_TOKEN, which is not renewed.",
}


def open_bucket(name: str, client: "ClientConfig", **options: Any) -> S3Store:
    """Reaches nothing yet. obstore itself reads SSL_CERT_FILE and the proxy variables."""
    client = client | {"allow_http": True}  # Only where the endpoint itself says http://.
    try:
        if bundle := os.environ.get("AWS_CA_BUNDLE"):
            client["root_certificate"] = Path(bundle).read_bytes()
        store = S3Store(name, client_options=client, **options)
    except (BaseError, ValueError, OSError) as error:
        raise SetupError(
            f"S3 storage is not set up properly ({_first_line(error)}): "
            "check TRANSCODER_STORAGE_URL and the AWS_* variables."
        ) from error
    for variable in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        # obstore would panic at the first request.
        if not re.fullmatch(r"(?i)https?://\S+", os.environ.get(variable, "http://unset")):
            raise SetupError(f"{variable} must be a URL, as in https://storage.googleapis.com.")
    return store


@contextmanager
def s3_errors(bucket: str, reading: str | None = None) -> Iterator[None]:
    """Turns obstore's errors into storage's. `reading` is the key that may be missing."""
    try:
        yield
    except (BaseError, OSError) as error:
        text = str(error)
        for sign, message in _CAUSES.items():
            if sign in text:
                raise StorageUnavailable(message.format(bucket)) from error
        if reading and isinstance(error, FileNotFoundError):
            raise FileMissing(reading) from error
        if _FULL.search(text):
            raise StorageFull(f"The S3 bucket {bucket} is full.") from error
        denied = isinstance(error, PermissionDeniedError | UnauthenticatedError)
        if denied or "403 Forbidden" in text:
            raise StorageUnavailable(
                f"S3 refused access to the bucket {bucket}: "
                "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy."
            ) from error
        raise StorageUnavailable(f"S3 is away or failing ({_first_line(error)}).") from error


def _first_line(error: Exception) -> str:
    """Less any URL's query. The rest is a dump for obstore's developers."""
    line = str(error).partition("\n")[0]
    return re.sub(r"\?\S+", "", line)[:300].rstrip(".")
