"""Compares the plan with the frames and samples that the decoder read.

If content would be lost without a reported correction, the job is planned again: first from a scan
of every packet, then from the decoder's own timestamps.
"""

from typing import Any

from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.plan.job import Fallback, JobPlan, Replan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.filters.video import Chunk
from transcoder.media.probe.decode import decode
from transcoder.media.probe.frame_rate import evenly_spaced
from transcoder.media.streams import ProbedSource, Ratio, Retiming, TimeRange
from transcoder.media.timeline import MAX_FRAME_RATE
from transcoder.media.verify.accounting import AudioDecodeStats, VideoDecodeStats

# Losses under these fractions are reported in the result. More means that the plan is wrong.
_SAMPLING_ERROR, _JITTER = 0.01, 0.1
_TOLERATED_FRAMES = 2
_PRIMING_SECONDS = 0.25  # The most audio that an encoder puts before the start.


def reconcile_tags(job: JobPlan, stats: VideoDecodeStats) -> None:
    """Plans again if the frames carry side data that the probe's sampled frames did not."""
    assert job.source.video is not None
    track, fallback = job.source.video.track, job.fallback
    found: dict[str, Any] = {}
    if stats.captions and not track.captions:
        found["captions"] = True
    if stats.frame_packing and not track.spatial.stereo:
        found["frame_packing"] = stats.frame_packing
    is_rotated = bool(track.rotation or track.mirrored)
    rotates = len(stats.rotations) > 1 or (any(stats.rotations) and not is_rotated)
    if rotates and not (track.oriented_by_frames or fallback.scan_display):
        found["scan_display"] = True
    if stats.rebuilt and not fallback.strip_orientation:
        found |= {"strip_orientation": True, "unchunked": True}
    if found:
        raise Replan(fallback, **found)


async def reconcile_video(task: TranscodeTask, chunk: Chunk, stats: VideoDecodeStats) -> None:
    if chunk.parts:
        for part in (each for each in chunk.parts if each.clip in stats.clips):
            with task.job.naming_clip(part.clip):
                own = await task.of_clip(part.clip)
                await reconcile_video(own, part.chunk, stats.clips[part.clip])
        return
    source, fallback, origin = task.job.source, task.job.fallback, task.job.timeline.origin
    video = source.video
    assert video is not None

    def exceeds(frames: int, share: float) -> bool:
        return frames > max(_TOLERATED_FRAMES, share * stats.read)

    if not source.scanned and (stats.outside or exceeds(stats.lost, _SAMPLING_ERROR)):
        raise Replan(fallback, scan_all=True)
    too_fast = (
        exceeds(stats.too_close, _SAMPLING_ERROR if video.timing.constant else _JITTER)
        and float(video.timing.rate) < MAX_FRAME_RATE - 1
    )
    disordered = exceeds(stats.out_of_order, _JITTER)
    if not (stats.outside or too_fast or disordered):
        return
    if too_fast:
        raise Replan(fallback, rate_doublings=fallback.rate_doublings + 1)
    if not chunk.is_whole:  # The repairs below need statistics of the whole video.
        raise Replan(fallback, unchunked=True)
    assert stats.first is not None
    assert stats.last is not None
    step = float(1 / video.stored_rate)
    span = TimeRange(
        min(video.span.start, origin + stats.first),
        max(video.span.end, origin + stats.last + step),
    )
    if disordered and not fallback.video_frames:
        decoded = await decode(task.input, video.track.index, None, None)
        raise Replan(fallback, video_span=span, video_frames=decoded.frames)
    if stats.outside and not fallback.video_span:
        raise Replan(fallback, video_span=span)
    raise JobFailed("input_damaged", "The video's timestamps do not account for its frames.")


async def reconcile_audio(task: TranscodeTask, number: int, stats: AudioDecodeStats) -> None:
    if task.job.clips:
        for each in stats.clips:
            with task.job.naming_clip(each.clip):
                await reconcile_audio(await task.of_clip(each.clip), each.audio, each.stats)
        return
    source, fallback = task.job.source, task.job.fallback
    audio = source.audios[number]

    def exceeds(seconds: float, share: float) -> bool:
        return seconds > max(_PRIMING_SECONDS, share * stats.read)

    # Another language that outlasts the main one is cut at the end of the output.
    truncated = task.job.keeps_end and stats.after > 0 and (number == 0 or source.mixed)
    lost = stats.overlapping + stats.outliers
    if not source.scanned and (truncated or exceeds(lost, _SAMPLING_ERROR)):
        raise Replan(fallback, scan_all=True)
    # With no video to keep in sync with, the timestamps matter less than the samples.
    overlaps = exceeds(stats.overlapping, _JITTER if source.video else 0)
    if not (truncated or overlaps):
        return
    if number in fallback.audio_timed_by_samples:
        raise JobFailed("input_damaged", "The audio's timestamps do not account for its samples.")
    decoded = await decode(task.input, audio.track.index, None, None)
    seconds = max(decoded.seconds, decoded.samples / audio.track.sample_rate)
    counted_end = audio.span.start + seconds
    if overlaps or number in fallback.audio_ends:
        ends, by_count = {number: counted_end}, (*fallback.audio_timed_by_samples, number)
    else:
        ends, by_count = {number: max(decoded.end, counted_end)}, fallback.audio_timed_by_samples
    raise Replan(fallback, audio_ends=fallback.audio_ends | ends, audio_timed_by_samples=by_count)


def as_decoded(source: ProbedSource, fallback: Fallback) -> ProbedSource:
    """The probe's description, corrected by what the decoder found under earlier plans."""
    audios = list(source.audios)
    for number, audio in enumerate(audios):
        extent = TimeRange(audio.span.start, fallback.audio_ends.get(number, audio.span.end))
        repairs = (
            Retiming(by_count=True) if number in fallback.audio_timed_by_samples else audio.retiming
        )
        audios[number] = replace(audio, span=extent, retiming=repairs)
    if video := source.video:
        track = replace(video.track, captions=video.track.captions or fallback.captions)
        if packing := fallback.frame_packing:
            spatial = replace(track.spatial, stereo=packing.stereo, inverted=packing.inverted)
            track = replace(track, spatial=spatial)
        video, span = replace(video, track=track), fallback.video_span
        if fallback.video_frames:
            track = replace(track, telecined=False)
            video = evenly_spaced(track, span or video.span, fallback.video_frames)
        elif span:
            last_frame = span.end - float(1 / video.stored_rate)
            timing = replace(video.timing, last_frame=last_frame)
            video = replace(video, span=span, timing=timing)
        if fallback.rate_doublings:
            rate = min(video.stored_rate * 2**fallback.rate_doublings, MAX_FRAME_RATE)
            timing = replace(video.timing, rate=Ratio.of(rate), constant=False)
            video = replace(video, track=replace(track, telecined=False), timing=timing)
    return replace(source, video=video, audios=tuple(audios))
