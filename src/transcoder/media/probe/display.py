"""Finds where a video changes its pixel aspect ratio or its orientation.

FFmpeg 9 gives every frame the first one's aspect ratio, and follows a change of orientation only
by rebuilding its filters. So the changes are found with ffprobe, and planned.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.probe import packets
from transcoder.media.probe.duration import STREAMED
from transcoder.media.probe.header import number, read_orientation, read_shape, with_shapes
from transcoder.media.probe.packets import fields_of
from transcoder.media.streams import DisplayFormat, ProbedSource, Retiming, VideoStream

_ENTRIES = (
    "frame=key_frame,best_effort_timestamp_time,width,height,sample_aspect_ratio"
    ":frame_side_data=displaymatrix"
)
_BROADCAST_CODECS = ("mpeg2video", "h264", "hevc", "dvvideo")
_SD_HEIGHT = 576
_MAX_FORMATS = 2000  # Each is a term in a filter's expression, on a command line.


def may_change_display(source: ProbedSource) -> bool:
    """Standard-definition television switches between 4:3 and 16:9 at one coded size."""
    if not source.video:
        return False
    track = source.video.track
    shapes = (track.shape, *track.other_shapes)
    anamorphic = any(shape.sar.exact != 1 for shape in shapes)
    switches = track.shape.size.height <= _SD_HEIGHT or bool(track.other_shapes)
    is_broadcast = anamorphic or source.container in STREAMED
    return track.oriented_by_frames or (
        track.codec in _BROADCAST_CODECS and is_broadcast and switches
    )


async def with_display_formats(
    reader: MediaInput, index: int, video: VideoStream, copy: MediaInput | None, every_frame: bool
) -> VideoStream:
    """`index` is the track in `reader`. `copy` is the remuxed file that `video` describes."""
    track = video.track
    # Where the timestamps are replaced, only a frame's number says when it is shown.
    by_number = copy is not None or video.retiming != Retiming()
    follows_frames = track.oriented_by_frames or not (track.rotation or track.mirrored)
    formats: list[DisplayFormat] = []
    pending: DisplayFormat | None = None
    count = 0

    def flush() -> None:
        if pending and (not formats or replace(pending, start=formats[-1].start) != formats[-1]):
            formats.append(pending)

    def on_line(line: str) -> None:
        nonlocal pending, count
        if line.startswith("frame|"):
            flush()
            fields = fields_of(line)
            time = count if by_number else number(fields.get("best_effort_timestamp_time"))
            count += 1
            if time is None or not read_shape(fields).size.area:
                return
            # An orientation holds until the next keyframe.
            previous = pending if fields.get("key_frame") != "1" else None
            kept = (previous.rotation, previous.mirrored) if previous else (0, False)
            orientation = kept if follows_frames else (track.rotation, track.mirrored)
            pending = DisplayFormat(time, read_shape(fields), *orientation)
        if pending and follows_frames and "displaymatrix=" in line:
            pending = DisplayFormat(pending.start, pending.shape, *read_orientation(line))

    keyframes = () if every_frame or by_number else ("-skip_frame", "nokey")
    options = ("-select_streams", str(index), "-skip_loop_filter", "all", "-skip_idct", "all")
    await reader.listing(_ENTRIES, on_line, *options, *keyframes)
    flush()
    if len({(entry.shape.sar, entry.rotation, entry.mirrored) for entry in formats}) < 2:
        return video
    if len(formats) > _MAX_FORMATS:
        reason = f"The video changes its shape or orientation more than {_MAX_FORMATS} times."
        raise JobFailed("input_damaged", reason)
    if by_number:
        times = await _frame_times(copy, video, [int(entry.start) for entry in formats])
        formats = [replace(entry, start=time) for entry, time in zip(formats, times, strict=True)]
    seconds = defaultdict[tuple[int, bool], float](float)
    for entry, end in zip(formats, [*(v.start for v in formats[1:]), video.span.end], strict=True):
        seconds[entry.rotation, entry.mirrored] += end - entry.start
    rotation, mirrored = max(seconds, key=lambda orientation: seconds[orientation])
    main = [entry.shape for entry in formats if entry.rotation % 180 == rotation % 180]
    track = replace(track, shape=main[0], other_shapes=(), rotation=rotation, mirrored=mirrored)
    return replace(video, track=replace(with_shapes(track, main), display_formats=tuple(formats)))


def ranges(formats: Sequence[DisplayFormat]) -> list[tuple[DisplayFormat, float, float]]:
    """Each format with its start and end time. The first start and the last end are infinite."""
    times = [-math.inf, *(entry.start for entry in formats[1:]), math.inf]
    return [(entry, *span) for entry, span in zip(formats, pairwise(times), strict=True)]


async def _frame_times(
    copy: MediaInput | None, video: VideoStream, numbers: Sequence[int]
) -> list[float]:
    times = array("d")

    def on_line(line: str) -> None:
        if (packet := packets.read_packet(line)) and packet.pts is not None:
            times.append(packet.pts)

    if copy:
        await copy.listing(packets.ENTRIES, on_line, "-select_streams", str(video.track.index))
    shown: list[float] = await run_sync(sorted, times)
    step = float(1 / video.stored_rate)
    return [shown[n] if n < len(shown) else video.span.start + n * step for n in numbers]
