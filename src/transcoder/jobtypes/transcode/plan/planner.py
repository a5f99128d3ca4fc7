"""Plans a job: a pure function of what the probe found and of what was asked for."""

import hashlib
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.edits.clips import as_clips
from transcoder.jobtypes.transcode.outputs.base import CannotMake, OutputRequest
from transcoder.jobtypes.transcode.plan.clips import plan_timeline
from transcoder.jobtypes.transcode.plan.job import InputPlan, JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan, Rendition
from transcoder.jobtypes.transcode.request import TranscodePayload

R = TypeVar("R", bound=Rendition)


def plan_job(
    inputs: Sequence[InputPlan], payload: TranscodePayload, **settings: Any
) -> tuple[JobPlan, dict[str, OutputPlan]]:
    """The job's plan, and each output's by its name. `settings` are fields of `JobPlan`."""
    job = plan_timeline(
        inputs,
        as_clips(payload.trim, payload.clips),
        "clips" if payload.clips else None,
        speed=payload.speed or "balanced",
        watermarked=payload.watermark is not None,
        loudness=payload.loudness,
        **settings,
    )
    return plan_outputs(job, payload)


def plan_outputs(job: JobPlan, payload: TranscodePayload) -> tuple[JobPlan, dict[str, OutputPlan]]:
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
    warnings = (
        *job.source.warnings,
        *(f"`{each.field}`: {text}" for each in job.inputs[1:] for text in each.source.warnings),
        *(f"{refusal.reason} It was left out." for refusal in refusals),
    )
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
