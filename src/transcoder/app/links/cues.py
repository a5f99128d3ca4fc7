"""WebVTT files for a clip. Their cues are timed from its start, as a player's clock is."""

import math

from transcoder.domain.links import Limits
from transcoder.media.text import webvtt
from transcoder.playback.frames import thumbnail_path
from transcoder.playback.published import OutputInfo
from transcoder.playback.selection import Clip

_MPEG_TS_RATE = 90_000
_MPEG_TS_RANGE = 1 << 33


def cut(text: str, clip: Clip, is_in_stream: bool) -> str:
    kept = webvtt.write(webvtt.within(webvtt.read(text), clip.start, clip.end - clip.start))
    if not is_in_stream:
        return kept
    # HLS times cues by the segments' own timestamps, which a clip does not change.
    origin = round(clip.start * _MPEG_TS_RATE) % _MPEG_TS_RANGE
    return kept.replace("\n", f"\nX-TIMESTAMP-MAP=MPEGTS:{origin},LOCAL:00:00:00.000\n", 1)


def storyboard(sprites: OutputInfo, clip: Clip, limits: Limits) -> str:
    """A sheet also shows what is outside the clip, so each cue points at a frame of its own."""
    (width, height), interval = sprites.size, sprites.interval

    def cue(number: int) -> webvtt.Cue:
        start = number * interval
        time = min(max(start, limits.start or 0), limits.end or math.inf)
        image = f"../{thumbnail_path(time)}&width={width}&height={height}"
        return webvtt.Cue(start, start + interval, f"{image}#xywh=0,0,{width},{height}")

    numbers = range(math.floor(clip.start / interval), math.ceil(clip.end / interval))
    return webvtt.write(webvtt.within(map(cue, numbers), clip.start, clip.end - clip.start))
