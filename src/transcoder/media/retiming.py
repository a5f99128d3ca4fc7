"""Repairs timestamps that would lose frames: once for the probe's packets, and once as filters."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from transcoder.media.packets import SAME_TIME_SECONDS, SETBACK_SECONDS, Packet, Tally
from transcoder.media.source import Bunch, Picture, Retiming, Sound

_ANIMATED_IMAGES = ("gif", "apng", "webp_anim")
_SHORT_DELAY, _BROWSER_DELAY = 0.015, 0.1
_MOST_REPAIRS = 256  # Each is a term of a filter's expression, which is evaluated for every frame.
_DEFAULT_STEP = 1 / 25


def has_short_delays(container: str, tally: Tally) -> bool:
    delays = (b - a for a, b in pairwise([*tally.pts, tally.end]))
    return container in _ANIMATED_IMAGES and any(delay < _SHORT_DELAY for delay in delays)


def shifts_for(tallies: Sequence[Tally]) -> tuple[float, ...]:
    """What to add after each reset of the clock. Empty unless all tracks are reset alike.

    All tracks get the same shift, which keeps them in sync.
    """
    counts = {len(tally.parts) for tally in tallies}
    if len(counts) > 1 or max(counts) > _MOST_REPAIRS or any(tally.strays for tally in tallies):
        return ()
    shifts = [0.0]
    for before, after in pairwise(zip(*(tally.parts for tally in tallies), strict=True)):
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
            resets[stream] += packet.dts - last_dts.get(stream, packet.dts) <= -SETBACK_SECONDS
            last_dts[stream] = packet.dts
        shift = delayed + (0, *retiming.shifts)[min(resets[stream], len(retiming.shifts))]
        if retiming.short_delays and seconds < _SHORT_DELAY:
            delayed, seconds = delayed + _BROWSER_DELAY - seconds, _BROWSER_DELAY
        pts, dts = (None if time is None else time + shift for time in (packet.pts, packet.dts))
        return replace(packet, pts=pts, dts=dts, seconds=seconds)

    return retime


def for_shared_times(tally: Tally) -> Retiming:
    """The repairs for frames that have the same timestamp."""
    tally.bunches.finish()
    if not tally.bunches.frames:
        return Retiming()
    mean = (tally.end - min(tally.pts)) / tally.count
    if len(set(tally.pts)) == len(tally.pts) and 1 / 2000 <= mean < 2 * SAME_TIME_SECONDS:
        return Retiming()  # A high-speed camera's frames really are this close.
    bunches = _spread(tally)
    others = tally.bunches.frames - sum(bunch.frames for bunch in bunches)
    return Retiming(bunches=bunches, coarse_step=mean if others > tally.count / 20 else 0)


def _spread(tally: Tally) -> tuple[Bunch, ...]:
    """Gives the frames of each bunch their own times, in the gaps on either side of it."""
    steps = [b - a for a, b in pairwise(sorted(tally.pts)) if b - a >= SAME_TIME_SECONDS]
    median = statistics.median_low(steps or [_DEFAULT_STEP])
    usual = statistics.fmean([step for step in steps if abs(step / median - 1) < 0.2] or [median])
    bunches = []
    for before, bunch, after in tally.bunches.found:
        step = min(usual, (after - before) / (bunch.frames + 1))
        if step >= usual / 2:  # With no gap beside them, they are a real burst.
            start = min(max(bunch.stored.start, before + step), after - bunch.frames * step)
            bunches.append(Bunch(bunch.stored, bunch.frames, start, step))
    largest = sorted(bunches, key=lambda bunch: -bunch.frames)[:_MOST_REPAIRS]
    return tuple(sorted(largest, key=lambda bunch: bunch.start))


def spread_times(times: Sequence[float], retiming: Retiming) -> list[float]:
    """What the filters make of the sorted `times`."""
    kept, remaining = [], iter(retiming.bunches)
    bunch, count = next(remaining, None), 0
    for time in times:
        while bunch and time > bunch.stored.end:
            bunch, count = next(remaining, None), 0
        if bunch and time >= bunch.stored.start:
            time, count = bunch.start + count * bunch.step, count + 1
        kept.append(time)
    if step := retiming.coarse_step:
        for at, (before, time) in enumerate(pairwise([*kept]), 1):
            is_shared = time - before < SAME_TIME_SECONDS
            kept[at] = kept[at - 1] + step if is_shared else max(time, kept[at - 1] + step / 2)
    return kept


def video_filters(picture: Picture, origin: float) -> Iterator[str]:
    retiming, rate = picture.retiming, picture.retiming.rate.exact
    if retiming.by_count:
        ticks = math.ceil(1000 / rate)  # For each frame. Whole ticks keep the thinning even.
        start = round((picture.span.start - origin) * rate * ticks)
        yield f"settb={1 / (rate * ticks)},setpts=N*{ticks}{start:+}"
        return
    if retiming.short_delays:
        delay = f"if(lt(T-PREV_INT,{_SHORT_DELAY}),round({_BROWSER_DELAY}/TB),PTS-PREV_INPTS)"
        yield f"setpts='if(N,PREV_OUTPTS+{delay},PTS)'"
    if retiming.shifts:
        yield f"setpts='{_shifted(retiming.shifts)}'"
    if retiming.bunches:
        terms = []
        for bunch in retiming.bunches:
            first = bunch.stored.start - origin - SAME_TIME_SECONDS * 0.75
            last = bunch.stored.end - origin + SAME_TIME_SECONDS * 0.75
            later, given = f"PREV_OUTT+{bunch.step:.6f}", bunch.start - origin
            time = f"if(gte(PREV_INT,{first:.6f}),{later},{given:.6f})"
            terms.append(f"if(between(T,{first:.6f},{last:.6f}),{time}-T)")
        yield f"settb=AVTB,setpts='PTS+{sum_of(terms)}/TB'"
    if step := retiming.coarse_step:
        own = f"max(T,PREV_OUTT+{step / 2:.6f})"
        time = f"if(lt(T-PREV_INT,{SAME_TIME_SECONDS}),PREV_OUTT+{step:.6f},{own})"
        yield f"settb=AVTB,setpts='if(N,{time}/TB,PTS)'"


def audio_filters(sound: Sound, origin: float) -> Iterator[str]:
    if sound.retiming.by_count:
        yield f"asetpts='(N/SR{sound.span.start - origin:+.6f})/TB'"
    elif sound.retiming.shifts:
        yield f"asetpts='{_shifted(sound.retiming.shifts)}'"


def _shifted(shifts: Sequence[float]) -> str:
    """Variable 0 counts the resets so far."""
    steps = [f"gt(ld(0),{n})*{b - a:.6f}" for n, (a, b) in enumerate(pairwise((0, *shifts)))]
    return f"st(0,ld(0)+lt(T,PREV_INT-{0.9 * SETBACK_SECONDS}));PTS+round({sum_of(steps)}/TB)"


def sum_of(terms: Sequence[str]) -> str:
    """As a balanced tree, since FFmpeg limits how deep an expression may be."""
    if len(terms) == 1:
        return terms[0]
    half = math.ceil(len(terms) / 2)
    return f"({sum_of(terms[:half])}+{sum_of(terms[half:])})"
