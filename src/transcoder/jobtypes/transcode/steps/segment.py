"""The `segment` step: encodes one segment of one track, for a viewer who needs it now."""

from transcoder.domain.errors import AttemptFailed, JobFailed
from transcoder.jobtypes.transcode.plan.job import Replan
from transcoder.jobtypes.transcode.plan.tracks import SegmentParams
from transcoder.jobtypes.transcode.steps.audio import encode_audio_segment
from transcoder.jobtypes.transcode.steps.chunk import encode_video_segment
from transcoder.jobtypes.transcode.task import TranscodeTask


async def encode_segment(task: TranscodeTask) -> None:
    """The plan's own step still decodes this range. Only that one reports on the source, or falls
    back, so a job's outcome never depends on what was watched."""
    params, number = task.context.params(SegmentParams), task.context.segment
    assert number is not None
    task = task.with_low_latency(task.context.niceness)
    try:
        if params.audio:
            await encode_audio_segment(task, params.audio, number)
        elif params.video:
            await encode_video_segment(task, params.video, number)
    except (Replan, JobFailed) as error:
        reason = f"The segment cannot be encoded alone, and is left to its chunk ({error})."
        raise AttemptFailed("segment_deferred", reason) from error
