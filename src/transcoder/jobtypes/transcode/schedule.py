"""Cuts a planned job into tasks, and puts them in the order that serves a viewer soonest."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from transcoder.domain.work import Step
from transcoder.jobtypes.transcode.recipe import Ladder, Recipe, SegmentRun, Stretch
from transcoder.media.probe.seek import can_chunk
from transcoder.media.streams import Ratio

# Weights are rough seconds of one core, so that progress advances evenly.
_DECODE_COST, _ENCODE_COST = 1.5e-9, 9e-9  # For each pixel.
_SOUND_COST = 0.015  # For each second.
_START_COST = 0.1
_WORTH_HALVING = 20  # Seconds. Two encoders side by side then beat one with more threads.
_SHORTEST_TAIL = 6  # Seconds. A shorter chunk costs more to start than its balance is worth.
_SOUND_GROWTH = 4


def cut(recipe: Recipe, chunk_seconds: float) -> list[Step] | None:
    """None if one task should do it all."""
    ladder, source = recipe.ladder, recipe.source
    if not chunk_seconds or recipe.lessons.one_task or source.jumps:
        return None
    decodes = bool(recipe.renditions or recipe.storyboards)
    if not (can_chunk(source) if decodes else ladder and not source.video):
        return None
    if ladder:
        segments = _growing(ladder, chunk_seconds)
        if len(segments) < 3 or ladder.grid.seconds < min(12, 1.5 * chunk_seconds):
            return None
        timed = [(ladder.time(run.first), step) for run, step in _sound_runs(recipe, ladder)]
        times = [ladder.time(segment) for segment in segments[:-1]]
    else:
        timed, times = [], _even(recipe, chunk_seconds)
        if len(times) < 2:
            return None
    if decodes:
        ends = [*map(Ratio.of, times[1:]), None]
        for start, end in zip(times, ends, strict=True):
            timed.append((start, _picture(recipe, Stretch(Ratio.of(start), end))))
    steps = [step for _, step in sorted(timed, key=lambda pair: pair[0])]
    # After what playback waits for, and before any long task could be left running alone.
    early = 2 if ladder else 0
    longest = max(step.weight for step in steps)
    others = list(_others(recipe))
    first = [step for step in others if step.kind == "subtitles" or step.weight > longest / 2]
    last = [step for step in others if step not in first]
    return [*steps[:early], *first, *steps[early:], *last]


def whole(recipe: Recipe) -> list[Step]:
    """The same work with nothing cut, for one task to do."""
    steps = []
    if recipe.renditions or recipe.storyboards:
        steps.append(_picture(recipe, Stretch()))
    if recipe.ladder and recipe.ladder.mixes:
        steps.append(_sound_run(recipe, recipe.ladder, SegmentRun(0, recipe.ladder.segments)))
    return [*steps, *_others(recipe)]


def assembly(recipe: Recipe) -> Step:
    weight = _START_COST * 2 + recipe.timeline.seconds * 0.002 * len(recipe.movies)
    return Step(kind="assemble", stage=2, weight=weight, phase="assembling")


def _even(recipe: Recipe, chunk_seconds: float) -> list[Fraction]:
    """The chunks' starts. They come in pairs of one length, which keeps workers level."""
    grid = recipe.timeline.grid
    count = round(grid.seconds / chunk_seconds)
    if count == 1 and grid.seconds >= _WORTH_HALVING:
        count = 2
    count = min(count + count % 2 if count > 1 else 1, grid.frames)
    starts = [Fraction(n) for n in range(count)]
    if count >= 4 and grid.seconds / count >= 3 * _SHORTEST_TAIL:
        # Scenes and workers differ in speed. With short chunks last, none is left working alone.
        starts[-1:] = [count - Fraction(thirds, 3) for thirds in (4, 2, 1)]
    return [grid.time(frame) for frame in sorted({int(grid.frames * n / count) for n in starts})]


def _growing(ladder: Ladder, chunk_seconds: float) -> list[int]:
    """Segment numbers. Chunks start at one segment, grow, and shrink again towards the end."""
    longest = max(1, round(chunk_seconds / float(ladder.grid.time(ladder.segment_frames))))
    cuts = [0]
    while (left := ladder.segments - cuts[-1]) > 0:
        cuts.append(cuts[-1] + max(1, min(cuts[-1], longest, math.ceil(left / 2))))
    return cuts


def _sound_runs(recipe: Recipe, ladder: Ladder) -> Iterator[tuple[SegmentRun, Step]]:
    """Each run decodes from the start, to join the last exactly. So each is far longer than it."""
    cuts = [0]
    while ladder.mixes and cuts[-1] < ladder.segments:
        cuts.append(min(max(2, cuts[-1] * _SOUND_GROWTH), ladder.segments))
    for first, stop in pairwise(cuts):
        yield SegmentRun(first, stop), _sound_run(recipe, ladder, SegmentRun(first, stop))


def _sound_run(recipe: Recipe, ladder: Ladder, run: SegmentRun) -> Step:
    seconds = float(ladder.time(run.stop) - ladder.time(run.first))
    return _step("segments", run, seconds * _SOUND_COST * len(ladder.mixes))


def _picture(recipe: Recipe, stretch: Stretch) -> Step:
    assert recipe.source.video is not None
    grid = recipe.timeline.grid
    seconds = (float(stretch.end) if stretch.end else grid.seconds) - float(stretch.start)
    cost = _DECODE_COST * recipe.source.video.track.shape.size.area
    cost += _ENCODE_COST * sum(rendition.size.area for rendition in recipe.renditions)
    return _step("chunk", stretch, seconds * float(grid.rate) * cost)


def _others(recipe: Recipe) -> Iterator[Step]:
    if recipe.mixes:
        yield _step("sound", None, recipe.timeline.seconds * _SOUND_COST * len(recipe.mixes))
    if recipe.subtitles:
        video, frames = recipe.source.video, recipe.timeline.grid.frames
        # Closed captions come out of the decoder.
        decoded = video.track.shape.size.area if video and video.track.captions else 0
        yield _step("subtitles", None, frames * decoded * _DECODE_COST)
    for at, glimpse in enumerate(recipe.glimpses):
        yield _step("glimpse", at, 0.2 + 0.01 * glimpse.frames)


def _step(kind: str, params: object, cost: float) -> Step:
    return Step(kind=kind, params=params, weight=_START_COST + cost, phase="encoding")
