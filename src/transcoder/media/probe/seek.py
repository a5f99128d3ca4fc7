"""Finds the way into the middle of a file, from its packets rather than by trust in a seek."""

from dataclasses import dataclass

from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.probe import packets
from transcoder.media.probe.packets import Packet, PacketStats
from transcoder.media.streams import Source

_CUTTABLE = ("mov", "matroska", "mpegts", "flv")
_LONGEST_RUN_UP = 1000  # Frames that a chunk may have to decode before its own.
_OVERLAP_SECONDS = 2


def may_have_outliers(source: Source) -> bool:
    """Whether packets have to be kept to their track's span: a sample says nothing of the rest."""
    return source.has_outliers or (not source.scanned and source.container in _CUTTABLE)


def can_chunk(source: Source) -> bool:
    """Whether a task can enter the video anywhere, cheaply and at a known time."""
    if not source.video or not _can_enter(source):
        return False
    timing = source.video.timing
    run_up = timing.keyframe_gap * (timing.average or float(timing.rate))
    return run_up <= _LONGEST_RUN_UP


def _can_enter(source: Source) -> bool:
    timed = source.video is not None and source.video.timing.timed
    return (
        timed
        and source.container in _CUTTABLE
        and not (source.jumps or source.has_outliers or source.retimed)
    )


async def seek_point(reader: MediaInput, source: Source, time: float) -> float | None:
    """Where to seek so that the frame shown at `time` decodes whole. None is from the start."""
    video = source.video
    assert video is not None
    timing = video.timing
    if not _can_enter(source):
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
    reader: MediaInput, source: Source, start: float, end: float
) -> Packet | None:
    assert source.video is not None
    found = None

    def take(line: str) -> None:
        nonlocal found
        packet = packets.read_packet(line)
        if packet and packet.key and packet.pts is not None and packet.pts <= end:
            found = packet

    interval = f"{start:.6f}%{end + 0.001:.6f}"
    await reader.listing(
        packets.ENTRIES,
        take,
        *("-select_streams", str(source.video.track.index), "-read_intervals", interval),
        *packets.listing_options(source.container),
    )
    return found


@dataclass
class ByteRange:
    """The byte positions at which a stretch of time starts and ends, if its clock runs evenly."""

    first: int | None = None
    after: int | None = None
    jumps: bool = False


async def byte_range(
    reader: MediaInput, track: int, start: float | None, end: float | None
) -> ByteRange:
    """None stands for that end of the file. Passages that meet prove that none was skipped."""
    found, stats = ByteRange(), PacketStats()

    def take(line: str) -> None:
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
    await reader.listing(
        packets.ENTRIES,
        take,
        *(
            "-select_streams",
            str(track),
            *(("-read_intervals", interval) if interval != "%" else ()),
        ),
    )
    found.jumps = stats.jumps > 0 or found.first is None or (end is not None and not found.after)
    return found
