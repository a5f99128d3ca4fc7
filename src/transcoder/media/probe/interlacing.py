"""Finds interlacing and 3:2 pulldown in the pixels, since the flags are often missing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from anyio.to_thread import run_sync

from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.run import RunFailed
from transcoder.media.streams import FieldOrder, FramePair, Header, VideoTrack

_WIDTH = 320  # Combing is vertical detail, so every row is kept and few columns are needed.
_MAX_HEIGHT = 1088  # No interlaced format has more rows.
_POSITIONS = (0.5, 0.2, 0.8)  # Fractions of the duration.
_FEW_FRAMES, _MANY_FRAMES = 6, 31  # One cycle of pulldown, and six.


@dataclass(frozen=True)
class Fields:
    order: FieldOrder
    telecined: bool


async def find_fields(
    reader: MediaInput, header: Header, track: VideoTrack, seekable: bool, scratch: Path
) -> Fields | None:
    """None for progressive video, and where the stream's flags are sufficient."""
    rate = float(track.stated_rates[0]) if track.stated_rates else 25
    rows = track.shape.size.height
    if not 16 <= rows <= _MAX_HEIGHT or track.rotation or rate > 60 or track.pixel_format == "pal8":
        return None
    if (track.interlacing and not _is_ntsc(rate)) or (not track.interlacing and rate > 30.5):
        return None
    seconds = (header.seconds or 0) if seekable else 0
    starts = [share * seconds for share in _POSITIONS] if seconds > 4 else [0.0]

    async def sample_at(start: float, frames: int) -> list[FramePair]:
        return await _sample(reader, track, start, frames, scratch)

    if not track.interlacing:  # A few frames usually show that a video is progressive.
        for start in starts:
            kinds = Counter(pair.kind for pair in await sample_at(start, _FEW_FRAMES))
            if kinds["tff"] or kinds["bff"]:
                break
            if kinds["progressive"] >= 3:
                return None
        else:
            if len(starts) > 1:
                return None
    frames = _MANY_FRAMES if len(starts) > 1 else len(_POSITIONS) * _MANY_FRAMES
    return _classify([await sample_at(start, frames) for start in starts], _is_ntsc(rate))


def _is_ntsc(rate: float) -> bool:
    """Some files state the field rate."""
    return 29.9 < rate <= 30 or 59.8 < rate <= 60


def _classify(samples: Sequence[Sequence[FramePair]], is_ntsc: bool) -> Fields | None:
    kinds = Counter(pair.kind for pairs in samples for pair in pairs if pair.kind)
    order: FieldOrder = "tff" if kinds["tff"] >= kinds["bff"] else "bff"
    opposite = kinds["tff"] + kinds["bff"] - kinds[order]
    moves = sum(pair.moves for pairs in samples for pair in pairs)
    moving = [pairs for pairs in samples if sum(pair.moves for pair in pairs) >= 10]
    telecined = is_ntsc and bool(moving) and all(map(_has_pulldown, moving))
    # Film with little motion shows little combing, so repeated fields count as evidence.
    if kinds[order] < max(3, 0 if telecined else moves / 4, 4 * opposite):
        return None
    return Fields(order, telecined)


def _has_pulldown(pairs: Sequence[FramePair]) -> bool:
    """Each field is repeated once in five frames. An edit may restart the cycle."""
    gaps = [
        b - a
        for field in ("top", "bottom")
        for a, b in pairwise(at for at, pair in enumerate(pairs) if pair.repeated == field)
    ]
    in_step = sum(gap % 5 == 0 for gap in gaps)
    return in_step >= max(2, 0.6 * len(gaps), 0.15 * sum(pair.moves for pair in pairs))


async def _sample(
    reader: MediaInput, track: VideoTrack, start: float, frames: int, path: Path
) -> list[FramePair]:
    width, height = min(track.shape.size.width, _WIDTH), track.shape.size.height - track.crop.height
    seek = ("-noaccurate_seek", "-ss", f"{start:.3f}") if start else ()
    # `il` stacks the top field above the bottom one.
    filters = f"scale={width}:{height}:flags=neighbor,format=gray,il=l=d"
    try:
        await reader.runner.ffmpeg(
            [
                *reader.input(*seek, "-noautorotate", "-an", "-threads", "1", *reader.pixel_limit),
                *("-map", f"0:{track.index}", "-filter_threads", "1", "-vf", filters),
                *("-fps_mode", "passthrough", "-frames:v", str(frames)),
                *("-f", "rawvideo", str(path)),
            ]
        )
    except RunFailed:
        return []  # The encode diagnoses the failure.
    return await run_sync(_compare, path, width, height)


def _compare(path: Path, width: int, height: int) -> list[FramePair]:
    from transcoder.media.probe.combing import compare_frames  # Pillow is loaded on first use.

    return compare_frames(path, width, height)
