"""Compares the duration that a header declares with that of the packets."""

import math
import struct

from transcoder.media.ffmpeg.log import Log, LogFlag
from transcoder.media.probe.packets import ANY_TIME, Scan
from transcoder.media.streams import Header, TimeRange, VideoTrack

HEAD_BYTES = 1 << 16
# Their timestamps may reset anywhere, and FFmpeg estimates their duration.
STREAMED = ("mpegts", "mpeg", "ogg", "wtv", "dhav")

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_BROADCAST = 1
# A writer that cannot seek back leaves a size of 0, or one near 2 or 4 GiB.
_PLACEHOLDERS = (range(0x7F00_0000, 0x8001_0000), range(0xFFFF_0000, 1 << 32))


def stated_end(header: Header) -> float:
    """The declared end time. Some containers store that, and others a duration."""
    seconds = header.seconds or 0
    from_zero = header.container in ("matroska", "nut", "asf") and header.start < seconds
    return seconds if from_zero else header.start + seconds


def min_declared_seconds(header: Header) -> float:
    """A recorded live stream starts above 0, and may declare its end time as its duration."""
    seconds = header.seconds or 0
    return seconds - header.start if 0 < header.start < seconds else seconds


def stated_window(header: Header) -> TimeRange:
    if not header.seconds or header.container in STREAMED:
        return ANY_TIME
    return TimeRange(-math.inf, header.start + header.seconds + 1)


def has_declared_duration(header: Header, scan: Scan) -> bool:
    """Whether the header stores the duration, rather than FFmpeg deriving it from timestamps."""
    if header.container == "mov":  # A fragmented MP4's header does not list all samples.
        tracks = (*(video for video in header.videos if not video.is_still), *header.audios)
        return all(track.stated_packets >= scan.tracks[track.index].count for track in tracks)
    return header.container in ("matroska", "asf", "avi") and bool(header.seconds)


def truncation(
    header: Header, scan: Scan, log: Log, head: bytes, size: int
) -> tuple[float, float] | None:
    """The actual and the declared duration, if the actual one is clearly shorter."""
    actual = max(scan.end - header.start, 0)
    declared = min_declared_seconds(header)
    if header.container in ("wav", "aiff", "asf"):
        declared = max(declared, _seconds_by_size(head, size, actual))
    if header.container in STREAMED or not declared:
        return None
    if header.container == "avi":  # FFmpeg shortens its length to match the file's size.
        declared = max([declared, *map(_counted_seconds, header.videos)])
    if scan.end == -math.inf and any(stats.count for stats in scan.tracks.values()):
        return None
    truncated = LogFlag.TRUNCATED in log.flags
    if declared - actual <= max(0.25 if truncated else 1, min(0.05 * declared, 2)):
        return None
    if header.container in ("matroska", "mov") and not log.shows_damage and not truncated:
        counts = [(track.stated_packets, scan.tracks[track.index]) for track in header.videos]
        if actual and all(stated <= stats.count + stats.hidden for stated, stats in counts):
            return None  # No packet is missing: the last frame is held, or the header is wrong.
    return actual, declared


def _counted_seconds(track: VideoTrack) -> float:
    return track.stated_packets / float(track.stated_rates[0]) if track.stated_rates else 0


def _seconds_by_size(head: bytes, size: int, actual: float) -> float:
    """The duration by the header, for formats where FFmpeg uses the file size. 0 if unknown."""
    if head[:4] + head[8:12] in (b"RIFFWAVE", b"FORMAIFF", b"FORMAIFC"):
        stated = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        return 0 if any(stated in sizes for sizes in _PLACEHOLDERS) else actual * stated / size
    at = head.find(_ASF_FILE_PROPERTIES)
    if 0 < at <= len(head) - 92:
        stated, ticks, preroll, flags = struct.unpack_from("<Q16xQ8xQI", head, at + 40)
        if stated > size and not flags & _ASF_BROADCAST:
            return float(ticks / 1e7 - preroll / 1e3)
    return 0
