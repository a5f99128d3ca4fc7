"""Plans a job: a pure function of what the probe found and of what was asked for."""

import hashlib
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.outputs.base import CannotMake, OutputRequest
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan, Rendition
from transcoder.jobtypes.transcode.request import TranscodePayload, Trim
from transcoder.media.streams import ProbedSource
from transcoder.media.text import chapters
from transcoder.media.timeline import Timeline, make_timeline

R = TypeVar("R", bound=Rendition)


def plan_job(
    source: ProbedSource, payload: TranscodePayload, **settings: Any
) -> tuple[JobPlan, dict[str, OutputPlan]]:
    """The job's plan, and each output's by its name. `settings` are fields of `JobPlan`."""
    trim = payload.trim or Trim()
    timeline = make_timeline(source, trim.start, trim.end)
    job = JobPlan(
        source=_without_trimmed_audio(source, timeline),
        timeline=timeline,
        speed=payload.speed or "balanced",
        watermarked=payload.watermark is not None,
        loudness=payload.loudness,
        chapters=tuple(chapters.within(source.chapters, timeline.origin, timeline.seconds)),
        **settings,
    )
    outputs, kinds, refusals = {}, {}, []
    for request in payload.outputs or ():
        try:
            outputs[request.stem] = plan_output(job, request, OutputFallback())
            kinds[request.stem] = request.kind
        except CannotMake as refusal:
            refusals.append(refusal)
    # A preset leaves out what the source cannot give. An output that was named must be made.
    if refusals and not (payload.preset and outputs):
        raise JobFailed(refusals[0].code, refusals[0].reason)
    warnings = (*source.warnings, *(f"{refusal.reason} It was left out." for refusal in refusals))
    return replace(job, kinds=kinds, warnings=warnings), outputs


def plan_output(job: JobPlan, request: OutputRequest, fallback: OutputFallback) -> OutputPlan:
    plan = request.plan(job, fallback)
    return replace(
        plan,
        video=tuple(map(_with_id, plan.video)),
        audio=tuple(map(_with_id, plan.audio)),
        thumbnails=tuple(map(_with_id, plan.thumbnails)),
    )


def _with_id(rendition: R) -> R:
    return replace(rendition, id=hashlib.sha256(msgspec.json.encode(rendition)).hexdigest()[:12])


def _without_trimmed_audio(source: ProbedSource, timeline: Timeline) -> ProbedSource:
    """Drops the audio streams that lie wholly outside the trim."""
    start, end = timeline.origin, timeline.origin + timeline.seconds
    audios = tuple(
        each for each in source.audios if each.span.end > start and each.span.start < end
    )
    return replace(source, audios=audios) if source.video or audios else source
