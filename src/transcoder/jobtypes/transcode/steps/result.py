"""The `result` step: gathers the outputs, and says what was found and what was done."""

from collections.abc import Sequence

import msgspec

from transcoder.jobtypes.transcode.outputs.base import PackagedOutput
from transcoder.jobtypes.transcode.plan.job import ClipRange, JobPlan
from transcoder.jobtypes.transcode.request import TranscodePayload
from transcoder.jobtypes.transcode.result.corrections import Report, corrections, warnings
from transcoder.jobtypes.transcode.result.source_info import SourceInfo, source_info
from transcoder.jobtypes.transcode.task import Encoded
from transcoder.media.verify.accounting import AudioDecodeStats
from transcoder.plugin import Context, Result

_MEDIA = ("hls", "video", "audio")


class Details(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    source: SourceInfo
    clips: tuple[ClipRange, ...] = ()
    corrections: tuple[str, ...]
    warnings: tuple[str, ...]


async def make_result(context: Context[TranscodePayload]) -> Result:
    job = context.shared(JobPlan)
    by_name = {each.name: each for each in context.results("package", PackagedOutput)}
    packaged = [by_name[name].packaged for name in job.kinds]
    chunks, audio = context.results("chunk", Encoded), context.results("audio", Encoded)
    # An output that fell back decoded the same frames again, which must not be counted twice.
    all_stats = [chunk.video_stats for chunk in chunks if chunk.group == chunks[0].group]
    report = Report(
        job=job,
        plans={name: by_name[name].plan for name in job.kinds},
        video_stats=all_stats,
        is_addition=context.parent is not None,
        audio_stats=_audio_stats(audio),
        transparent=any(a.transparent for a in all_stats) or any(p.transparent for p in packaged),
    )
    # An addition that needs no source has corrected nothing in it.
    corrected = [*corrections(report)] if context.source else []
    warned = [*warnings(report)] if context.source else []
    corrected += (text for each in packaged for text in each.corrections)
    warned += (text for each in packaged for text in each.warnings)
    if any(chunk.damaged for chunk in chunks):
        warned.append("Some video frames are damaged. They were patched or left out.")
    if any(step.damaged for step in audio):
        warned.append("Some audio frames are damaged. They were left out, keeping the time.")
    parent = context.parent and msgspec.json.decode(context.parent.result)
    sources = [each.source for each in job.inputs] or [job.source]
    return Result(
        outputs=[entry for each in packaged for entry in each.entries],
        details=Details(
            source=parent["source"] if parent else source_info(sources[0]),
            clips=job.clip_ranges,
            corrections=tuple(dict.fromkeys(corrected)),
            warnings=tuple(dict.fromkeys(warned)),
        ),
        media_seconds=job.timeline.seconds,
        # An addition's inputs were counted with its parent.
        input_seconds=0 if parent else sum(source_info(each).duration_seconds for each in sources),
        output_seconds=job.timeline.seconds * sum(kind in _MEDIA for kind in job.kinds.values()),
    )


def _audio_stats(steps: Sequence[Encoded]) -> dict[int, AudioDecodeStats]:
    """Adds up the runs of each audio stream. Other renditions decoded the same samples again."""
    totals: dict[tuple[str, ...], dict[int, AudioDecodeStats]] = {}
    for step in steps:
        total = totals.setdefault(tuple(step.fragments), {})
        for number, stats in step.audio_stats.items():
            total[number] = total.get(number, AudioDecodeStats()) + stats
    return {number: stats for total in totals.values() for number, stats in total.items()}
