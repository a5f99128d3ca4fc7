"""Timestamp repairs, each implemented twice: for the probe's packets, and as FFmpeg filters."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from transcoder.media.probe.packets import RESET_SECONDS, SAME_TIME_SECONDS, Packet, PacketStats
from transcoder.media.streams import AudioStream, DuplicateRun, Retiming, VideoStream

_ANIMATED_IMAGES = ("gif", "apng", "webp_anim")
_SHORT_DELAY, _BROWSER_DELAY = 0.015, 0.1
_MAX_REPAIRS = 256  # Each is a term of a filter's expression, which is evaluated for every frame.
_DEFAULT_STEP = 1 / 25


def has_short_delays(container: str, stats: PacketStats) -> bool:
    delays = (b - a for a, b in pairwise([*stats.pts, stats.end]))
    return container in _ANIMATED_IMAGES and any(delay < _SHORT_DELAY for delay in delays)


def shifts_for(track_stats: Sequence[PacketStats]) -> tuple[float, ...]:
    """The offset to add after each timestamp reset. Empty unless all tracks reset equally often.

    All tracks get the same shift, which keeps them in sync.
    """
    counts = {len(stats.parts) for stats in track_stats}
    has_outliers = any(stats.has_outliers for stats in track_stats)
    if len(counts) > 1 or max(counts) > _MAX_REPAIRS or has_outliers:
        return ()
    shifts = [0.0]
    for before, after in pairwise(zip(*(stats.parts for stats in track_stats), strict=True)):
        shifts.append(shifts[-1] + max(p.end for p in before) - min(p.start for p in after))
    return tuple(shifts[1:])


def for_packets(retiming: Retiming) -> Callable[[Packet], Packet]:
    """Applies the delays and the shifts to the packets of one pass through a file."""
    resets: Counter[int] = Counter()
    last_dts: dict[int, float] = {}
    delayed = 0.0

    def retime(packet: Packet) -> Packet:
        nonlocal delayed
        stream, seconds = packet.stream, packet.seconds
        if packet.dts is not None:
            resets[stream] += packet.dts - last_dts.get(stream, packet.dts) <= -RESET_SECONDS
            last_dts[stream] = packet.dts
        shift = delayed + (0, *retiming.shifts)[min(resets[stream], len(retiming.shifts))]
        if retiming.short_delays and seconds < _SHORT_DELAY:
            delayed, seconds = delayed + _BROWSER_DELAY - seconds, _BROWSER_DELAY
        pts, dts = (None if time is None else time + shift for time in (packet.pts, packet.dts))
        return replace(packet, pts=pts, dts=dts, seconds=seconds)

    return retime


def for_duplicate_times(stats: PacketStats) -> Retiming:
    """The repairs for frames that have the same timestamp."""
    stats.duplicates.finish()
    if not stats.duplicates.frames:
        return Retiming()
    mean = (stats.end - min(stats.pts)) / stats.count
    if len(set(stats.pts)) == len(stats.pts) and 1 / 2000 <= mean < 2 * SAME_TIME_SECONDS:
        return Retiming()  # A high-speed camera's frames really are this close.
    runs = _spread(stats)
    others = stats.duplicates.frames - sum(run.frames for run in runs)
    return Retiming(duplicate_runs=runs, coarse_step=mean if others > stats.count / 20 else 0)


def _spread(stats: PacketStats) -> tuple[DuplicateRun, ...]:
    """Spreads each run of duplicate timestamps over the gaps on either side of it."""
    steps = [b - a for a, b in pairwise(sorted(stats.pts)) if b - a >= SAME_TIME_SECONDS]
    median = statistics.median_low(steps or [_DEFAULT_STEP])
    typical = statistics.fmean([step for step in steps if abs(step / median - 1) < 0.2] or [median])
    runs = []
    for before, run, after in stats.duplicates.found:
        step = min(typical, (after - before) / (run.frames + 1))
        if step >= typical / 2:  # With no gap beside them, they are a real burst.
            start = min(max(run.stored.start, before + step), after - run.frames * step)
            runs.append(DuplicateRun(run.stored, run.frames, start, step))
    largest = sorted(runs, key=lambda run: -run.frames)[:_MAX_REPAIRS]
    return tuple(sorted(largest, key=lambda run: run.start))


def spread_times(times: Sequence[float], retiming: Retiming) -> list[float]:
    """The sorted `times` as `video_filters` will retime them."""
    kept, remaining = [], iter(retiming.duplicate_runs)
    run, count = next(remaining, None), 0
    for time in times:
        while run and time > run.stored.end:
            run, count = next(remaining, None), 0
        if run and time >= run.stored.start:
            time, count = run.start + count * run.step, count + 1
        kept.append(time)
    if step := retiming.coarse_step:
        for at, (before, time) in enumerate(pairwise([*kept]), 1):
            is_duplicate = time - before < SAME_TIME_SECONDS
            kept[at] = kept[at - 1] + step if is_duplicate else max(time, kept[at - 1] + step / 2)
    return kept


def video_filters(video: VideoStream, origin: float) -> Iterator[str]:
    retiming, rate = video.retiming, video.retiming.rate.exact
    if retiming.by_count:
        ticks = math.ceil(1000 / rate)  # Per frame. Whole ticks make `fps` drop frames evenly.
        start = round((video.span.start - origin) * rate * ticks)
        yield f"settb={1 / (rate * ticks)},setpts=N*{ticks}{start:+}"
        return
    if retiming.short_delays:
        delay = f"if(lt(T-PREV_INT,{_SHORT_DELAY}),round({_BROWSER_DELAY}/TB),PTS-PREV_INPTS)"
        yield f"setpts='if(N,PREV_OUTPTS+{delay},PTS)'"
    if retiming.shifts:
        yield f"setpts='{_shifted(retiming.shifts)}'"
    if retiming.duplicate_runs:
        terms = []
        for run in retiming.duplicate_runs:
            first = run.stored.start - origin - SAME_TIME_SECONDS * 0.75
            last = run.stored.end - origin + SAME_TIME_SECONDS * 0.75
            later, given = f"PREV_OUTT+{run.step:.6f}", run.start - origin
            time = f"if(gte(PREV_INT,{first:.6f}),{later},{given:.6f})"
            terms.append(f"if(between(T,{first:.6f},{last:.6f}),{time}-T)")
        yield f"settb=AVTB,setpts='PTS+{sum_of(terms)}/TB'"
    if step := retiming.coarse_step:
        own = f"max(T,PREV_OUTT+{step / 2:.6f})"
        time = f"if(lt(T-PREV_INT,{SAME_TIME_SECONDS}),PREV_OUTT+{step:.6f},{own})"
        yield f"settb=AVTB,setpts='if(N,{time}/TB,PTS)'"


def audio_filters(audio: AudioStream, origin: float) -> Iterator[str]:
    if audio.retiming.by_count:
        yield f"asetpts='(N/SR{audio.span.start - origin:+.6f})/TB'"
    elif audio.retiming.shifts:
        yield f"asetpts='{_shifted(audio.retiming.shifts)}'"


def _shifted(shifts: Sequence[float]) -> str:
    """Variable 0 counts the resets so far."""
    steps = [f"gt(ld(0),{n})*{b - a:.6f}" for n, (a, b) in enumerate(pairwise((0, *shifts)))]
    return f"st(0,ld(0)+lt(T,PREV_INT-{0.9 * RESET_SECONDS}));PTS+round({sum_of(steps)}/TB)"


def sum_of(terms: Sequence[str]) -> str:
    """As a balanced tree, since FFmpeg limits how deep an expression may be."""
    if len(terms) == 1:
        return terms[0]
    half = math.ceil(len(terms) / 2)
    return f"({sum_of(terms[:half])}+{sum_of(terms[half:])})"
