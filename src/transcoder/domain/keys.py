"""Where things are kept in storage. Keys are made of ids, never of a user's text."""

import re
from uuid import UUID

STORE_ID_KEY = "store-id"

_SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}"
_KEY = re.compile(rf"{_SEGMENT}(/{_SEGMENT}){{0,15}}")


def is_key(text: str) -> bool:
    """Slash-separated plain names, none starting with a dot: safe as a path and in a URL."""
    return _KEY.fullmatch(text) is not None


def source_prefix(source_id: UUID) -> str:
    return f"sources/{source_id}/"


def job_prefix(job_id: UUID) -> str:
    return f"jobs/{job_id}/"


def attempt_prefix(job_id: UUID, attempt_id: UUID) -> str:
    return f"{job_prefix(job_id)}{attempt_id}/"


def probe_prefix(probe_id: UUID) -> str:
    """For the short-lived file with which a process tests that it can write."""
    return f"probes/{probe_id}/"
