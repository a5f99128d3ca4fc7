"""What the calls take, and the paths and fields that it becomes."""

import os
import re
from collections.abc import Callable
from datetime import date, datetime
from typing import Any
from urllib.parse import quote
from uuid import UUID

import msgspec

from transcoder.client.errors import ClientError
from transcoder.documents import JobDocument

JobRef = JobDocument | UUID | str
Moment = date | datetime | str
OnBytes = Callable[[int, int], None]
StrPath = str | os.PathLike[str]

_API_NAMES = {"start": "from", "end": "to"}  # `from` is a keyword of Python.


def ignore(*values: object) -> None:
    pass


def job_path(job: JobRef) -> str:
    return f"/api/jobs/{job.id if isinstance(job, JobDocument) else UUID(str(job))}"


def path_segment(name: str) -> str:
    """Dots are escaped too, or a name such as `..` would lead to another route."""
    return quote(name, safe="").replace(".", "%2E")


def api_path(url: str) -> str:
    """The path of a URL that the service made. Its host may be a CDN, which must not get a key."""
    if found := re.search(r"/api/(links|upload-urls|uploads|storage)/.+", url):
        return found[0]
    raise ClientError("That is not a URL which a Transcoder made.")


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def api_fields(**values: Any) -> dict[str, Any]:
    """Keyword arguments under the API's names, with dates and ids as text."""
    named = {_API_NAMES.get(name) or _camel(name): value for name, value in values.items()}
    fields: dict[str, Any] = msgspec.to_builtins(named)
    return fields


def given_fields(**values: Any) -> dict[str, Any]:
    return api_fields(**given(**values))


def _camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))
