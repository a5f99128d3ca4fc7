"""Measures a track's start, end and frame rate from its packets, since headers are unreliable."""

import math
import statistics
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

from msgspec.structs import replace

from transcoder.media.filters import retiming
from transcoder.media.probe.packets import PacketStats
from transcoder.media.streams import (
    AudioStream,
    AudioTrack,
    FrameTiming,
    Ratio,
    Retiming,
    TimeRange,
    Track,
    VideoStream,
    VideoTrack,
)

_COMMON_RATES = sorted(
    [Fraction(rate) for rate in (5, 10, 12, 15, 20, 24, 25, 30, 48, 50, 60, 90, 100, 120, 240)]
    + [Fraction(1000 * rate, 1001) for rate in (24, 30, 60, 120)]
)
_DEFAULT_RATE = Fraction(25)
_CLOCK_TICK = 0.0011  # Matroska and FLV count whole milliseconds.
_MAX_ERROR = 0.035  # Seconds by which a frame may move, to keep A/V sync within 50 ms.
_PADDING_SECONDS = 0.25
_MAX_RATE = 241  # Frames per second. A higher average means that the timestamps are invalid.
RAW_STREAMS = ("h264", "hevc", "vvc")  # Any timestamps in these are made up by FFmpeg.


def measure_video(
    track: VideoTrack, stats: PacketStats, container: str, sampled_until: float = math.inf
) -> VideoStream:
    """`sampled_until` is where the unbroken run of packets from the start ends."""
    stated = [rate.exact for rate in track.stated_rates if 0.001 < float(rate) <= 1000]
    guess = stated[0] if stated else _DEFAULT_RATE
    if container in RAW_STREAMS or (not stats.pts and stats.last_dts is None):
        return _raw_stream(track, stats, stated)
    repairs = retiming.for_duplicate_times(stats)
    if stats.last_dts is None or (stats.pts and stats.untimed <= stats.count // 100):
        times = sorted(set(retiming.spread_times(sorted(stats.pts), repairs)))
        last = max(
            [
                stats.last,
                times[-1],
                *(b.start + (b.frames - 1) * b.step for b in repairs.duplicate_runs),
            ]
        )
    else:  # No usable PTS: use the DTS plus the reorder delay.
        delay, repairs = float(track.reorder_depth / guess), Retiming()
        times = sorted({time + delay for time in stats.dts or [stats.last_dts]})
        last = max(stats.last_dts + delay, times[-1])
        if stats.pts and len(stats.dts) < stats.count:
            times = sorted({*times, min(times[0], *stats.pts)})
    run = [time for time in times if time < sampled_until] or times[:1]
    whole = len(run) == len(times)

    cfr = _constant_rate(run, stated) if len(run) > 1 else guess if whole else None
    if cfr and whole and stats.count > 1.2 * cfr * (last - run[0]) + 2 > 1.2 * len(run):
        cfr, whole = None, False  # It speeds up after the packets whose times were kept.
    rate = cfr if cfr and cfr >= 1 else _rate_for_vfr(run, stated, whole)
    if _has_field_packets(track, rate, stated):
        rate /= 2
        last -= float(1 / (2 * rate)) * (round((last - run[0]) * rate * 2) % 2)
    duration = max(stats.end - stats.last, 0) if stats.pts or stats.dts else 0
    end = _trimmed_end(track, last + max(duration, float(1 / (cfr or rate)), 1 / rate), container)
    keyframes = sorted(time for time in stats.keyframes if time < sampled_until) or run[:1]
    constant = cfr is not None and cfr >= 1
    timing = FrameTiming(
        rate=Ratio.of(rate),
        constant=constant,
        average=(len(run) - 1) / (run[-1] - run[0]) if len(run) > 1 and not constant else 0,
        frames=stats.count if sampled_until == math.inf else track.stated_packets,
        last_frame=last,
        first_keyframe=keyframes[0],
        keyframe_gap=max(
            last - stats.last_keyframe, *(b - a for a, b in pairwise([*keyframes, run[-1]]))
        ),
        timed=stats.untimed == 0,
        hidden_frames=stats.hidden > 0 or keyframes[0] > run[0],
    )
    return VideoStream(track, TimeRange(run[0], max(end, last + 0.001)), timing, repairs)


def evenly_spaced(track: VideoTrack, span: TimeRange, frames: int) -> VideoStream:
    """For timestamps that cannot be used: the frames share `span` equally."""
    mean = Fraction(frames / max(span.end - span.start, 1e-6))
    if mean > _MAX_RATE:
        return _by_count(track, span.start, frames, None)
    # Prefer a common rate if the timing error stays small.
    near = (r for r in _COMMON_RATES if abs(frames / r - frames / mean) < _MAX_ERROR)
    return _by_count(track, span.start, frames, next(near, _simplify(mean)))


def _raw_stream(track: VideoTrack, stats: PacketStats, stated: Sequence[Fraction]) -> VideoStream:
    """A raw stream has only its codec's frame durations, which may be just a time-base tick."""
    if not stats.plausible_packets:
        return _by_count(track, 0, stats.count, None)
    mean = Fraction(stats.plausible_packets / stats.plausible_seconds)
    rate = next((rate for rate in _COMMON_RATES if abs(rate / mean - 1) < 3e-4), _simplify(mean))
    if _has_field_packets(track, rate, stated):
        return _by_count(track, 0, math.ceil(stats.count / 2), rate / 2)
    # With no rate in the stream, FFmpeg times packets at 25 fps and reports the time base.
    is_default = rate == _DEFAULT_RATE and (
        stats.plausible_packets < stats.count or len(stated) < len(track.stated_rates)
    )
    return _by_count(track, 0, stats.count, None if is_default else rate)


def _by_count(track: VideoTrack, start: float, frames: int, cfr: Fraction | None) -> VideoStream:
    rate = cfr or _DEFAULT_RATE
    timing = FrameTiming(
        rate=Ratio.of(rate if rate >= 1 else rate * math.ceil(5 / rate)),
        constant=rate >= 1,
        frames=frames,
        last_frame=start + float((frames - 1) / rate),
        first_keyframe=start,
        timed=False,
    )
    span = TimeRange(start, start + float(frames / rate))
    return VideoStream(
        track, span, timing, Retiming(by_count=True, rate=Ratio.of(rate), assumed_rate=cfr is None)
    )


def without_pulldown(video: VideoStream) -> VideoStream:
    """The film's own frames: four for every five that are stored."""
    stored = video.timing.rate
    rate = stored.exact * Fraction(4, 5)
    timing = replace(
        video.timing,
        rate=Ratio.of(rate),
        average=float(stored),
        last_frame=video.span.end - float(1 / rate),
    )
    return replace(video, track=replace(video.track, telecined=True), timing=timing)


def is_representative(track: VideoTrack, stats: PacketStats, until: float) -> bool:
    """Whether the frames before `until` are over 19 fps, and about as fast as the rest."""
    times = sorted(set(stats.pts or stats.dts))
    head, later = [t for t in times if t < until], [t for t in times if t >= until]
    duplicated = stats.duplicates.frames > stats.count / 20 or stats.duplicates.found
    if stats.resets or duplicated or len(head) < 10 or len(later) < 10:
        return False
    step, later_step = (statistics.median(b - a for a, b in pairwise(run)) for run in (head, later))
    overall = (
        (track.stated_seconds or math.inf) / track.stated_packets if track.stated_packets else step
    )
    return step < 1 / 19 and min(later_step, overall) > 0.85 * step


def measure_audio(track: AudioTrack, stats: PacketStats, container: str) -> AudioStream:
    times = stats.pts or stats.dts
    if not times:
        return AudioStream(track, TimeRange(0, stats.seconds or track.stated_seconds or 0))
    # The stated start leaves out the encoder's priming, which the first packet includes.
    start = times[0] if track.start is None else track.start
    if abs(start - times[0]) > 1 and container != "ogg":
        start = times[0]
    end = stats.end
    if end == stats.last and stats.count > 1:  # Its packets have no durations.
        end += min((end - start) / (stats.count - 1), 1)
    return AudioStream(track, TimeRange(start, max(start, _trimmed_end(track, end, container))))


def _trimmed_end(track: Track, end: float, container: str) -> float:
    """An edit list or gapless padding may end a track inside its last packet."""
    if track.stated_seconds and container in ("mov", "mp3"):
        stated_end = (track.start or 0) + track.stated_seconds
        if 0 < end - stated_end < _PADDING_SECONDS:
            return stated_end
    return end


def _constant_rate(times: Sequence[float], stated: Sequence[Fraction]) -> Fraction | None:
    def drift(rate: Fraction) -> float:
        step = float(1 / rate)
        return max(abs(time - times[0] - n * step) for n, time in enumerate(times))

    mean = (len(times) - 1) / (times[-1] - times[0])
    if mean > 2000:
        return None
    near = [rate for rate in (*stated, *_COMMON_RATES) if abs(rate / mean - 1) < 0.1]
    exact = [rate for rate in near if drift(rate) <= _CLOCK_TICK]
    if exact:
        return _simplify(min(exact, key=lambda rate: rate not in _COMMON_RATES))
    for rate in (*sorted(near, key=drift)[:1], Fraction(mean)):
        if drift(rate) <= min(0.3 / rate, _MAX_ERROR):
            return _simplify(rate)
    return None


def _simplify(rate: Fraction) -> Fraction:
    """Limits the numerator, which becomes the track's timescale."""
    return rate if rate.numerator <= 120_000 else rate.limit_denominator(1001) or Fraction(1, 1001)


def _rate_for_vfr(times: Sequence[float], stated: Sequence[Fraction], whole: bool) -> Fraction:
    """A constant rate for VFR video: that of its fast parts, raised to limit timing error."""
    steps = sorted(b - a for a, b in pairwise(times)) or [1.0]
    median, quick = steps[len(steps) // 2], steps[len(steps) // 5]
    typical = quick if quick < 0.6 * median else median
    peak = 1 / statistics.fmean(step for step in steps if 0.7 <= step / typical <= 1.3)
    peak = min(max(peak, 1 / statistics.fmean(steps)), 60)
    if not whole and peak < 20:  # A screen recording may idle at first, and move later.
        peak = 30
    # Constant-rate video with dropped frames keeps its rate.
    for rate in (*stated, *_COMMON_RATES):
        if max(0.97 * peak, 5) <= rate <= min(1.3 * peak, 60) and _error(times, rate) < _CLOCK_TICK:
            return _simplify(rate)
    for rate in _COMMON_RATES:
        if rate.denominator == 1 and rate >= 0.97 * peak and _error(times, rate) <= _MAX_ERROR:
            return rate
    return Fraction(60)


def _error(times: Sequence[float], rate: Fraction) -> float:
    """The largest distance, in seconds, from any of `times` to a grid of `rate`."""
    step = float(1 / rate)
    return max(abs(math.remainder(time - times[0], step)) for time in times)


def _has_field_packets(track: VideoTrack, rate: Fraction, stated: Sequence[Fraction]) -> bool:
    """H.264 may store each field as a packet of its own."""
    if track.codec != "h264" or track.interlacing != "flagged":
        return False
    return rate > 45 or any(abs(rate / other - 2) < 0.01 for other in stated)
