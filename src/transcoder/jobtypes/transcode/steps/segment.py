"""The `segment` step: encodes one segment of one track, for a viewer who needs it now."""

from transcoder.jobtypes.transcode.plan.tracks import SegmentParams
from transcoder.jobtypes.transcode.steps.audio import encode_audio_segment
from transcoder.jobtypes.transcode.steps.chunk import encode_video_segment
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.plugin import Plan


async def encode_segment(task: TranscodeTask) -> Plan | None:
    """The plan's own step still decodes this range, so only that one reports on the source."""
    params, number = task.context.params(SegmentParams), task.context.segment
    assert number is not None
    if params.audio:
        return await encode_audio_segment(task, params.audio, params.rendition, number)
    assert params.video is not None
    await encode_video_segment(task, params.video, params.rendition, number)
    return None
