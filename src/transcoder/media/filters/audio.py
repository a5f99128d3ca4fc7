"""Builds the audio filters."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import count

from transcoder.media.filters import retiming
from transcoder.media.streams import AudioStream, AudioTrack, TimeRange
from transcoder.media.timeline import MAX_PAD_SECONDS
from transcoder.media.verify import accounting

NORMALIZED_CODEC = "pcm_f32le"  # With an integer format, FFmpeg attenuates a downmix by 8 dB.
_CENTRED = ("FC", "BC", "TC", "TFC", "TBC", "BFC")
_LEFT = re.compile(r".*L|FLC")


def normalize(track: AudioTrack) -> str:
    """Converts to mono or stereo. Stateless, since FFmpeg rebuilds it when the layout changes."""
    layout = "mono" if track.channels == 1 else "stereo"
    return f"aformat=sample_fmts=flt:sample_rates=48000:channel_layouts={layout}"


def input_pad(track: AudioTrack) -> str:
    """The start of a filter graph that reads the track."""
    if track.partner is None:
        return f"[0:{track.index}]"
    return f"[0:{track.index}][0:{track.partner}]amerge,pan=stereo|c0=c0|c1=c1,"


def filters(
    audio: AudioStream,
    sample_rate: int,
    samples: range,
    *,
    origin: float,
    layouts: Mapping[str, tuple[str, ...]],
    gain: float | None = None,
    has_outliers: bool = False,
    account_number: int | None = None,
) -> Iterator[str]:
    """Filters that output exactly the range `samples` of the output's audio.

    With `account_number`, the decoded frames are logged under that number for `accounting`.
    """
    track, end = audio.track, audio.span.end - origin
    yield from retiming.audio_filters(audio, origin)
    if account_number is not None:
        yield accounting.log_samples(account_number)
    if has_outliers:
        kept = kept_span(audio, origin, has_outliers)
        yield f"aselect='between(t,{kept.start:.3f},{kept.end:.3f})'"
    mixed = track.channels > 2 or track.layout not in ("", "mono", "stereo")
    if mixed:
        yield "aformat=sample_fmts=fltp"
        yield _downmix(track, layouts.get(track.layout) or _listed_channels(track.layout))
    # For A/V sync, fill a late start and gaps with silence, and drop overlaps.
    tolerance = accounting.RESAMPLER_TOLERANCE
    yield f"aresample={sample_rate}:async=1:min_hard_comp={tolerance}:first_pts=0"
    yield f"aformat=channel_layouts={'mono' if track.channels == 1 else 'stereo'}"
    if gain is not None:
        yield f"aformat=sample_fmts=fltp,volume={gain:.2f}dB"
    if gain is not None or track.channels > 2 or track.codec == NORMALIZED_CODEC:
        # A limiter keeps speech at its level; attenuating the whole mix would make it too quiet.
        yield "alimiter=limit=0.87:level=0:latency=1"
    padding = samples.stop - round((end - MAX_PAD_SECONDS) * sample_rate)
    if padding > 0:
        yield f"apad=pad_len={padding}"
    if account_number is not None:
        # Decoding stops once the last block is full. A block that ends 0.5 s or more past the end
        # makes FFmpeg decode, and so log, any audio beyond the planned duration.
        block = next(n for n in count(sample_rate) if n - samples.stop % n >= sample_rate // 2)
        yield f"asetnsamples=n={block}:p=0"
    # Trim by sample count, so that adjacent chunks join exactly.
    yield f"atrim=start_sample={samples.start}:end_sample={samples.stop},asetpts=N/SR/TB"


def kept_span(audio: AudioStream, origin: float, has_outliers: bool) -> TimeRange:
    """Audio outside these times of the output is dropped as outliers."""
    if not has_outliers:
        return TimeRange(-math.inf, math.inf)
    return TimeRange(audio.span.start - origin - 1, audio.span.end - origin + 1)


def _listed_channels(layout: str) -> tuple[str, ...]:
    """The channels of a layout that has no name, such as `4 channels (FL+FR+LFE+BC)`."""
    match = re.search(r"\(([A-Z0-9+]+)\)", layout)
    return tuple(match[1].split("+")) if match else ()


def _downmix(track: AudioTrack, names: tuple[str, ...]) -> str:
    if track.channels == 1:
        return "pan=mono|c0=c0"
    if track.layout.startswith("ambisonic"):
        return "pan=stereo|c0=c0|c1=c0"  # Channel 0 (W) is omnidirectional.
    if len(names) != track.channels:  # Unknown layout: any channel may hold speech.
        names = ("FL", "FR", *["FC"] * (track.channels - 2))
    left, right = [], []
    for channel, name in enumerate(names[:64]):
        term = f"{1 if name in ('FL', 'FR', 'DL', 'DR') else 0.707}*c{channel}"
        if name in _CENTRED:
            left.append(term)
            right.append(term)
        elif not name.startswith("LFE"):
            (left if _LEFT.fullmatch(name) else right).append(term)
    return (
        f"pan=stereo|c0={'+'.join(left or right or ['c0'])}|c1={'+'.join(right or left or ['c0'])}"
    )
