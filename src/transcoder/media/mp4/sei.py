"""Reads the SEI messages that are removed from copied H.264. User data can hold a location."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

ONLY_SLICES = "filter_units=pass_types=1-5|7|8"  # Slices and parameter sets.
ONLY_SEI = "filter_units=pass_types=6"

_REGISTERED, _UNREGISTERED = 4, 5
_NEEDED = (6, 45, 47)  # Recovery points, frame packing and display orientation.
_CAPTIONS = b"\xb5\x00\x31GA94"
_TYPE_AND_SIZE = re.compile(rb"(\xff*[^\xff])(\xff*[^\xff])")
_X264 = re.compile(rb".{16}x264 - core [ -~]*\0?", re.DOTALL)


@dataclass
class Messages:
    needed: bool = False  # Has captions or a message that playback needs.
    user_data: bool = False  # Other than x264's settings string.


def read(path: Path) -> Messages:
    """`path` holds SEI NAL units, each after a start code."""
    found = Messages()
    if not path.stat().st_size:
        return found
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts = (match.end() for match in re.finditer(b"\0\0\1", data))
        for start, end in pairwise(chain(starts, [len(data) + 3])):
            unit = data[start + 1 : end - 3].rstrip(b"\0").replace(b"\0\0\3", b"\0\0")
            for kind, payload in _messages(unit):
                found.needed |= kind in _NEEDED or payload.startswith(_CAPTIONS)
                if kind in (_REGISTERED, _UNREGISTERED):
                    found.user_data |= not _X264.fullmatch(payload)
    return found


def _messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and the size are each a run of 255s and one last byte, added up."""
    at = 0
    while match := _TYPE_AND_SIZE.match(data, at):
        at = match.end() + sum(match[2])
        yield sum(match[1]), data[match.end() : at]
