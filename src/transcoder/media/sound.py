"""Builds the filters and the encoder settings for sound."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Literal

from msgspec import Struct

from transcoder.media import accounting, retiming
from transcoder.media.source import AudioTrack, Sound, Span
from transcoder.media.timeline import FORGIVEN_SECONDS

AudioCodec = Literal["aac", "mp3", "opus", "flac", "wav"]

AAC_FRAME = 1024  # Samples.
STEADY_CODEC = "pcm_f32le"  # Into integers, FFmpeg would turn a downmix down by 8 dB.
_CENTRED = ("FC", "BC", "TC", "TFC", "TBC", "BFC")
_LEFT = re.compile(r".*L|FLC")


class Format(Struct, frozen=True):
    encoder: str
    probed: str  # ffprobe's name for the codec.
    extension: str
    content_type: str
    options: tuple[str, ...]
    bits_per_channel: int = 0


FORMATS: dict[AudioCodec, Format] = {
    "aac": Format("aac", "aac", "m4a", "audio/mp4", ("-movflags", "+faststart"), 64_000),
    "mp3": Format("libmp3lame", "mp3", "mp3", "audio/mpeg", (), 96_000),
    "opus": Format("libopus", "opus", "opus", "audio/ogg", (), 48_000),
    "flac": Format("flac", "flac", "flac", "audio/flac", ("-sample_fmt", "s16")),
    "wav": Format("pcm_s16le", "pcm_s16le", "wav", "audio/wav", ("-rf64", "auto")),
}


class Mix(Struct, frozen=True, kw_only=True):
    """One encoding of one of the source's sounds."""

    sound: int = 0
    codec: AudioCodec = "aac"
    channels: int
    sample_rate: int
    bit_rate: int = 0


def mix_for(
    track: AudioTrack, codec: AudioCodec, bit_rate: int | None = None, sound: int = 0
) -> Mix:
    channels = min(track.channels, 2)
    keeps_rate = codec != "opus" and track.sample_rate % 11_025 == 0
    usual = FORMATS[codec].bits_per_channel * channels
    most = 320_000 if codec == "mp3" else 256_000 * channels
    return Mix(
        sound=sound,
        codec=codec,
        channels=channels,
        sample_rate=44_100 if keeps_rate else 48_000,
        bit_rate=usual and min(bit_rate or usual, most),
    )


def encoder_arguments(mix: Mix) -> list[str]:
    rate = ["-b:a", str(mix.bit_rate)] if mix.bit_rate else []
    # The slower search pays only when bits are scarce.
    roomy = mix.codec == "aac" and mix.bit_rate >= FORMATS["aac"].bits_per_channel * mix.channels
    return ["-c:a", FORMATS[mix.codec].encoder, *rate, *(("-aac_coder", "fast") if roomy else ())]


def steady(track: AudioTrack) -> str:
    """Brings any layout to one, and keeps no state: FFmpeg may rebuild it at each change."""
    layout = "mono" if track.channels == 1 else "stereo"
    return f"aformat=sample_fmts=flt:sample_rates=48000:channel_layouts={layout}"


def feed(track: AudioTrack) -> str:
    """The start of a filter graph that reads the track."""
    if track.partner is None:
        return f"[0:{track.index}]"
    return f"[0:{track.index}][0:{track.partner}]amerge,pan=stereo|c0=c0|c1=c1,"


def filters(
    sound: Sound,
    sample_rate: int,
    samples: range,
    *,
    origin: float,
    layouts: Mapping[str, tuple[str, ...]],
    gain: float | None = None,
    strays: bool = False,
    counted_as: int | None = None,
) -> Iterator[str]:
    """Exactly `samples` of the output's sound, counted from its start.

    With `counted_as`, what the decoder reads is logged under that number.
    """
    track, end = sound.track, sound.span.end - origin
    yield from retiming.audio_filters(sound, origin)
    if counted_as is not None:
        yield accounting.log_samples(counted_as)
    if strays:
        kept = kept_span(sound, origin, strays)
        yield f"aselect='between(t,{kept.start:.3f},{kept.end:.3f})'"
    mixed = track.channels > 2 or track.layout not in ("", "mono", "stereo")
    if mixed:
        yield "aformat=sample_fmts=fltp"
        yield _downmix(track, layouts.get(track.layout) or _spelled(track.layout))
    # Fills a late start and any gap with silence, and drops overlaps, to keep with the picture.
    tolerance = accounting.RESAMPLER_TOLERANCE
    yield f"aresample={sample_rate}:async=1:min_hard_comp={tolerance}:first_pts=0"
    yield f"aformat=channel_layouts={'mono' if track.channels == 1 else 'stereo'}"
    if gain is not None:
        yield f"aformat=sample_fmts=fltp,volume={gain:.2f}dB"
    if gain is not None or track.channels > 2 or track.codec == STEADY_CODEC:
        # Catching the rare peak keeps speech at its level; scaling the whole mix would bury it.
        yield "alimiter=limit=0.87:level=0:latency=1"
    padding = samples.stop - round((end - FORGIVEN_SECONDS) * sample_rate)
    if padding > 0:
        yield f"apad=pad_len={padding}"
    if counted_as is not None:
        # The decoder stops when the last block is full. One that runs half a second past the end
        # makes it read any audio that the plan missed.
        block = next(n for n in count(sample_rate) if n - samples.stop % n >= sample_rate // 2)
        yield f"asetnsamples=n={block}:p=0"
    # By count, so that the same source gives the same samples to every piece.
    yield f"atrim=start_sample={samples.start}:end_sample={samples.stop},asetpts=N/SR/TB"


def kept_span(sound: Sound, origin: float, strays: bool) -> Span:
    """Audio outside these times of the output is dropped as outliers."""
    if not strays:
        return Span(-math.inf, math.inf)
    return Span(sound.span.start - origin - 1, sound.span.end - origin + 1)


def _spelled(layout: str) -> tuple[str, ...]:
    """The channels of a layout that has no name, such as `4 channels (FL+FR+LFE+BC)`."""
    match = re.search(r"\(([A-Z0-9+]+)\)", layout)
    return tuple(match[1].split("+")) if match else ()


def _downmix(track: AudioTrack, names: tuple[str, ...]) -> str:
    if track.channels == 1:
        return "pan=mono|c0=c0"
    if track.layout.startswith("ambisonic"):
        return "pan=stereo|c0=c0|c1=c0"  # The first channel hears every direction.
    if len(names) != track.channels:  # Speech could be in any of them.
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
