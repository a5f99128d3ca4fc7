"""Builds the audio filters."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from transcoder.media.filters import retiming
from transcoder.media.placement import Placement
from transcoder.media.streams import AudioStream, AudioTrack, TimeRange
from transcoder.media.timeline import MAX_PAD_SECONDS
from transcoder.media.verify import accounting

NORMALIZED_CODEC = "pcm_f32le"  # With an integer format, FFmpeg attenuates a downmix by 8 dB.
_RESAMPLER_TAPS = 32
_CENTRED = ("FC", "BC", "TC", "TFC", "TBC", "BFC")
_LEFT = re.compile(r".*L|FLC")


def normalize(track: AudioTrack) -> str:
    """Converts to mono or stereo. Stateless, since FFmpeg rebuilds it when the layout changes."""
    return raw_format(48_000, track.channels)


def layout_of(channels: int) -> str:
    return "mono" if channels == 1 else "stereo"


def raw_format(rate: int, channels: int) -> str:
    return f"aformat=sample_fmts=flt:sample_rates={rate}:channel_layouts={layout_of(channels)}"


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
    stats_number: int | None = None,
) -> Iterator[str]:
    """Filters that output exactly the range `samples` of the output's audio.

    With `stats_number`, the decoded frames are logged under that number for `accounting`.
    """
    track, end = audio.track, audio.span.end - origin
    yield from retiming.audio_filters(audio, origin)
    if stats_number is not None:
        yield accounting.log_samples(stats_number)
    if has_outliers:
        kept = kept_span(audio, origin, has_outliers)
        yield f"aselect='between(t,{kept.start:.3f},{kept.end:.3f})'"
    yield from downmix(track, layouts)
    # For A/V sync, fill a late start and gaps with silence, and drop overlaps.
    tolerance = accounting.RESAMPLER_TOLERANCE
    yield f"aresample={sample_rate}:async=1:min_hard_comp={tolerance}:first_pts=0"
    yield f"aformat=channel_layouts={layout_of(track.channels)}"
    yield from level(gain, may_clip(track))
    padding = samples.stop - round((end - MAX_PAD_SECONDS) * sample_rate)
    if padding > 0:
        yield f"apad=pad_len={padding}"
    if stats_number is not None:
        # Decoding stops once the last block is full. A block that ends 0.5 s or more past the end
        # makes FFmpeg decode, and so log, any audio beyond the planned duration.
        block = next(n for n in count(sample_rate) if n - samples.stop % n >= sample_rate // 2)
        yield f"asetnsamples=n={block}:p=0"
    # Trim by sample count, so that adjacent chunks join exactly.
    yield f"atrim=start_sample={samples.start}:end_sample={samples.stop},asetpts=N/SR/TB"


def downmix(track: AudioTrack, layouts: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    if track.channels > 2 or track.layout not in ("", "mono", "stereo"):
        yield "aformat=sample_fmts=fltp"
        yield _pan(track, layouts.get(track.layout) or _listed_channels(track.layout))


def may_clip(track: AudioTrack) -> bool:
    return track.channels > 2 or track.codec == NORMALIZED_CODEC


def level(gain: float | None, limit: bool) -> Iterator[str]:
    if gain is not None:
        yield f"aformat=sample_fmts=fltp,volume={gain:.2f}dB"
    if gain is not None or limit:
        # A limiter keeps speech at its level; attenuating the whole mix would make it too quiet.
        yield "alimiter=limit=0.87:level=0:latency=1"


def placed(placements: Sequence[Placement], wanted: range, rate: int, label: str) -> str:
    """Filters that turn decoded samples into the output's range `wanted`, with silence in gaps."""
    used = [p for p in placements if p.output.stop > wanted.start and p.output.start < wanted.stop]
    chains, reached = [], wanted.start
    for each in used:
        start, stop = max(each.output.start, wanted.start), min(each.output.stop, wanted.stop)
        chain, first = "", each.decoded.start
        if each.is_stretched:
            lead, first = _resampler_lead(each)
            chain = f"atrim=start_sample={each.decoded.start - lead},asetpts=N/SR/TB,"
            chain += f"asetrate={len(each.decoded)},aresample={len(each.output)},asetrate={rate},"
        first += start - each.output.start
        chain += f"atrim=start_sample={first}:end_sample={first + stop - start},asetpts=N/SR/TB"
        chains.append(f"{chain},apad=whole_len={stop - start},adelay={start - reached}S:all=1")
        reached = stop
    if len(chains) > 1:
        pads = [f"{label}_{n}" for n in range(len(chains))]
        graph = [f"asplit={len(pads)}" + "".join(f"[{pad}]" for pad in pads)]
        graph += [f"[{pad}]{chain}[{pad}p]" for pad, chain in zip(pads, chains, strict=True)]
        graph.append("".join(f"[{pad}p]" for pad in pads) + f"concat=n={len(pads)}:v=0:a=1")
        chains = [";".join(graph)]
    return f"{chains[0] if chains else 'volume=0'},apad=whole_len={len(wanted)},asetpts=N/SR/TB"


def _resampler_lead(placement: Placement) -> tuple[int, int]:
    """Samples that fill the resampler's filter, chosen to give most nearly a whole number of
    output samples, and that number."""
    ratio, available = len(placement.output) / len(placement.decoded), placement.decoded.start
    leads = range(min(_RESAMPLER_TAPS, available), min(50 * _RESAMPLER_TAPS, available) + 1)
    lead = min(leads, key=lambda lead: abs(math.remainder(lead * ratio, 1)))
    return lead, round(lead * ratio)


def kept_span(audio: AudioStream, origin: float, has_outliers: bool) -> TimeRange:
    """Audio outside these times of the output is dropped as outliers."""
    if not has_outliers:
        return TimeRange(-math.inf, math.inf)
    return TimeRange(audio.span.start - origin - 1, audio.span.end - origin + 1)


def _listed_channels(layout: str) -> tuple[str, ...]:
    """The channels of a layout that has no name, such as `4 channels (FL+FR+LFE+BC)`."""
    match = re.search(r"\(([A-Z0-9+]+)\)", layout)
    return tuple(match[1].split("+")) if match else ()


def _pan(track: AudioTrack, names: tuple[str, ...]) -> str:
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
