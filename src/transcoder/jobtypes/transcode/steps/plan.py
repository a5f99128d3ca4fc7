"""The job's first task, and the `plan` step after a fallback: probes, and returns the graph."""

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.encode.loudness import with_gains
from transcoder.jobtypes.transcode.encode.overlays import read_watermark
from transcoder.jobtypes.transcode.plan.graph import job_steps
from transcoder.jobtypes.transcode.plan.job import Fallback
from transcoder.jobtypes.transcode.plan.parent import plan_without_source
from transcoder.jobtypes.transcode.plan.planner import plan_job, plan_outputs
from transcoder.jobtypes.transcode.plan.tracks import add_tracks
from transcoder.jobtypes.transcode.request import TranscodePayload, needed_encoders
from transcoder.jobtypes.transcode.steps.probe import probe_inputs
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.jobtypes.transcode.toolchain import Toolchain
from transcoder.plugin import Context, Plan, Step


async def plan_steps(
    toolchain: Toolchain, context: Context[TranscodePayload], fallback: Fallback
) -> Plan:
    if context.payload.watermark:  # A bad image fails the job before it is playable.
        await read_watermark(
            context, await toolchain.runner(context), toolchain.settings.max_pixels
        )
    requests = context.payload.outputs or ()
    for request in requests:
        await request.check_inputs(context, toolchain.settings)
    if context.parent and context.source is None:
        job, outputs = plan_outputs(plan_without_source(context.parent), context.payload)
        return Plan(job_steps(job, outputs), job)
    inputs = await probe_inputs(toolchain, context, fallback)
    ffmpeg = await toolchain.ffmpeg()
    job, outputs = plan_job(
        inputs,
        context.payload,
        fallback=fallback,
        hardware=ffmpeg.accelerator.encoders if ffmpeg.accelerator else {},
        chunk_seconds=toolchain.settings.chunk_seconds,
        needs=(ffmpeg.build_capability, *needed_encoders(context.payload)),
    )
    seconds, limit = job.timeline.seconds, toolchain.settings.max_duration_seconds
    if context.payload.clips and seconds > limit:
        reason = f"`clips` last {seconds:,.0f} s in all, and the limit is {limit:,.0f} s."
        raise JobFailed("input_too_large", reason)
    audio = [rendition for plan in outputs.values() for rendition in plan.audio]
    job = await with_gains(
        await TranscodeTask.open(toolchain, context, job), (each.encoding for each in audio)
    )
    steps = job_steps(job, outputs)
    add_tracks(context, job, steps)
    for request in (each for each in requests if each.stem in outputs):
        steps += request.steps(job)
        request.add_tracks(context, job)
    return Plan(steps, job)


def replan(payload: TranscodePayload, fallback: Fallback) -> Plan:
    """Replaces every step with one that probes and plans again."""
    step = Step(
        kind="plan",
        params=fallback,
        needs=tuple(needed_encoders(payload)),
        weight=0,
        phase="planning",
    )
    return Plan([step], replaces=("",))
