"""The entries of `result.outputs`."""

from msgspec import Struct

from transcoder.domain.work import Output


class Checked(Output, frozen=True, kw_only=True, omit_defaults=True):
    content_type: str
    checks: tuple[str, ...]


class PictureFacts(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    codec: str
    width: int
    height: int
    frame_rate: float
    frames: int
    encoder: str  # "copy" for a track that was not encoded.
    hdr: str | None = None


class SoundFacts(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    codec: str
    channels: int
    sample_rate: int
    encoder: str
    language: str | None = None


class MovieOutput(Checked, frozen=True, kw_only=True):
    duration_seconds: float
    video: PictureFacts | None = None
    audio: SoundFacts | None = None


class Rung(PictureFacts, frozen=True, kw_only=True):
    path: str
    bytes: int
    bandwidth: int
    average_bandwidth: int


class HlsOutput(Checked, frozen=True, kw_only=True):
    duration_seconds: float
    renditions: tuple[Rung, ...]
    audio: tuple[SoundFacts, ...]


class ImageOutput(Checked, frozen=True, kw_only=True):
    width: int
    height: int
    at: float
    duration_seconds: float | None = None


class SpritesOutput(Checked, frozen=True, kw_only=True):
    width: int
    height: int
    interval: float
    thumbnails: int
    sheets: tuple[str, ...]


class SubtitlesOutput(Checked, frozen=True, kw_only=True):
    cues: int
    language: str | None = None
    title: str | None = None
    forced: bool = False
