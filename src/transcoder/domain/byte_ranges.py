"""Reads HTTP's `Range` header (RFC 9110)."""

import re

_RANGE = re.compile(r"bytes=([0-9]{0,30})-([0-9]{0,30})", re.IGNORECASE)


def requested_range(header: str, size: int) -> range | None:
    """Empty if it lies outside the file. None if it is ignored, as malformed or multiple."""
    match = _RANGE.fullmatch(header.strip())
    first, last = match.groups() if match else ("", "")
    if not first:
        return range(max(0, size - int(last)), size) if last else None
    if not last:
        return range(int(first), size)
    return range(int(first), min(size, int(last) + 1)) if int(first) <= int(last) else None
