"""An uploader's file name is a label: it never becomes a path or an argument."""

import re

_MAX_LENGTH = 255
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def display_name(name: str) -> str | None:
    """Without folders, and without what would garble a terminal or a header."""
    last = re.split(r"[/\\]", _CONTROLS.sub("", name))[-1]
    return last[:_MAX_LENGTH] or None
