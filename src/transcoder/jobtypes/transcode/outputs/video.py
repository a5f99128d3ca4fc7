"""The `video` output: one MP4 or WebM file."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.domain.sizes import size_text
from transcoder.domain.validation import described
from transcoder.jobtypes.transcode.outputs.base import (
    FrameRate,
    OutputRequest,
    Packaged,
    Resolution,
    invalid,
)
from transcoder.jobtypes.transcode.outputs.framing import FramedOutput, check_aspect
from transcoder.jobtypes.transcode.outputs.muxing import MUX_COST, Container, package_file
from transcoder.jobtypes.transcode.outputs.tracks import omissions, video_encoding
from transcoder.jobtypes.transcode.plan.copying import can_copy_audio, copied_rendition
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import AudioRendition, OutputPlan, VideoRendition
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.codecs.audio import FORMATS, audio_encoding
from transcoder.media.codecs.video import SOFTWARE, Codec, Quality, max_bit_rate_for
from transcoder.media.streams import VideoStream

_KEYFRAME_SECONDS = 8
_MAX_SIZE_TRIES = 5  # Encodes that may exceed `maxBytes` before the job fails.
_MIN_BITS_PER_PIXEL = 0.002  # Under this an encoder cannot hold its bit rate.

_TRACK_NAME = described(
    r"^[A-Za-z0-9_-]{1,64}(\.[0-9]{1,4})?$(?!\n)",
    "an output's name, such as transcript, or one of its tracks, such as subtitles.2",
)
TrackName = Annotated[str, Meta(pattern=_TRACK_NAME)]


class Video(FramedOutput, frozen=True, kw_only=True, tag="video"):
    """One file with video and audio."""

    resolution: Resolution = 720
    codec: Codec = "h264"
    container: Literal["mp4", "webm"] | None = None
    quality: Quality = "standard"
    max_bitrate: Annotated[int, Meta(ge=20_000, le=500_000_000)] | None = None
    max_frame_rate: FrameRate = 60
    max_bytes: Annotated[int, Meta(ge=1, le=1 << 50)] | None = None
    keep_hdr: bool = False
    burn_subtitles: TrackName | None = None

    has_video: ClassVar[bool] = True

    def validate(self, field: str, seconds: float | None) -> Self:
        check_aspect(self.aspect, field)
        if self.container == "webm" and self.codec not in ("vp9", "av1"):
            raise invalid(
                f"{field}.container", f"is webm, which cannot hold the codec {self.codec}"
            )
        if self.keep_hdr and self.codec not in ("hevc", "av1"):
            raise invalid(f"{field}.keepHdr", f"needs the codec hevc or av1, not {self.codec}")
        return replace(self, container=self.container or ("webm" if self.codec == "vp9" else "mp4"))

    def check_references(self, field: str, outputs: Sequence[OutputRequest]) -> None:
        names = [each.stem for each in outputs if each.kind in ("subtitles", "transcript")]
        if self.burn_subtitles and self.burn_subtitles.partition(".")[0] not in names:
            raise invalid(
                f"{field}.burnSubtitles",
                "must name a `subtitles` or `transcript` output of this job, which has "
                + (", ".join(names) or "none"),
            )

    def encoders(self) -> Iterable[str]:
        yield SOFTWARE[self.codec]
        if self.container == "webm":
            yield FORMATS["opus"].encoder

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        source, budget, audio = job.source, self._budget(job, fallback), None
        if source.audios:
            audio = audio_encoding(
                source.audios[0].track, "opus" if self.container == "webm" else "aac"
            )
            if budget is not None:
                share = max(budget // 6 if source.video else budget, 16_000 * audio.channels)
                audio = replace(audio, bit_rate=min(audio.bit_rate, share))
                budget -= audio.bit_rate
        video = self._rendition(job, source.video, budget) if source.video else None
        if budget is not None and budget < 0:
            raise self._too_small(job)
        fits = not self.max_bytes or source.bytes <= self.max_bytes
        may_copy = self.container != "webm" and fits and not fallback.no_copy
        copied_video = copied_rendition(job, video) if may_copy and video else None
        copied_audio = audio if may_copy and audio and can_copy_audio(job, audio) else None
        keeps_captions = video is not None and video.encoding.captions
        return OutputPlan(
            video=(video,) if video and not copied_video else (),
            audio=(AudioRendition(encoding=audio),) if audio and not copied_audio else (),
            copied_video=copied_video,
            copied_audio=copied_audio,
            cost=MUX_COST * job.timeline.seconds,
            omits=omissions(job, self.stem, keeps_chapters=True, keeps_captions=keeps_captions),
        )

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        extension, medium = self.container or "mp4", "video" if task.job.source.video else "audio"
        container = Container(extension, f"{medium}/{extension}")
        return await package_file(task, self, plan, fallback, container, self.max_bytes)

    def _rendition(self, job: JobPlan, video: VideoStream, budget: int | None) -> VideoRendition:
        track, grid = video.track, job.timeline.grid.capped(self.max_frame_rate)
        size, keep_hdr = self.size(job, self.resolution), self.keep_hdr and bool(track.hdr)
        # Each frame holds two bytes of the captions, so none may be dropped.
        captions = track.captions and self.codec == "h264" and grid.rate.exact >= video.stored_rate
        # Encoders refuse a huge maxrate, so it is lowered to one that they never reach.
        highest = int(min(20 * max_bit_rate_for(size, grid.rate, self.codec, self.quality), 1e8))
        encoding = video_encoding(
            job,
            self.stem,
            size,
            self.codec,
            in_software=keep_hdr or captions,
            quality=self.quality,
            max_bit_rate=min(
                (min(c, highest) for c in (budget, self.max_bitrate) if c), default=None
            ),
            keyframe_interval=max(1, min(round(_KEYFRAME_SECONDS * grid.rate.exact), 300)),
            keep_hdr=keep_hdr,
            captions=captions,
        )
        min_bit_rate = max(_MIN_BITS_PER_PIXEL * size.area * float(grid.rate), 4000)
        if budget is not None and budget < min_bit_rate:
            raise self._too_small(job)
        return VideoRendition(
            size=size, fit=self.scaling, subtitles=self.burn_subtitles, grid=grid, encoding=encoding
        )

    def _budget(self, job: JobPlan, fallback: OutputFallback) -> int | None:
        """Bits a second for both tracks, after the container's index and one VBV buffer."""
        if self.max_bytes is None:
            return None
        if len(fallback.bit_rate_factors) >= _MAX_SIZE_TRIES:
            raise self._too_small(job)
        seconds, frames = job.timeline.seconds, job.timeline.grid.frames if job.source.video else 0
        payload = self.max_bytes - (1500 + 200 * seconds + 12 * frames)
        return int(8 * payload * math.prod(fallback.bit_rate_factors) / (seconds * 1.02 + 0.5))

    def _too_small(self, job: JobPlan) -> JobFailed:
        return JobFailed(
            "max_bytes_too_small",
            f"The output {self.stem} cannot hold {job.timeline.seconds:.1f} s in "
            f"{size_text(self.max_bytes or 0)}. Allow more, or ask for a lower resolution.",
        )
