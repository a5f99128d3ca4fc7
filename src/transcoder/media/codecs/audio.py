"""The audio encoders' settings."""

from typing import Literal

from msgspec import Struct

from transcoder.media.streams import AudioTrack

AudioCodec = Literal["aac", "mp3", "opus", "flac", "wav"]

AAC_FRAME = 1024  # Samples.


class AudioFormat(Struct, frozen=True):
    encoder: str
    probed: str  # ffprobe's name for the codec.
    extension: str
    content_type: str
    options: tuple[str, ...]
    bits_per_channel: int = 0


FORMATS: dict[AudioCodec, AudioFormat] = {
    "aac": AudioFormat("aac", "aac", "m4a", "audio/mp4", ("-movflags", "+faststart"), 64_000),
    "mp3": AudioFormat("libmp3lame", "mp3", "mp3", "audio/mpeg", (), 96_000),
    "opus": AudioFormat("libopus", "opus", "opus", "audio/ogg", (), 48_000),
    "flac": AudioFormat("flac", "flac", "flac", "audio/flac", ("-sample_fmt", "s16")),
    "wav": AudioFormat("pcm_s16le", "pcm_s16le", "wav", "audio/wav", ("-rf64", "auto")),
}


class AudioEncoding(Struct, frozen=True, kw_only=True):
    """One encoding of one of the source's audio tracks."""

    audio: int = 0
    codec: AudioCodec = "aac"
    channels: int
    sample_rate: int
    bit_rate: int = 0


def audio_encoding(
    track: AudioTrack, codec: AudioCodec, bit_rate: int | None = None, audio: int = 0
) -> AudioEncoding:
    channels = min(track.channels, 2)
    keeps_rate = codec != "opus" and track.sample_rate % 11_025 == 0
    default_rate = FORMATS[codec].bits_per_channel * channels
    max_rate = 320_000 if codec == "mp3" else 256_000 * channels
    return AudioEncoding(
        audio=audio,
        codec=codec,
        channels=channels,
        sample_rate=44_100 if keeps_rate else 48_000,
        bit_rate=default_rate and min(bit_rate or default_rate, max_rate),
    )


def encoder_arguments(mix: AudioEncoding) -> list[str]:
    rate = ["-b:a", str(mix.bit_rate)] if mix.bit_rate else []
    # The slower default AAC coder is better only at low bit rates.
    fast = mix.codec == "aac" and mix.bit_rate >= FORMATS["aac"].bits_per_channel * mix.channels
    return ["-c:a", FORMATS[mix.codec].encoder, *rate, *(("-aac_coder", "fast") if fast else ())]
