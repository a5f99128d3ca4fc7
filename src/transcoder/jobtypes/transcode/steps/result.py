"""The `result` step: gathers the outputs, and says what was found and what was done."""

from transcoder.jobtypes.transcode.outputs.base import PackagedOutput
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.request import TranscodePayload
from transcoder.jobtypes.transcode.result.corrections import Report, corrections, warnings
from transcoder.jobtypes.transcode.result.source_info import source_info
from transcoder.jobtypes.transcode.task import Encoded
from transcoder.plugin import Context, Result


async def make_result(context: Context[TranscodePayload]) -> Result:
    job = context.shared(JobPlan)
    by_name = {each.name: each for each in context.results("package", PackagedOutput)}
    packaged = [by_name[name].packaged for name in job.kinds]
    chunks, audio = context.results("chunk", Encoded), context.results("audio", Encoded)
    # An output that fell back decoded the same frames again, which must not be counted twice.
    accounts = [chunk.video_account for chunk in chunks if chunk.group == chunks[0].group]
    report = Report(
        job=job,
        plans={name: by_name[name].plan for name in job.kinds},
        video_accounts=accounts,
        audio_accounts={n: account for step in audio for n, account in step.audio_accounts.items()},
        transparent=any(a.transparent for a in accounts) or any(p.transparent for p in packaged),
    )
    corrected = [*corrections(report), *(text for each in packaged for text in each.corrections)]
    warned = [*warnings(report), *(text for each in packaged for text in each.warnings)]
    if any(chunk.damaged for chunk in chunks):
        warned.append("Some video frames are damaged. They were patched or left out.")
    if any(step.damaged for step in audio):
        warned.append("Some audio frames are damaged. They were left out, keeping the time.")
    return Result(
        outputs=[entry for each in packaged for entry in each.entries],
        details={
            "source": source_info(job.source),
            "corrections": tuple(dict.fromkeys(corrected)),
            "warnings": tuple(dict.fromkeys(warned)),
        },
        media_seconds=job.timeline.seconds,
    )
