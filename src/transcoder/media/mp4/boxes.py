"""Parses and rewrites the boxes of an MP4 header or initialisation segment."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_CONTAINERS = (b"moov", b"trak", b"mdia", b"minf", b"stbl")
# The last three describe samples, so they are empty or differ from chunk to chunk.
_DROPPED = (b"edts", b"udta", b"sgpd", b"sbgp", b"sdtp")
_IDENTITY = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_VIDEO_FIELDS, _AUDIO_FIELDS = 78, 28  # A sample entry's size before its child boxes.
_CONFIGS = (b"avcC", b"hvcC", b"av1C", b"vpcC")
_HDR_BOXES = (b"mdcv", b"clli")


class MalformedMp4(Exception):
    pass


def box(kind: bytes, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack(">I4s", 8 + len(body), kind) + body


def boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the body of each box in `data`."""
    at = 0
    while at + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        if size < 8 or at + size > len(data):
            raise MalformedMp4
        yield kind, data[at + 8 : at + size]
        at += size


def find(data: bytes, *path: bytes) -> bytes:
    for wanted in path:
        found = next((body for kind, body in boxes(data) if kind == wanted), None)
        if found is None:
            raise MalformedMp4
        data = found
    return data


def timescale(header: bytes) -> int:
    media = find(header, b"moov", b"trak", b"mdia", b"mdhd")
    at = 20 if media[0] else 12
    return int.from_bytes(media[at : at + 4])


def frame_durations(path: Path) -> tuple[int, list[tuple[int, int]]]:
    """The first track's time scale, and its runs of (frames, ticks)."""
    with path.open("rb") as file:
        header = _read_header(file)
    table = find(header, *_CONTAINERS, b"stts")[8:]
    return timescale(header), list(struct.iter_unpack(">II", table[: len(table) // 8 * 8]))


def blank_video_box(path: Path, kind: bytes) -> None:
    """Turns a box in the first track's sample entry into a `free` box, in place."""
    with path.open("r+b") as file:
        header = _read_header(file)
        _, entry = _sample_entry(header)
        at = header.index(entry) + _VIDEO_FIELDS
        for found, body in boxes(entry[_VIDEO_FIELDS:]):
            if found == kind:
                file.seek(at + 4)
                file.write(b"free")
            at += 8 + len(body)


def _read_header(file: BinaryIO) -> bytes:
    """The `ftyp` and `moov` boxes of a faststart file."""
    header = b""
    for _ in range(2):
        size = file.read(4)
        header += size + file.read(max(int.from_bytes(size) - 4, 0))
    return header


def video_size(header: bytes) -> tuple[int, int]:
    _, entry = _sample_entry(header)
    return int.from_bytes(entry[24:26]), int.from_bytes(entry[26:28])


def video_init_segment(header: bytes, delay: int, hdr: bool, added: bytes = b"") -> bytes:
    """Keep only what describes the encoded video, and have it start `delay` ticks in.

    FFmpeg carries the source's rotation, projection and HDR boxes over, and adds bit rates that
    differ from chunk to chunk. `added` is more boxes for the sample entry.
    """
    kept = (*_CONFIGS, b"colr", b"pasp", *(_HDR_BOXES if hdr else ()))
    return _rewrite_header(header, _VIDEO_FIELDS, kept, delay, added)


def without_rotation(movie: bytes) -> bytes:
    """Resets the display matrix that FFmpeg copied into a one-track faststart file."""
    at = movie.find(b"tkhd") - 4
    end = at + int.from_bytes(movie[at : at + 4])
    return movie[: end - 44] + _IDENTITY + movie[end - 8 :] if at > 0 else movie


def audio_init_segment(header: bytes) -> bytes:
    return _rewrite_header(header, _AUDIO_FIELDS, (b"esds",), 0)


def _rewrite_header(
    header: bytes, fields: int, kept: tuple[bytes, ...], delay: int, added: bytes = b""
) -> bytes:
    edits = box(b"edts", box(b"elst", struct.pack(">IIIiI", 0, 1, 0, delay, 1 << 16)))

    def rewrite(kind: bytes, body: bytes) -> bytes:
        if kind in _CONTAINERS:
            return box(kind, *(rewrite(*inner) for inner in boxes(body)))
        if kind == b"tkhd":
            return box(kind, body[:-44], _IDENTITY, body[-8:]) + (edits if delay else b"")
        if kind == b"stsd":
            codec, entry = _sample_entry(header)
            inner = [box(*each) for each in boxes(entry[fields:]) if each[0] in kept]
            return box(kind, body[:8], box(codec, entry[:fields], *inner, added))
        return b"" if kind in _DROPPED else box(kind, body)

    return b"".join(rewrite(*each) for each in boxes(header))


def codecs(header: bytes) -> str:
    """The track's name in a playlist's `CODECS` (RFC 6381)."""
    kind, entry = _sample_entry(header)
    if kind == b"mp4a":
        return "mp4a.40.2"
    config = next((body for of, body in boxes(entry[_VIDEO_FIELDS:]) if of in _CONFIGS), b"")
    if kind == b"avc1" and len(config) >= 4:
        return f"avc1.{config[1:4].hex()}"
    if kind == b"hvc1" and len(config) >= 13:
        compatible = int(f"{int.from_bytes(config[2:6]):032b}"[::-1], 2)
        constraints = "".join(f".{byte:02X}" for byte in config[6:12].rstrip(b"\0"))
        tier = "H" if config[1] & 0x20 else "L"
        return f"hvc1.{config[1] & 0x1F}.{compatible:X}.{tier}{config[12]}{constraints}"
    if kind == b"av01" and len(config) >= 3:
        tier, depth = "H" if config[2] & 0x80 else "M", 10 if config[2] & 0x40 else 8
        return f"av01.{config[1] >> 5}.{config[1] & 0x1F:02}{tier}.{depth:02}"
    if kind == b"vp09" and len(config) >= 7:
        return f"vp09.{config[4]:02}.{config[5]:02}.{config[6] >> 4:02}"
    raise MalformedMp4


def _sample_entry(header: bytes) -> tuple[bytes, bytes]:
    for entry in boxes(find(header, *_CONTAINERS, b"stsd")[8:]):
        return entry
    raise MalformedMp4
