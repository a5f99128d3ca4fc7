"""The length that a header promises, where FFmpeg would rather believe the file's size."""

import struct

HEAD_BYTES = 1 << 16

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_BROADCAST = 1
# A writer that cannot seek back leaves a size of 0, or one near 2 or 4 GiB.
_PLACEHOLDERS = (range(0x7F00_0000, 0x8001_0000), range(0xFFFF_0000, 1 << 32))


def promised_seconds(head: bytes, size: int, held: float) -> float:
    """From a file's first bytes, its size and the seconds that it holds. 0 if nothing is stated."""
    if head[:4] + head[8:12] in (b"RIFFWAVE", b"FORMAIFF", b"FORMAIFC"):
        stated = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        return 0 if any(stated in sizes for sizes in _PLACEHOLDERS) else held * stated / size
    at = head.find(_ASF_FILE_PROPERTIES)
    if 0 < at <= len(head) - 92:
        stated, ticks, preroll, flags = struct.unpack_from("<Q16xQ8xQI", head, at + 40)
        if stated > size and not flags & _ASF_BROADCAST:
            return float(ticks / 1e7 - preroll / 1e3)
    return 0
