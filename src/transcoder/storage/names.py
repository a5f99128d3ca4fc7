"""The checks that every back end makes before a name reaches a path or a URL."""

from transcoder.domain.storage_keys import is_key


def checked_key(key: str) -> str:
    if not is_key(key):
        raise ValueError(f"Not a storage key: {key!r}")
    return key


def checked_prefix(prefix: str) -> str:
    if not (prefix.endswith("/") and is_key(prefix[:-1])):
        raise ValueError(f"Not a storage prefix: {prefix!r}")
    return prefix
