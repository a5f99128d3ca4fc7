"""Whether a track already meets every rule of the output, so that it can be copied."""

from msgspec.structs import replace

from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.plan.renditions import VideoRendition
from transcoder.media.codecs.audio import AAC_FRAME, AudioEncoding
from transcoder.media.codecs.video import max_bit_rate_for
from transcoder.media.colour import output_colour, source_colour
from transcoder.media.streams import ProbedSource, Ratio, Retiming, Size, VideoStream
from transcoder.media.timeline import FrameGrid, Timeline

_PROFILES = ("Constrained Baseline", "Baseline", "Main", "High")
_MAX_BIT_RATE_FACTOR = 2.5  # Times a rung's maxrate. A larger source is worth encoding.
_MAX_GOP_SECONDS = 10.5
_MAX_AUDIO_BIT_RATE = 330_000


def _copied_grid(video: VideoStream, planned: FrameGrid) -> FrameGrid:
    """A copied video's frames, at their average rate."""
    frames = video.timing.frames or planned.frames
    return FrameGrid(Ratio.of(planned.rate.exact * frames / planned.frames), frames)


def copied_rendition(job: JobPlan, wanted: VideoRendition) -> VideoRendition | None:
    """Describes the source's video, if it can be copied in place of `wanted`."""
    if job.watermarked or wanted.subtitles:
        return None
    if not (
        job.source.video and _may_copy(job) and _can_copy_video(job.source, job.timeline, wanted)
    ):
        return None
    return replace(wanted, grid=_copied_grid(job.source.video, wanted.grid))


def _may_copy(job: JobPlan) -> bool:
    return not (job.timeline.trimmed or job.source.has_outliers or job.remuxed)


def _can_copy_video(source: ProbedSource, timeline: Timeline, wanted: VideoRendition) -> bool:
    if not source.video or source.container not in ("mov", "matroska"):
        return False
    track, timing, encoding = source.video.track, source.video.timing, wanted.encoding
    ceiling = _MAX_BIT_RATE_FACTOR * max_bit_rate_for(
        wanted.size, wanted.grid.rate, "h264", encoding.quality
    )
    copied = _copied_grid(source.video, wanted.grid)
    return all(
        (
            (track.codec, track.pixel_format) == (encoding.codec, "yuv420p"),
            track.codec == "h264" and track.profile in _PROFILES,
            encoding.speed != "small" and encoding.quality != "low",
            0 < track.bit_rate <= min(ceiling, encoding.max_bit_rate or ceiling),
            track.shape.size == wanted.size and track.shape.sar.exact == 1,
            not (track.rotation or track.mirrored or track.interlacing or track.other_shapes),
            # Captions and orientation are in SEI messages, which a copy is stripped of.
            not (
                track.display_formats or track.captions or track.spatial.inverted or source.retimed
            ),
            track.crop == Size(0, 0) and source_colour(track) == output_colour(track),
            not track.region,
            timing.timed and not timing.hidden_frames,
            timing.keyframe_gap <= _MAX_GOP_SECONDS,
            timing.rate == wanted.grid.rate and (timing.constant or timing.frames),
            # Editors and phones skip a frame now and then, which players tolerate.
            0.98 * wanted.grid.frames <= copied.frames <= wanted.grid.frames,
            abs(source.video.span.start - timeline.origin) < 0.001,
            abs(source.video.span.end - timeline.origin - wanted.grid.seconds) < 0.04,
        )
    )


def can_copy_audio(job: JobPlan, wanted: AudioEncoding) -> bool:
    source, timeline = job.source, job.timeline
    if not _may_copy(job) or job.loudness is not None or job.clips:
        return False
    # Only MP4 has a sample table, which shows gaps without reading the packets.
    if source.container != "mov" or source.audios[0].retiming != Retiming():
        return False
    track, span = source.audios[0].track, source.audios[0].span
    stored = track.stated_packets * AAC_FRAME / max(track.sample_rate, 1)
    return all(
        (
            (track.codec, track.profile) == (wanted.codec, "LC"),
            (track.channels, track.sample_rate) == (wanted.channels, wanted.sample_rate),
            track.layout in ("mono", "stereo"),
            0 < track.bit_rate <= _MAX_AUDIO_BIT_RATE,
            abs(span.start - timeline.origin) < 0.005,
            abs(span.end - timeline.origin - timeline.seconds) < 0.09,
            -0.025 < stored - (span.end - span.start) < 0.08,  # Priming and padding, no more.
        )
    )
