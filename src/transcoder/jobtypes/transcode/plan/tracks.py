"""Lists a stream's planned tracks, each with the step that encodes one segment for a viewer."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from transcoder.jobtypes.transcode.plan.graph import AudioParams, ChunkParams
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.plan.renditions import AudioRendition, Rendition
from transcoder.media.codecs.audio import AAC_FRAME
from transcoder.plugin import ON_DEMAND_STAGE, Context, Step


class SegmentParams(Struct, frozen=True):
    """One of the two is set, and has one rendition."""

    video: ChunkParams | None = None
    audio: AudioParams | None = None


def add_tracks(context: Context[Any], job: JobPlan, steps: Sequence[Step]) -> None:
    """Call it with any new steps. A track that is listed again gets new paths."""
    awaited = {key for step in steps for key in step.after}
    listed = set()
    for step in steps:
        for rendition in _renditions(step):
            if rendition.segmenting and rendition.id not in listed:
                listed.add(rendition.id)
                # It has an on-demand step only if a separate step makes its init segment.
                on_demand = _on_demand_step(step, rendition) if step.key in awaited else None
                seconds = [float(each) for each in _durations(job, rendition)]
                context.add_track(rendition.segmenting.track, seconds, on_demand)


def _renditions(step: Step) -> Sequence[Rendition]:
    if isinstance(step.params, ChunkParams):
        return step.params.video
    return step.params.renditions if isinstance(step.params, AudioParams) else ()


def _on_demand_step(first: Step, rendition: Rendition) -> Step:
    """Its key is under the group's, so that it is replaced with the group."""
    assert first.key is not None
    if isinstance(rendition, AudioRendition):
        params = SegmentParams(audio=replace(first.params, renditions=(rendition,)))
    else:
        params = SegmentParams(video=replace(first.params, video=(rendition,), thumbnails=()))
    return replace(
        first,
        kind="segment",
        key=f"{first.key.rpartition('/')[0]}/{rendition.id}/{{number}}",
        stage=ON_DEMAND_STAGE,
        after=(first.key,),
        params=params,
    )


def _durations(job: JobPlan, rendition: Rendition) -> Iterator[Fraction]:
    segmenting = rendition.segmenting
    assert segmenting is not None
    numbers = range(segmenting.count + 1)
    if isinstance(rendition, AudioRendition):
        rate = rendition.encoding.sample_rate
        frames = (segmenting.aac_frame(n, rate, job.timeline.seconds) for n in numbers)
        times = [Fraction(frame * AAC_FRAME, rate) for frame in frames]
    else:
        times = [segmenting.time(number) for number in numbers]
    return (end - start for start, end in pairwise(times))
