"""The settings that every process has: its servers, its programs and its logs."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct


class Settings(Struct, frozen=True, kw_only=True):
    database_url: Annotated[
        str | None, Meta(description="A Postgres of your own, in place of the private one.")
    ] = None
    redis_url: Annotated[
        str | None, Meta(description="A Redis of your own, in place of the private one.")
    ] = None
    storage_url: Annotated[
        str | None,
        Meta(description="A directory, `s3://bucket/prefix`, or on a worker the API's address."),
    ] = None
    api_key: Annotated[
        str | None,
        Meta(description="On `serve`, a key with every scope. Elsewhere, the key to send."),
    ] = None
    database_connections: Annotated[
        int,
        Meta(
            ge=2,
            description="How many connections to Postgres a process may open. `serve` keeps a"
            " quarter, rounded down, for reading keys and statuses.",
        ),
    ] = 12
    slot_memory_bytes: Annotated[
        int,
        Meta(gt=0, description="The memory to allow for each slot, if `--workers` is not given."),
    ] = 750_000_000
    ffmpeg: Annotated[Path | None, Meta(description="The FFmpeg to use.")] = None
    ffprobe: Annotated[Path | None, Meta(description="The ffprobe to use.")] = None
    tesseract: Annotated[Path | None, Meta(description="The Tesseract to use.")] = None
    cache_dir: Annotated[Path | None, Meta(description="Where programs are installed.")] = None
    auto_install: Annotated[
        bool, Meta(description="Whether a missing program is installed from conda-forge.")
    ] = True
    conda_channel: Annotated[str, Meta(description="The URL of a mirror of conda-forge.")] = (
        "conda-forge"
    )
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        Meta(description="`debug`, which logs every request, `info`, `warning` or `error`."),
    ] = "info"
    log_format: Annotated[
        Literal["auto", "text", "json"],
        Meta(description="`text`, `json`, or `auto` for text on a terminal and JSON elsewhere."),
    ] = "auto"
