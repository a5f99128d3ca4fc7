"""Finds seek points from a file's packets, since FFmpeg's own seek may miss the keyframe."""

from dataclasses import dataclass

from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.probe import packets
from transcoder.media.probe.packets import Packet, PacketStats
from transcoder.media.streams import ProbedSource, Retiming

_CHUNKABLE = ("mov", "matroska", "mpegts", "flv", "mxf", "avi", "dv", "ivf", "yuv4mpegpipe")
# A seek in these gives audio its true timestamps.
_SEEKABLE_AUDIO = (
    *("mov", "matroska", "mpegts", "flv", "mxf", "avi", "dv"),
    *("ogg", "flac", "wav", "w64", "aiff", "caf", "au", "wv"),
    *("mp3", "aac", "ac3", "eac3"),
)
_MAX_PREROLL = 1000  # Frames that a chunk may have to decode before its own.
_OVERLAP_SECONDS = 2


def may_have_outliers(source: ProbedSource) -> bool:
    """Whether to drop packets outside the track's span. A sampled scan cannot rule them out."""
    return source.has_outliers or (not source.scanned and source.container in _CHUNKABLE)


def can_chunk(source: ProbedSource) -> bool:
    """Whether seeking is accurate and cheap enough to encode the video in chunks."""
    if not source.video or not _can_seek(source):
        return False
    timing = source.video.timing
    preroll = timing.keyframe_gap * (timing.average or float(timing.rate))
    return preroll <= _MAX_PREROLL


def can_seek_audio(source: ProbedSource) -> bool:
    repaired = any(audio.retiming != Retiming() for audio in source.audios)
    irregular = source.discontinuities or source.has_outliers or repaired
    return source.container in _SEEKABLE_AUDIO and not irregular


def _can_seek(source: ProbedSource) -> bool:
    video = source.video
    timed = video is not None and video.timing.timed and video.retiming == Retiming()
    irregular = source.discontinuities or source.has_outliers
    return timed and source.container in _CHUNKABLE and not irregular


async def seek_point(reader: MediaInput, source: ProbedSource, time: float) -> float | None:
    """Where to seek to decode the frame shown at `time`. None means from the start."""
    video = source.video
    assert video is not None
    timing = video.timing
    if not _can_seek(source):
        return None
    frame = 1 / float(timing.rate)
    # The deinterlacer also looks at the frame before, and inverse telecine at the cycle before.
    lead = 10 if video.track.telecined else 1.5 if video.track.interlacing else -0.25
    time = min(time, timing.last_frame) - lead * frame
    unindexed = source.container == "mpegts"
    back = timing.keyframe_gap + 0.5 if unindexed else 0.5
    while time - back > timing.first_keyframe:
        if keyframe := await _last_keyframe(reader, source, time - back, time):
            shown = keyframe.pts or 0
            # A transport stream is searched by decoding time, and lands on any packet.
            return (keyframe.dts or shown) - 0.05 if unindexed else shown + frame / 8
        back *= 4
    return None


async def _last_keyframe(
    reader: MediaInput, source: ProbedSource, start: float, end: float
) -> Packet | None:
    assert source.video is not None
    found = None

    def on_line(line: str) -> None:
        nonlocal found
        packet = packets.read_packet(line)
        if packet and packet.key and packet.pts is not None and packet.pts <= end:
            found = packet

    interval = f"{start:.6f}%{end + 0.001:.6f}"
    options = ["-select_streams", str(source.video.track.index), "-read_intervals", interval]
    options += packets.listing_options(source.container)
    await reader.listing(packets.ENTRIES, on_line, *options)
    return found


@dataclass
class ByteRange:
    """The byte positions at which a time range starts and ends, valid unless `discontinuities`."""

    first: int | None = None
    after: int | None = None
    discontinuities: bool = False


async def byte_range(
    reader: MediaInput, track: int, start: float | None, end: float | None
) -> ByteRange:
    """None means that end of the file. Adjacent byte ranges prove that no packet was skipped."""
    found, stats = ByteRange(), PacketStats()

    def on_line(line: str) -> None:
        packet = packets.read_packet(line)
        if not packet or packet.dts is None or packet.position is None:
            return
        stats.add(packet)
        if found.first is None and (start is None or packet.dts >= start):
            found.first = packet.position
        if found.after is None and end is not None and packet.dts >= end:
            found.after = packet.position

    interval = "" if start is None else f"{start - _OVERLAP_SECONDS:.6f}"
    interval += "%" if end is None else f"%{end + _OVERLAP_SECONDS:.6f}"
    options = ("-read_intervals", interval) if interval != "%" else ()
    await reader.listing(packets.ENTRIES, on_line, "-select_streams", str(track), *options)
    found.discontinuities = (
        stats.discontinuities > 0 or found.first is None or (end is not None and not found.after)
    )
    return found
