"""The result's `corrections` and `warnings`: what really was done to the source.

Where possible, a message is based on what the decoder read and not on the plan.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan, VideoRendition
from transcoder.media.codecs.audio import AudioEncoding
from transcoder.media.colour import is_rgb
from transcoder.media.mp4 import spatial
from transcoder.media.probe.frame_rate import RAW_STREAMS
from transcoder.media.streams import Size, VideoStream, VideoTrack
from transcoder.media.verify.accounting import AudioDecodeStats, VideoDecodeStats

_MIN_REPORTED_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Report:
    """The final plans, and what the decoders read under them."""

    job: JobPlan
    plans: Mapping[str, OutputPlan]
    video_stats: Sequence[VideoDecodeStats]  # One for each chunk.
    audio_stats: Mapping[int, AudioDecodeStats]  # By the number of the audio stream.
    transparent: bool
    is_addition: bool = False  # Its parent has said what became of the other tracks.

    @property
    def video(self) -> list[VideoRendition]:
        return [rendition for plan in self.plans.values() for rendition in plan.video]

    @property
    def audio(self) -> list[AudioEncoding]:
        return [rendition.encoding for plan in self.plans.values() for rendition in plan.audio]

    @property
    def has_images(self) -> bool:
        return any(plan.thumbnails or plan.decodes_video for plan in self.plans.values())


def corrections(report: Report) -> Iterator[str]:
    job = report.job
    if not job.clips:
        yield from _corrections(report)
    for prefix, clip in _clip_reports(report):
        yield from (prefix + text for text in _corrections(clip))
    if job.source.mixed and report.audio:
        indexes = (str(audio.track.index) for audio in job.inputs[0].source.audios)
        yield f"Mixed audio tracks {', '.join(indexes)} into one."
    for encoding in report.audio:
        if (gain := job.gains.get(encoding.audio)) is not None:
            of = _of_track(job, encoding)
            yield f"Changed the volume{of} by {gain:+.1f} dB for {job.loudness:g} LUFS."


def _clip_reports(report: Report) -> Iterator[tuple[str, Report]]:
    """Each clip's report as a job of its own, and what names its input in a message."""
    job = report.job
    all_stats = [each for stats in report.audio_stats.values() for each in stats.clips]
    for number, clip in enumerate(job.clips):
        own, field = job.of_clip(number), job.inputs[clip.input].field
        if own.source.is_image:
            continue
        audio_stats = defaultdict[int, AudioDecodeStats](AudioDecodeStats)
        for each in (each for each in all_stats if each.clip == number):
            audio_stats[each.audio] += each.stats
        plans = {
            name: replace(
                plan,
                audio=tuple(
                    replace(each, encoding=replace(each.encoding, audio=member))
                    for each in plan.audio
                    for member in clip.audios[each.encoding.audio]
                ),
            )
            for name, plan in report.plans.items()
        }
        video_stats = [a.clips[number] for a in report.video_stats if number in a.clips]
        own_report = Report(
            job=own,
            plans=plans,
            video_stats=video_stats,
            audio_stats=audio_stats,
            transparent=report.transparent
            and bool(own.source.video and own.source.video.track.alpha),
        )
        yield f"`{field}`: " if field else "", own_report


def _of_track(job: JobPlan, encoding: AudioEncoding) -> str:
    return f" of track {job.source.audios[encoding.audio].track.index}" if encoding.audio else ""


def _corrections(report: Report) -> Iterator[str]:
    source = report.job.source
    if source.video and (report.video or report.has_images):
        yield from _geometry(source.video.track)
        yield from _colour(report, source.video.track)
    if source.video and report.video:
        yield from _frame_rate(report, source.video)
        yield from _frames(report, source.video)
    if copies := [name for name, plan in report.plans.items() if plan.copied_video]:
        into = f" into {', '.join(copies)}" if report.video else ""
        yield f"Copied the video{into}, which already met every rule."
    encodings = report.audio
    if copies := [name for name, plan in report.plans.items() if plan.copied_audio]:
        into = f" into {', '.join(copies)}" if encodings else ""
        yield f"Copied the audio{into}, which already met every rule."
    for encoding in encodings:
        of = _of_track(report.job, encoding)
        yield from _audio_format(report.job, encoding, of)
        yield from _audio_timing(report.job, encoding.audio, report.audio_stats[encoding.audio], of)
    if source.discontinuities or any(
        p and p.retiming.shifts for p in (source.video, *source.audios)
    ):
        yield "Closed jumps in the timestamps."
    if source.demuxer_options:
        yield "Read the audio that follows the length in the file's header."
    if source.private_tags:
        yield "Removed location and device tags."


def warnings(report: Report) -> Iterator[str]:
    source, plans = report.job.source, report.plans.values()
    yield from (*report.job.warnings, *(warning for plan in plans for warning in plan.warnings))
    used = {encoding.audio for encoding in report.audio}
    for number, audio in enumerate(source.audios):
        if number and number not in used and (used or not report.is_addition):
            yield f"Audio track {audio.track.index} ({audio.track.language}) was left out."
    extracted = {content for plan in plans for content in plan.extracts}
    if source.subtitles and "subtitles" not in extracted and not report.is_addition:
        yield "The subtitles were left out: no `subtitles` output was asked for."
    yield from (
        text for plan in plans for what, text in plan.omits.items() if what not in extracted
    )
    yield from _losses(report)
    for prefix, clip in _clip_reports(report):
        yield from (prefix + text for text in _losses(clip))
    if source.video and (report.video or any(p.copied_video for p in report.plans.values())):
        found, kept = source.video.track.spatial, spatial.kept(source.video.track)
        if found.stereo and not kept.stereo:
            yield f"The 3D layout ({found.stereo}) was left out: the output cannot state it."
        if found.projection and not kept.projection:
            yield f"The projection ({found.projection}) was left out: the output cannot state it."


def _losses(report: Report) -> Iterator[str]:
    outliers = [each.outliers for each in report.video_stats] + [
        each.outliers for each in report.audio_stats.values()
    ]
    if report.job.source.has_outliers or any(outliers):
        yield "Some timestamps are damaged. The frames that bore them were left out."
    if frames := sum(stats.same_time + stats.out_of_order for stats in report.video_stats):
        yield f"Left out {_count(frames)} whose timestamps repeat a time or run backwards."
    for stats in report.audio_stats.values():
        if stats.overlapping > _MIN_REPORTED_SECONDS:
            yield f"Left out {stats.overlapping:.2f} s of audio whose timestamps overlap."


def _geometry(track: VideoTrack) -> Iterator[str]:
    if len({(view.rotation, view.mirrored) for view in track.display_formats}) > 1:
        yield "Followed the changes of orientation, so that the picture stays upright."
    else:
        if track.rotation:
            yield f"Rotated the picture {track.rotation} degrees clockwise."
        if track.mirrored:
            yield "Mirrored the picture."
    if track.telecined:
        yield "Removed 3:2 pulldown, restoring the film's own frames."
    elif track.interlacing:
        yield "Deinterlaced the picture."
    if track.crop != Size(0, 0):
        yield "Cropped the picture as its container states."
    if region := track.region:
        yield f"Cropped the picture to {region.width}x{region.height} at {region.x}, {region.y}."
    if len({view.shape.sar for view in track.display_formats}) > 1:
        yield "Followed the changes of aspect ratio, with bars where the shape differs."
    elif track.other_shapes:
        yield f"Held a changing size steady, at the shape of its {track.shape.size} part."
    if track.shape.sar.exact != 1:
        yield f"Made pixels of shape {track.shape.sar} square."
    if spatial.swap_filter(track):
        yield "Swapped the two views, so that the left eye comes first."


def _colour(report: Report, track: VideoTrack) -> Iterator[str]:
    if report.transparent:
        yield "Flattened transparency onto black."
    keeps_hdr = [rendition.encoding.keep_hdr for rendition in report.video]
    if track.hdr and (report.has_images or not all(keeps_hdr)):
        but = ", except where `keepHdr` is set" if any(keeps_hdr) else ""
        yield f"Tone-mapped {track.hdr.upper()} HDR to BT.709{but}."
    if track.dolby_profile and report.video:
        yield "Used the base layer of the Dolby Vision video, without its dynamic metadata."
    if track.colour.full_range and not is_rgb(track) and report.video:
        yield "Converted full-range levels to limited range."
    is_plain = track.pixel_format in ("yuv420p", "yuvj420p", "yuva420p")
    if not (is_plain or track.hdr) and report.video:
        yield f"Converted {track.pixel_format} to 8-bit 4:2:0."


def _frame_rate(report: Report, video: VideoStream) -> Iterator[str]:
    retiming, own = video.retiming, video.timing.rate
    if retiming.assumed_rate:
        yield f"Played the frames at {float(own):g} fps, since the file states no usable rate."
    elif retiming.by_count and report.job.source.container not in RAW_STREAMS:
        yield f"Spaced the frames evenly at {float(own):.5g} fps, as their timestamps are unusable."
    if retiming.short_delays:
        yield "Showed frames with a delay of 10 ms or less for 100 ms, as browsers do."
    if frames := sum(bunch.frames for bunch in retiming.duplicate_runs):
        yield f"Spread {_count(frames)} with bunched timestamps out at a constant rate."
    if retiming.coarse_step:
        yield "Gave each frame a time of its own, since the file's clock is too coarse for them."
    for rate in dict.fromkeys(rendition.grid.rate for rendition in report.video):
        if not video.timing.constant:
            yield f"Put a variable or very low frame rate on a steady {float(rate):.5g} fps."
        elif rate != own:
            yield f"Changed the frame rate from {float(own):.5g} to {float(rate):.5g} fps."


def _frames(report: Report, video: VideoStream) -> Iterator[str]:
    timeline, all_stats = report.job.timeline, report.video_stats
    if frames := sum(stats.too_close for stats in all_stats):
        yield f"Dropped {_count(frames)} that came faster than the frame rate."
    if frames := sum(stats.repeats for stats in all_stats):
        yield f"Filled gaps in the video with {_count(frames, 'repeated frame')}."
    first = min((a.first for a in all_stats if a.first is not None), default=0)
    # After a trim, the frame that is held may be one from before it.
    if report.job.keeps_start and first > _MIN_REPORTED_SECONDS:
        yield f"Held the first frame for the {first:.2f} s before the video starts."
    if (early := timeline.origin + timeline.grid.seconds - video.span.end) > 0.4:
        yield f"Held the last frame for {early:.2f} s, until the audio ends."


def _audio_format(job: JobPlan, encoding: AudioEncoding, of: str) -> Iterator[str]:
    track = job.source.audios[encoding.audio].track
    if track.partner is not None:
        yield f"Joined audio tracks {track.index} and {track.partner} as left and right."
    if track.channels > 2:
        yield f"Mixed {track.channels} channels{of} down to stereo."
    if track.sample_rate != encoding.sample_rate:
        yield f"Resampled the audio{of} from {track.sample_rate} to {encoding.sample_rate} Hz."


def _audio_timing(job: JobPlan, number: int, stats: AudioDecodeStats, of: str) -> Iterator[str]:
    if job.source.audios[number].retiming.by_count:
        yield f"Played the samples{of} in their order, as their timestamps are unusable."
    if (late := min(stats.first or 0, job.timeline.seconds)) > _MIN_REPORTED_SECONDS:
        yield f"Filled {late:.2f} s before the audio{of} starts with silence."
    if stats.gaps > _MIN_REPORTED_SECONDS:
        yield f"Filled {stats.gaps:.2f} s of gaps in the audio{of} with silence."
    if 0 < stats.overlapping <= _MIN_REPORTED_SECONDS:
        yield f"Dropped {stats.overlapping * 1000:.0f} ms of the audio{of} to keep it in sync."
    if (early := job.timeline.seconds - stats.end) > 0.4:
        yield f"Filled {early:.2f} s after the audio{of} ends with silence."


def _count(number: int, noun: str = "frame") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
