"""The length that a header promises, and whether the packets keep that promise."""

import math
import struct

from transcoder.media.ffmpeg.log import Log, LogFlag
from transcoder.media.probe.packets import ANY_TIME, Scan
from transcoder.media.streams import Header, TimeRange, VideoTrack

HEAD_BYTES = 1 << 16
# Their clocks may be reset at any point, and their length is worked out, never stated.
STREAMED = ("mpegts", "mpeg", "ogg", "wtv", "dhav")

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_BROADCAST = 1
# A writer that cannot seek back leaves a size of 0, or one near 2 or 4 GiB.
_PLACEHOLDERS = (range(0x7F00_0000, 0x8001_0000), range(0xFFFF_0000, 1 << 32))


def stated_end(header: Header) -> float:
    """Some containers state a length, and others the time at which they end."""
    seconds = header.seconds or 0
    from_zero = header.container in ("matroska", "nut", "asf") and header.start < seconds
    return seconds if from_zero else header.start + seconds


def shortest_reading(header: Header) -> float:
    """A saved live stream starts late on its clock, and may state its end as its length."""
    seconds = header.seconds or 0
    return seconds - header.start if 0 < header.start < seconds else seconds


def stated_window(header: Header) -> TimeRange:
    if not header.seconds or header.container in STREAMED:
        return ANY_TIME
    return TimeRange(-math.inf, header.start + header.seconds + 1)


def is_witness(header: Header, scan: Scan) -> bool:
    """Whether its length was written down, and not worked out from the packets' own times."""
    if header.container == "mov":  # One in fragments does not list them all.
        tracks = (*(video for video in header.videos if not video.is_still), *header.audios)
        return all(track.stated_packets >= scan.tracks[track.index].count for track in tracks)
    return header.container in ("matroska", "asf", "avi") and bool(header.seconds)


def shortfall(
    header: Header, scan: Scan, log: Log, head: bytes, size: int
) -> tuple[float, float] | None:
    """The seconds held and those promised, if the first are clearly fewer."""
    held = max(scan.end - header.start, 0)
    promised = shortest_reading(header)
    if header.container in ("wav", "aiff", "asf"):
        promised = max(promised, _seconds_by_size(head, size, held))
    if header.container in STREAMED or not promised:
        return None
    if header.container == "avi":  # FFmpeg shortens its length to match the file's size.
        promised = max([promised, *map(_counted_seconds, header.videos)])
    if scan.end == -math.inf and any(stats.count for stats in scan.tracks.values()):
        return None
    cut_off = LogFlag.CUT_OFF in log.flags
    if promised - held <= max(0.25 if cut_off else 1, min(0.05 * promised, 2)):
        return None
    if header.container in ("matroska", "mov") and not log.shows_damage and not cut_off:
        counts = [(track.stated_packets, scan.tracks[track.index]) for track in header.videos]
        if held and all(stated <= stats.count + stats.hidden for stated, stats in counts):
            return None  # Nothing is missing: its last video stays up, or its header is wrong.
    return held, promised


def _counted_seconds(track: VideoTrack) -> float:
    return track.stated_packets / float(track.stated_rates[0]) if track.stated_rates else 0


def _seconds_by_size(head: bytes, size: int, held: float) -> float:
    """Where FFmpeg would rather believe the file's size than its first bytes. 0 if not stated."""
    if head[:4] + head[8:12] in (b"RIFFWAVE", b"FORMAIFF", b"FORMAIFC"):
        stated = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        return 0 if any(stated in sizes for sizes in _PLACEHOLDERS) else held * stated / size
    at = head.find(_ASF_FILE_PROPERTIES)
    if 0 < at <= len(head) - 92:
        stated, ticks, preroll, flags = struct.unpack_from("<Q16xQ8xQI", head, at + 40)
        if stated > size and not flags & _ASF_BROADCAST:
            return float(ticks / 1e7 - preroll / 1e3)
    return 0
