"""Lays the request's clips on one grid of frames, and maps their audio and chapters on to it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.edits.clips import Clip
from transcoder.jobtypes.transcode.plan.job import ClipPlan, ClipRange, InputPlan, JobPlan
from transcoder.media.streams import AudioStream, Chapter, ProbedSource, Ratio, TimeRange
from transcoder.media.text import chapters
from transcoder.media.text.languages import language_tag
from transcoder.media.timeline import FrameGrid, Timeline, make_timeline

_PADDING_SECONDS = 0.1  # Audio that outlasts a clip's video by less is an encoder's padding.


def plan_timeline(
    inputs: Sequence[InputPlan], requests: Sequence[Clip], field: str | None, **settings: Any
) -> JobPlan:
    """`inputs` starts with the job's own. `field` is None if the one request is a `trim`."""
    own = inputs[0].source
    numbers = [_input_number(inputs, request) for request in requests]
    inputs = [inputs[0], *(_like_own(each, own) for each in inputs[1:])]
    alone = [
        _alone(inputs[number].source, request, f"`{field}[{at}]`" if field else "The trim")
        for at, (number, request) in enumerate(zip(numbers, requests, strict=True))
    ]
    own_rates = [each.grid.rate.exact for n, each in zip(numbers, alone, strict=True) if not n]
    rate = max(own_rates, default=make_timeline(own).grid.rate.exact)
    clips: list[ClipPlan] = []
    ranges = []
    for number, timeline in zip(numbers, alone, strict=True):
        source = inputs[number].source
        first = clips[-1].frames.stop if clips else 0
        clip = ClipPlan(input=number, timeline=timeline, first=first, count=_count(timeline, rate))
        start = 0 if source.is_image else timeline.origin - make_timeline(source).origin
        times = (start, start + timeline.grid.seconds, float(first / rate))
        ranges.append(ClipRange(*(round(time, 6) for time in times)))
        if clips and _continues(clips[-1], clip):  # One decode then keeps the audio unbroken.
            clip = _merged(clips.pop(), clip)
        clips.append(clip)
    settings["clip_ranges"] = tuple(ranges) if field else ()
    is_one_range = len(clips) == 1 and not clips[0].input
    if is_one_range:
        timeline = clips[0].timeline
    else:
        grid = FrameGrid(Ratio.of(rate), clips[-1].frames.stop)
        timeline = Timeline(origin=0, grid=grid, seconds=grid.seconds, trimmed=True)
    job = JobPlan(
        source=own,
        timeline=timeline,
        remuxed=inputs[0].remuxed,
        chapters=tuple(_chapters(inputs, clips, rate, timeline.seconds)),
        **settings,
    )
    if is_one_range and not own.mixed:
        audios = tuple(each for each in own.audios if _is_heard(each, timeline))
        return replace(job, source=replace(own, audios=audios)) if own.video or audios else job
    return _with_clips(job, inputs, clips)


def _like_own(other: InputPlan, own: ProbedSource) -> InputPlan:
    """The output has video only if the job's own input has."""
    source = other.source
    if own.video and not source.video:
        raise JobFailed("no_video", f"`{other.field}` has no video, and the job's input has.")
    if own.video or not source.video:
        return other
    if not (source.audios or source.is_image):
        raise JobFailed("no_audio", f"`{other.field}` has no sound, and the job's input no video.")
    warning = "Its picture was left out, since the job's input has no video."
    return replace(other, source=replace(source, video=None, warnings=(*source.warnings, warning)))


def _input_number(inputs: Sequence[InputPlan], request: Clip) -> int:
    key = (request.input, request.seconds is not None)
    return next(n for n, each in enumerate(inputs) if (each.input, each.source.is_image) == key)


def _alone(source: ProbedSource, request: Clip, name: str) -> Timeline:
    """The timeline that the clip would have as a job of its own."""
    if request.seconds is not None:
        grid = FrameGrid(Ratio(1000), max(1, round(1000 * request.seconds)))
        return Timeline(origin=0, grid=grid, seconds=grid.seconds)
    return make_timeline(source, request.start, request.end, name)


def _count(alone: Timeline, rate: Fraction) -> int:
    has_more_audio = alone.seconds > alone.grid.seconds + _PADDING_SECONDS
    seconds = Fraction(alone.seconds) if has_more_audio else alone.grid.time(alone.grid.frames)
    return max(1, round(seconds * rate))


def _continues(before: ClipPlan, after: ClipPlan) -> bool:
    first, second = before.timeline, after.timeline
    is_adjacent = abs(first.origin + first.grid.seconds - second.origin) < 1e-5
    return is_adjacent and before.input == after.input == 0 and first.grid.rate == second.grid.rate


def _merged(before: ClipPlan, after: ClipPlan) -> ClipPlan:
    first, second = before.timeline, after.timeline
    grid = FrameGrid(first.grid.rate, first.grid.frames + second.grid.frames)
    timeline = replace(first, grid=grid, seconds=first.grid.seconds + second.seconds)
    return replace(before, timeline=timeline, count=before.count + after.count)


def _is_heard(audio: AudioStream, timeline: Timeline) -> bool:
    return (
        audio.span.end > timeline.origin and audio.span.start < timeline.origin + timeline.seconds
    )


def _with_clips(job: JobPlan, inputs: Sequence[InputPlan], clips: Sequence[ClipPlan]) -> JobPlan:
    """The output has the audio tracks of the job's own input, or else of the first that has any."""
    own, heard = job.source, []
    leading = next((each.source for each in inputs if each.source.audios), own)
    for number, audio in enumerate(leading.audios[: 1 if leading.mixed else None]):
        members = [tuple(_members(inputs, clip, number, audio)) for clip in clips]
        tracks = [
            inputs[clip.input].source.audios[member].track
            for clip, own_members in zip(clips, members, strict=True)
            for member in own_members
        ]
        if tracks or not own.video:
            channels = min(max((track.channels for track in tracks), default=1), 2)
            track = replace(audio.track, channels=channels)
            heard.append((AudioStream(track, TimeRange(0, job.timeline.seconds)), members))
    return replace(
        job,
        source=replace(own, audios=tuple(audio for audio, _ in heard)),
        inputs=tuple(inputs),
        clips=tuple(
            replace(clip, audios=tuple(members[at] for _, members in heard))
            for at, clip in enumerate(clips)
        ),
    )


def _members(
    inputs: Sequence[InputPlan], clip: ClipPlan, number: int, wanted: AudioStream
) -> Iterator[int]:
    """The clip's tracks for the output's track `number`: that language, or else its main one."""
    source = inputs[clip.input].source
    languages = [language_tag(each.track.language) for each in source.audios]
    language = language_tag(wanted.track.language)
    if source.mixed:
        chosen = list(range(len(source.audios)))
    elif clip.input:
        chosen = [languages.index(language) if language and language in languages else 0]
    else:
        chosen = [number]
    return (
        n for n in chosen if n < len(source.audios) and _is_heard(source.audios[n], clip.timeline)
    )


def _chapters(
    inputs: Sequence[InputPlan], clips: Sequence[ClipPlan], rate: Fraction, seconds: float
) -> list[Chapter]:
    """A chapter goes on over a cut inside it, and over a clip that has no chapters."""
    starts: list[Chapter] = []
    playing = None
    for clip in clips:
        listed, timeline = inputs[clip.input].source.chapters, clip.timeline
        for chapter in chapters.within(listed, timeline.origin, timeline.seconds):
            middle = timeline.origin + (chapter.start + chapter.end) / 2
            identity = (clip.input, bisect_right(listed, middle, key=lambda each: each.start))
            if identity != playing:
                starts.append(replace(chapter, start=float(clip.first / rate) + chapter.start))
            playing = identity
    return chapters.within(starts, 0, seconds)
