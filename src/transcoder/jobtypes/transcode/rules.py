"""What makes a request impossible, as far as that can be told without its input."""

from collections.abc import Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from transcoder.domain.errors import Refused
from transcoder.jobtypes.transcode.payload import (
    AnyWish,
    Audio,
    Hls,
    Poster,
    Preview,
    TranscodePayload,
    Video,
)
from transcoder.media.codecs.audio import FORMATS
from transcoder.media.codecs.video import SOFTWARE


def invalid(field: str, fault: str) -> Refused:
    return Refused("invalid_payload", f"`{field}` {fault}.")


def settle(wishes: Sequence[AnyWish], most: int, field: str) -> tuple[AnyWish, ...]:
    """Refuse what cannot work, and give every output a name and every video a container."""
    if not 1 <= len(wishes) <= most:
        raise invalid(field, f"must have from 1 to {most} entries, and has {len(wishes)}")
    taken: set[str] = set()
    for at, wish in enumerate(wishes):
        _refuse_if_impossible(wish, wishes[:at], f"{field}[{at}]")
        if wish.name:
            if wish.name.lower() in taken:  # They would collide on some file systems.
                raise invalid(f"{field}[{at}].name", f"repeats the name {wish.name}")
            taken.add(wish.name.lower())
    settled = []
    for wish in wishes:
        if not wish.name:
            names = (f"{wish.kind}-{n}" if n > 1 else wish.kind for n in count(1))
            wish = replace(wish, name=next(name for name in names if name not in taken))
            taken.add(str(wish.name))
        if isinstance(wish, Video) and not wish.container:
            wish = replace(wish, container="webm" if wish.codec == "vp9" else "mp4")
        settled.append(wish)
    return tuple(settled)


def _refuse_if_impossible(wish: AnyWish, earlier: Sequence[AnyWish], field: str) -> None:
    if wish.kind in ("hls", "subtitles") and any(other.kind == wish.kind for other in earlier):
        raise invalid(f"{field}.kind", f"is a second {wish.kind} output, and a job can have one")
    if isinstance(wish, Video):
        if wish.container == "webm" and wish.codec not in ("vp9", "av1"):
            raise invalid(
                f"{field}.container", f"is webm, which cannot hold the codec {wish.codec}"
            )
        if wish.keep_hdr and wish.codec not in ("hevc", "av1"):
            raise invalid(f"{field}.keepHdr", f"needs the codec hevc or av1, not {wish.codec}")
    if isinstance(wish, Audio) and wish.bitrate and not FORMATS[wish.codec].bits_per_channel:
        raise invalid(f"{field}.bitrate", f"does not apply to {wish.codec}, which is lossless")


def check_times(payload: TranscodePayload) -> None:
    trim = payload.trim
    if not trim or trim.end is None:
        return
    if trim.end <= trim.start:
        raise invalid("payload.trim.end", "must be after `payload.trim.start`")
    for at, wish in enumerate(payload.outputs or ()):
        timed = isinstance(wish, Poster | Preview) and not payload.preset
        if timed and (getattr(wish, "at", None) or 0) > trim.end - trim.start:
            raise invalid(f"payload.outputs[{at}].at", "is past the end of the trimmed video")


def encoders_for(wishes: Sequence[AnyWish]) -> Iterator[str]:
    """Those that an FFmpeg build may lack."""
    for wish in wishes:
        if isinstance(wish, Video | Hls):
            yield SOFTWARE[wish.codec]
        if isinstance(wish, Video) and wish.container == "webm":
            yield FORMATS["opus"].encoder
        if isinstance(wish, Audio) and wish.codec in ("mp3", "opus"):
            yield FORMATS[wish.codec].encoder
        if isinstance(wish, Poster | Preview) and wish.format == "webp":
            yield "libwebp"
        if isinstance(wish, Preview) and wish.format == "mp4":
            yield SOFTWARE["h264"]


OPTIONAL_ENCODERS = frozenset((*SOFTWARE.values(), "libmp3lame", "libopus", "libwebp"))
