"""What `video`, `audio` and `hls` share: planning a track, and describing it in the result."""

from typing import Any

from msgspec import Struct

from transcoder.jobtypes.transcode.outputs.base import CannotMake
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.plan.renditions import VideoRendition
from transcoder.media.codecs.audio import FORMATS, AudioEncoding
from transcoder.media.codecs.video import SHORTEST_SIDE, SOFTWARE, Codec, VideoEncoding
from transcoder.media.geometry import cropped
from transcoder.media.streams import Size
from transcoder.media.text.languages import language_tag


class VideoInfo(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    codec: str
    width: int
    height: int
    frame_rate: float
    frames: int
    encoder: str  # "copy" for a track that was not encoded.
    hdr: str | None = None


class AudioInfo(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    codec: str
    channels: int
    sample_rate: int
    encoder: str
    language: str | None = None


def video_encoding(
    job: JobPlan, name: str, size: Size, codec: Codec, in_software: bool = False, **fields: Any
) -> VideoEncoding:
    """`fields` are those of `VideoEncoding`."""
    if min(size.width, size.height) < SHORTEST_SIDE[codec]:
        reason = f"The output {name} would be {size}, and {codec} needs {SHORTEST_SIDE[codec]}"
        raise CannotMake("picture_too_small", f"{reason} pixels a side.")
    in_hardware = None if in_software or job.speed == "small" else job.hardware.get(codec)
    assert job.source.video is not None
    width, height = cropped(job.source.video.track)
    downscaled = max(size.width / width, size.height / height) < 0.9
    return VideoEncoding(
        codec=codec,
        encoder=in_hardware or SOFTWARE[codec],
        speed=job.speed,
        downscaled=downscaled,
        **fields,
    )


def omissions(
    job: JobPlan, name: str, *, keeps_chapters: bool, keeps_captions: bool
) -> dict[str, str]:
    omits = {}
    if job.chapters and not keeps_chapters:
        omits["chapters"] = f"The chapters were left out of {name}, which cannot hold them."
    if job.source.video and job.source.video.track.captions and not keeps_captions:
        omits["subtitles"] = (
            f"The closed captions were left out of {name}. A `subtitles` output has them."
        )
    return omits


def video_info(job: JobPlan, rendition: VideoRendition, encoder: str) -> VideoInfo:
    video = job.source.video
    return VideoInfo(
        codec=rendition.encoding.codec,
        width=rendition.size.width,
        height=rendition.size.height,
        frame_rate=round(float(rendition.grid.rate), 3),
        frames=rendition.grid.frames,
        encoder=encoder,
        hdr=video.track.hdr if video and rendition.encoding.keep_hdr else None,
    )


def audio_info(job: JobPlan, encoding: AudioEncoding, copied: bool = False) -> AudioInfo:
    return AudioInfo(
        codec=encoding.codec,
        channels=encoding.channels,
        sample_rate=encoding.sample_rate,
        encoder="copy" if copied else FORMATS[encoding.codec].encoder,
        language=language_tag(job.source.audios[encoding.audio].track.language),
    )
