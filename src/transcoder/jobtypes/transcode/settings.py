"""What an operator can set for transcoding."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class Settings(Struct, frozen=True, kw_only=True):
    presets_file: Annotated[
        str | None, Meta(description="A TOML file of presets to offer beside the built-in ones.")
    ] = None
    fonts_dir: Annotated[
        str | None,
        Meta(description="A folder of more fonts for `burnSubtitles`, such as for Chinese."),
    ] = None
    chunk_seconds: Annotated[
        float, Meta(ge=0, description="Seconds of video in a chunk, or 0 to never cut a job.")
    ] = 30
    hardware: Annotated[
        Literal["off", "auto", "nvidia", "vaapi", "qsv", "videotoolbox"],
        Meta(
            description="The video hardware to try: off, auto, nvidia, vaapi, qsv or videotoolbox."
        ),
    ] = "off"
    nvenc_sessions: Annotated[
        int,
        Meta(gt=0, description="The most renditions that this worker encodes at once with NVENC."),
    ] = 8
    stall_seconds: Annotated[
        float, Meta(gt=0, description="Seconds that FFmpeg may run without advancing.")
    ] = 60
    probe_seconds: Annotated[
        float, Meta(gt=0, description="Seconds that opening an input may take.")
    ] = 120
    max_pixels: Annotated[
        int,
        Meta(gt=0, description="The most pixels in an input's frame; the default is 8192x4320."),
    ] = 8192 * 4320
    max_duration_seconds: Annotated[
        float, Meta(gt=0, description="The longest input, in seconds.")
    ] = 24 * 3600
    max_tracks: Annotated[int, Meta(gt=0, description="The most tracks in an input.")] = 128
    max_outputs: Annotated[int, Meta(gt=0, description="The most outputs in one job.")] = 32
    max_clips: Annotated[int, Meta(gt=0, description="The most clips in one job.")] = 200
    max_subtitle_bytes: Annotated[int, Meta(gt=0, description="The largest subtitle file.")] = (
        32 << 20
    )
    speech: Annotated[
        bool, Meta(description="Whether this worker transcribes speech, if it has faster-whisper.")
    ] = True
    speech_model: Annotated[
        str, Meta(description="A Whisper model's name on the Hugging Face hub, or a folder.")
    ] = "openai/whisper-small"
    ffmpeg_memory_bytes: Annotated[
        int, Meta(ge=0, description="The memory that one FFmpeg may take, or 0 for no limit.")
    ] = 16 << 30
