"""What `subtitles` and `transcript` share: their fields, their entry and their stream track."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from anyio.to_thread import run_sync
from msgspec import Meta
from msgspec.structs import replace

from transcoder.jobtypes.transcode.outputs.base import Entry, invalid
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.media.text import webvtt
from transcoder.media.text.languages import parse_language
from transcoder.media.text.webvtt import Cue
from transcoder.plugin import Context, Track

Language = Annotated[str, Meta(max_length=64, description="A tag such as `fr` or `pt-BR`.")]
Label = Annotated[str, Meta(max_length=200, description="What a player's menu shows.")]

_POSITIONS_PER_OUTPUT = 1000


class TextEntry(Entry, frozen=True, kw_only=True):
    cues: int
    label: str
    language: str | None = None
    forced: bool = False


def valid_language(field: str, language: str | None) -> str | None:
    if language is None or language.strip().lower() in ("", "und", "auto"):
        return None
    if (tag := parse_language(language)) is None:
        raise invalid(
            f"{field}.language", f"must be a tag such as fr or pt-BR, and is {language!r}"
        )
    return tag


def one_line(text: str | None) -> str | None:
    """Joiners are kept, since Persian and emoji need them."""
    kept = (each if each.isprintable() or each in "\u200c\u200d" else " " for each in text or "")
    return " ".join("".join(kept).split()) or None


def stream_track(
    job: JobPlan,
    output: str,
    number: int | None,
    language: str | None,
    label: str,
    forced: bool = False,
) -> Track:
    """`number` is that of an embedded track. `stream` is empty if the job makes no stream."""
    return Track(
        stream=next(iter(job.names_of("hls")), ""),
        name=f"subtitles-{number}" if number else f"text-{output}",
        kind="subtitles",
        position=[*job.kinds].index(output) * _POSITIONS_PER_OUTPUT + (number or 0),
        target_duration=math.ceil(job.timeline.seconds),
        language=language,
        path=f"{output}/{number}.{language or 'und'}.vtt" if number else f"{output}.vtt",
        seconds=job.timeline.seconds,
        label=label,
        forced=forced,
    )


async def publish_cues(context: Context[Any], track: Track, cues: Sequence[Cue]) -> int:
    """Publishes the track's WebVTT file, and returns its size."""
    text = await run_sync(webvtt.write, cues)
    return (await context.publish(track.path, text, webvtt.CONTENT_TYPE, early=True)).bytes


async def withdraw(context: Context[Any], track: Track, seconds: Sequence[float] = ()) -> None:
    """For a track with no cues. A player that has already listed it gets an empty file."""
    if track.stream:
        await publish_cues(context, track, ())
        context.add_track(replace(track, is_empty=True), seconds)
