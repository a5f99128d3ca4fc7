"""Reads the samples of a one-track fragmented MP4, and rewrites them with exact timestamps.

Chunks are encoded independently. Rewriting their fragments puts them on one timeline, splits
them at the planned segment boundaries, and counts the frames without decoding.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from transcoder.media.mp4.boxes import MalformedMp4, box, boxes, find

MUXER = (
    *("-f", "mp4", "-frag_duration", "4000000", "-fflags", "+bitexact"),
    # delay_moov: some encoders produce their extradata only with the first frame.
    *("-movflags", "+empty_moov+delay_moov+default_base_moof+skip_trailer+write_colr"),
)

_NON_SYNC = 0x0001_0000
_SYNC_FLAGS, _NON_SYNC_FLAGS = 0x0200_0000, 0x0101_0000


@dataclass(frozen=True, slots=True)
class Sample:
    position: int
    bytes: int
    is_keyframe: bool
    pts: int  # In ticks.


@dataclass(frozen=True)
class Fragmented:
    header: bytes
    samples: Sequence[Sample]


def read(path: Path) -> Fragmented:
    """Raises `MalformedMp4` unless every sample that the file lists is in it."""
    header, clock = b"", 0
    samples: list[Sample] = []
    try:
        length = path.stat().st_size
        with path.open("rb") as file:
            while (at := file.tell()) < length:
                size, kind = struct.unpack(">I4s", file.read(8))
                if size < 8 or at + size > length:
                    raise MalformedMp4
                if kind in (b"ftyp", b"moov"):
                    header += box(kind, file.read(size - 8))
                elif kind == b"moof":
                    for sample, ticks in _samples(find(file.read(size - 8), b"traf"), at, clock):
                        samples.append(sample)
                        clock += ticks
                file.seek(at + size)
    except (FileNotFoundError, struct.error) as error:
        raise MalformedMp4 from error
    if not header or any(not 0 < s.bytes <= length - s.position for s in samples):
        raise MalformedMp4
    return Fragmented(header, samples)


def _samples(track: bytes, base: int, clock: int) -> Iterator[tuple[Sample, int]]:
    """Each sample with its duration. Fields come from `trun`, or else from `tfhd`."""
    defaults = find(track, b"tfhd")
    present, at = int.from_bytes(defaults[1:4]), 8
    default_values = {}
    for flag in (0x02, 0x08, 0x10, 0x20):
        if present & flag:
            (default_values[flag],) = struct.unpack_from(">I", defaults, at)
            at += 4
    for run in (body for kind, body in boxes(track) if kind == b"trun"):
        words = iter(struct.unpack(f">{len(run) // 4}i", run))
        present, count = next(words, 0), next(words, 0)
        if not 0 <= count <= 1 << 20:
            raise MalformedMp4
        position = base + (next(words, 0) if present & 0x001 else 0)
        first_flags = next(words, 0) if present & 0x004 else None
        for n in range(count):
            ticks = next(words, 0) if present & 0x100 else default_values.get(0x08, 0)
            size = next(words, 0) if present & 0x200 else default_values.get(0x10, 0)
            flags = next(words, 0) if present & 0x400 else default_values.get(0x20, 0)
            offset = next(words, 0) if present & 0x800 else 0
            if n == 0 and first_flags is not None:
                flags = first_flags
            yield Sample(position, size, not flags & _NON_SYNC, clock + offset), ticks
            position += size
            clock += ticks


def write(
    target: BinaryIO,
    origin: BinaryIO,
    samples: Sequence[Sample],
    *,
    first: int,
    ticks: int,
    shift: int | None = None,
) -> int:
    """Write one fragment whose samples are numbered from `first`, and return its size.

    Each lasts `ticks`. Its PTS is its own plus `shift`, or equals its DTS if `shift` is None.
    """
    rows = b"".join(
        struct.pack(
            ">III",
            sample.bytes,
            _SYNC_FLAGS if sample.is_keyframe else _NON_SYNC_FLAGS,
            0 if shift is None else sample.pts + shift - n * ticks,
        )
        for n, sample in enumerate(samples, first)
    )

    def moof(data_offset: int) -> bytes:
        return box(
            b"moof",
            box(b"mfhd", struct.pack(">II", 0, first + 1)),
            box(
                b"traf",
                box(b"tfhd", struct.pack(">III", 0x02_0008, 1, ticks)),
                box(b"tfdt", struct.pack(">IQ", 1 << 24, first * ticks)),
                box(b"trun", struct.pack(">III", 0xE01, len(samples), data_offset), rows),
            ),
        )

    size = 8 + sum(sample.bytes for sample in samples)
    head = moof(len(moof(0)) + 8)
    target.write(head + struct.pack(">I4s", size, b"mdat"))
    for sample in samples:
        origin.seek(sample.position)
        target.write(origin.read(sample.bytes))
    return len(head) + size
