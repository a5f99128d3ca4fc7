"""The `hls` output: a ladder of renditions in the segment index.

The encoding steps index each segment as they check it, and `playback.hls` renders the playlists. So
packaging only checks that the index is whole, and describes it.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from anyio.to_thread import run_sync
from msgspec import Meta
from msgspec.structs import replace

from transcoder.domain.segments import IndexedTrack
from transcoder.jobtypes.transcode.outputs.base import (
    Entry,
    FrameRate,
    Packaged,
    Resolution,
)
from transcoder.jobtypes.transcode.outputs.framing import FramedOutput, check_aspect
from transcoder.jobtypes.transcode.outputs.tracks import (
    AudioInfo,
    VideoInfo,
    audio_info,
    omissions,
    video_encoding,
    video_info,
)
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import (
    AudioRendition,
    OutputPlan,
    SegmentLayout,
    VideoRendition,
)
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.codecs.audio import audio_encoding
from transcoder.media.codecs.video import SOFTWARE, Quality, max_bit_rate_for
from transcoder.media.text.languages import language_name, language_tag
from transcoder.media.verify.checks import require
from transcoder.playback import hls
from transcoder.plugin import Track

_LADDER = (360, 720, 1080)


class Rung(VideoInfo, frozen=True, kw_only=True):
    path: str
    bytes: int
    bandwidth: int
    average_bandwidth: int


class HlsEntry(Entry, frozen=True, kw_only=True):
    duration_seconds: float
    renditions: tuple[Rung, ...]
    audio: tuple[AudioInfo, ...]


class Hls(FramedOutput, frozen=True, kw_only=True, tag="hls"):
    """A ladder of renditions in fMP4 segments."""

    resolutions: Annotated[tuple[Resolution, ...], Meta(min_length=1, max_length=8)] = _LADDER
    codec: Literal["h264", "hevc", "av1"] = "h264"
    quality: Quality = "standard"
    max_frame_rate: FrameRate = 60
    segment_seconds: Annotated[float, Meta(ge=1, le=10)] = 4

    is_unique: ClassVar[bool] = True
    has_video: ClassVar[bool] = True

    def validate(self, field: str, seconds: float | None) -> Self:
        check_aspect(self.aspect, field)
        return self

    def encoders(self) -> Iterable[str]:
        return [SOFTWARE[self.codec]]

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        video, grid = job.source.video, job.timeline.grid
        grid = grid.capped(self.max_frame_rate) if video else grid
        frames = max(1, round(self.segment_seconds * grid.rate.exact))
        track = Track(stream=self.stem, name="", kind="video", position=0, target_duration=0)
        template = SegmentLayout(grid=grid, segment_frames=frames, track=track)
        # EXT-X-TARGETDURATION must not change, so it is planned. The audio can end slightly later.
        last = max(job.timeline.seconds, grid.seconds) - template.time(template.count - 1)
        target = max(1, math.floor(max(float(template.time(1)), last) + 0.55))

        def segmenting(**fields: Any) -> SegmentLayout:
            return replace(template, track=replace(track, target_duration=target, **fields))

        rungs = []
        for at, size in enumerate(self.sizes(job, self.resolutions) if video else ()):
            cap = max_bit_rate_for(size, grid.rate, self.codec, self.quality)
            encoding = video_encoding(
                job, self.stem, size, self.codec,
                quality=self.quality, max_bit_rate=cap, keyframe_interval=frames, segmented=True,
            )  # fmt: skip
            layout = segmenting(
                name=str(size), position=at, max_bit_rate=cap,
                width=size.width, height=size.height, frame_rate=float(grid.rate),
            )  # fmt: skip
            rungs.append(
                VideoRendition(
                    size=size, fit=self.scaling, grid=grid, encoding=encoding, segmenting=layout
                )
            )
        audio_renditions = []
        for at, audio in enumerate(job.source.audios):
            aac = audio_encoding(audio.track, "aac", audio=at)
            language = language_tag(audio.track.language)
            layout = segmenting(
                name=f"audio-{at + 1}", kind="audio", position=at, channels=aac.channels,
                max_bit_rate=aac.bit_rate * 11 // 10, language=language,
                label=language_name(language) or "",
            )  # fmt: skip
            audio_renditions.append(AudioRendition(encoding=aac, segmenting=layout))
        return OutputPlan(
            video=tuple(rungs),
            audio=tuple(audio_renditions),
            # The master playlist lists them, and its size is reported.
            after=("subtitles", "transcript"),
            omits=omissions(job, self.stem, keeps_chapters=False, keeps_captions=False),
        )

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        job, index, rungs = task.job, await task.context.index.tracks(), []
        for rendition in plan.renditions:
            parts, indexed = task.fragments(rendition), _indexed(rendition.segmenting, index)
            if isinstance(rendition, VideoRendition):
                rung = Rung(
                    **msgspec.structs.asdict(video_info(job, rendition, parts[0].encoder)),
                    path=hls.playlist_path(indexed.track),
                    bytes=sum(indexed.sizes),
                    bandwidth=hls.peak_bandwidth(indexed),
                    average_bandwidth=hls.average_bandwidth(indexed),
                )
                rungs.append(rung)
        playlists = hls.playlists(index, complete=True)
        sizes = {path: len((await run_sync(render)).encode()) for path, render in playlists.items()}
        master = f"{self.stem}/{hls.MASTER}"
        video_checks = ("size", "frames", "keyframes") if rungs else ()
        entry = HlsEntry(
            name=self.stem,
            kind=self.kind,
            path=master,
            bytes=sizes[master],
            total_bytes=sum(sizes.values())
            + sum(sum(each.sizes) + each.track.init_bytes for each in index),
            content_type=hls.CONTENT_TYPE,
            checks=("streams", *video_checks, "duration", "decodes"),
            duration_seconds=round(job.timeline.seconds, 3),
            renditions=tuple(rungs),
            audio=tuple(audio_info(job, rendition.encoding) for rendition in plan.audio),
        )
        return Packaged([entry])


def _indexed(segmenting: SegmentLayout | None, index: Sequence[IndexedTrack]) -> IndexedTrack:
    assert segmenting is not None
    indexed = next(each for each in index if each.track.name == segmenting.track.name)
    require(len(indexed.sizes) == segmenting.count, "segments are missing")
    return indexed
