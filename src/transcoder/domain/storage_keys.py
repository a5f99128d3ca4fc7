"""Where things are kept in storage. Keys are made of ids, never of a user's text."""

import re
from uuid import UUID

STORE_ID_KEY = "store-id"
PROBES = "probes/"
OWNED_PREFIXES = ("jobs/", "sources/")

_SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}"
_KEY = re.compile(rf"{_SEGMENT}(/{_SEGMENT}){{0,15}}")
_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_OWNER = re.compile(rf"(?:jobs|sources)/({_ID})/")
_PROBE = re.compile(rf"{PROBES}{_ID}/")
_ATTEMPT = re.compile(rf"(?:jobs|sources)/{_ID}/({_ID})/")


def is_key(text: str) -> bool:
    """Slash-separated plain names, none starting with a dot: safe as a path and in a URL."""
    return _KEY.fullmatch(text) is not None


def source_prefix(source_id: UUID) -> str:
    return f"sources/{source_id}/"


def pieces_prefix(source_id: UUID) -> str:
    return f"{source_prefix(source_id)}pieces/"


def fetch_prefix(source_id: UUID, attempt_id: UUID) -> str:
    """Under the source, not the job: other jobs may go on using it."""
    return f"{source_prefix(source_id)}{attempt_id}/"


def job_prefix(job_id: UUID) -> str:
    return f"jobs/{job_id}/"


def attempt_prefix(job_id: UUID, attempt_id: UUID) -> str:
    return f"{job_prefix(job_id)}{attempt_id}/"


def probe_prefix(probe_id: UUID) -> str:
    """For the short-lived file with which a process tests that it can write."""
    return f"{PROBES}{probe_id}/"


def is_probe(key: str) -> bool:
    return _PROBE.match(key) is not None


def folder_of(key: str) -> str:
    """The prefix of the job or the source that a key is under."""
    return "/".join(key.split("/")[:2]) + "/"


def owner_of(key: str) -> UUID | None:
    """The job or the source that a key is under, if any."""
    found = _OWNER.match(key)
    return UUID(found[1]) if found else None


def attempt_of(key: str) -> UUID | None:
    """The attempt that wrote a key, if one did."""
    found = _ATTEMPT.match(key)
    return UUID(found[1]) if found else None
