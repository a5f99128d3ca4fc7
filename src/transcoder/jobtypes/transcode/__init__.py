"""The `transcode` job type: video and audio in, checked renditions out.

`request` and `presets` validate the payload at submit. `steps` holds the functions that the queue
runs. The first probes the input, and `plan` turns that into a graph of the others: `chunk` and
`audio` steps encode with the help of `encode`, a `package` step for each output calls that kind's
module in `outputs`, and the last step writes the `result`. A viewer who is ahead of them adds
`segment` steps. `docs/architecture.md` has the diagram.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from loguru import logger

from transcoder import plugin
from transcoder.jobtypes.transcode import additions, presets
from transcoder.jobtypes.transcode.outputs.base import Entry
from transcoder.jobtypes.transcode.plan.job import Fallback, JobPlan, Replan
from transcoder.jobtypes.transcode.plan.parent import parent_fallback
from transcoder.jobtypes.transcode.request import TranscodePayload, needed_encoders
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.jobtypes.transcode.steps.audio import encode_audio
from transcoder.jobtypes.transcode.steps.chunk import encode_chunk, encode_init
from transcoder.jobtypes.transcode.steps.package import package_output
from transcoder.jobtypes.transcode.steps.plan import plan_steps, replan
from transcoder.jobtypes.transcode.steps.result import Details, make_result
from transcoder.jobtypes.transcode.steps.segment import encode_segment
from transcoder.jobtypes.transcode.steps.speech import prepare_speech, transcribe
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.jobtypes.transcode.toolchain import Toolchain
from transcoder.plugin import Context, Host, JobType, Plan
from transcoder.plugin.definition import Additions

__all__ = ["Settings", "job_type"]


def job_type(settings: Settings, host: Host) -> JobType[TranscodePayload]:
    """Starts no process. Raises `SetupError` for a presets file that is not right."""
    offered, toolchain = presets.load(settings), Toolchain(settings, host)

    async def start(context: Context[TranscodePayload]) -> Plan:
        """Turns video or audio into checked MP4, WebM, HLS, images and subtitles."""
        fallback = parent_fallback(context.parent) if context.parent else Fallback()
        return await plan_steps(toolchain, context, fallback)

    async def plan_again(context: Context[TranscodePayload]) -> Plan:
        return await plan_steps(toolchain, context, context.params(Fallback))

    async def run(
        step: Callable[[TranscodeTask], Awaitable[object]], context: Context[TranscodePayload]
    ) -> object:
        job = context.shared(JobPlan)
        try:
            return await step(await TranscodeTask.open(toolchain, context, job))
        except Replan as error:
            logger.info("Planning the job again, with: {}", error)
            return replan(context.payload, job.fallback.updated(error.fallback))

    accept = partial(presets.accept, offered, settings)
    return plugin.job_type(
        "transcode",
        TranscodePayload,
        steps={
            "plan": plan_again,
            "init": partial(run, encode_init),
            "segment": partial(run, encode_segment),
            "chunk": partial(run, encode_chunk),
            "audio": partial(run, encode_audio),
            "speech-model": partial(run, partial(prepare_speech, settings)),
            "speech": partial(run, partial(transcribe, settings)),
            "package": partial(run, package_output),
            "result": make_result,
        },
        start_phase="planning",
        accept=accept,
        additions=Additions(
            accept=partial(additions.accept_addition, accept),
            needs_input=additions.needs_source,
            subtitle_tracks=additions.subtitle_tracks,
        ),
        needs=needed_encoders,
        capabilities=toolchain.capabilities,
        presets=tuple(offered.values()),
        details=Details,
        outputs=Entry.subclasses(),
    )(start)
