"""Recovers audio past the declared end of a PCM file whose recorder never finalised the header."""

import re
from collections.abc import Awaitable, Callable

from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.probe import packets
from transcoder.media.probe.packets import Packet
from transcoder.media.streams import Header

_CONTAINERS = ("wav", "w64", "aiff", "caf", "au")
_RAW_CODEC = re.compile(r"pcm_([su]8|alaw|mulaw|(?:s16|s24|s32|f32|f64)[bl]e)")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
_MAX_PADDING = 1 << 16  # Bytes of zeros that fill a file up to a block of the disk.


async def recovery_options(
    reader: MediaInput, header: Header, size: int, read: Callable[[int, int], Awaitable[bytes]]
) -> tuple[str, ...]:
    """Demuxer options, if audio follows the stated end. Tags and padding are not audio."""
    if header.container not in _CONTAINERS or len(header.audios) != 1 or header.videos:
        return ()
    track, found = header.audios[0], list[Packet]()

    def on_line(line: str) -> None:
        if packet := packets.read_packet(line):
            found[1:] = [packet]

    ends = f"%+#1,{max((header.seconds or 0) - 1, 0):.3f}%"
    await reader.listing(packets.ENTRIES, on_line, "-read_intervals", ends)
    if len(found) < 2:  # The file is shorter than declared, so the seek found nothing.
        await reader.listing(packets.ENTRIES, on_line)
    if not found or found[0].position is None or found[-1].position is None:
        return ()
    end = found[-1].position + found[-1].bytes
    if size - end < track.bit_rate / 8 / 50:  # Under 20 ms.
        return ()
    following = await read(end, end + _MAX_PADDING)
    if _is_metadata(following, size - end) or (size - end <= _MAX_PADDING and not any(following)):
        return ()
    if header.container == "wav":
        return ("-ignore_length", "1")
    if not (raw := _RAW_CODEC.fullmatch(track.codec)):
        return ()
    return (
        *("-f", raw[1], "-skip_initial_bytes", str(found[0].position)),
        *("-sample_rate", str(track.sample_rate), "-ch_layout", f"{track.channels}c"),
    )


def _is_metadata(data: bytes, remaining: int) -> bool:
    """A tag, or a chunk whose size fits in the file. Chunks are aligned to as many as 8 bytes."""
    data = data[:8].lstrip(b"\0") + data[8:]
    # RIFF, AIFF, CAF and Wave64 each store a chunk's size in their own way.
    sizes = (data[4:8][::-1], data[4:8], data[4:12], data[16:24][::-1])
    fits = any(0 < int.from_bytes(size) <= remaining for size in sizes)
    return data.startswith(_TAGS) or (fits and bool(re.match(rb"[\w ]{4}", data)))
