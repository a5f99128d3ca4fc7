"""The `transcode` payload, and the checks that need no input."""

from collections.abc import Sequence
from itertools import count
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from transcoder.jobtypes.transcode.edits.clips import AudioTracks, Clips, Trim
from transcoder.jobtypes.transcode.edits.crop import Crop
from transcoder.jobtypes.transcode.edits.watermark import Watermark
from transcoder.jobtypes.transcode.outputs import AnyOutput
from transcoder.jobtypes.transcode.outputs.base import Request, invalid
from transcoder.jobtypes.transcode.outputs.framing import Aspect, Fit, FramedOutput, check_aspect
from transcoder.jobtypes.transcode.outputs.video import TrackName, Video
from transcoder.jobtypes.transcode.toolchain import encoder_capability
from transcoder.media.codecs.video import Speed

Loudness = Annotated[float, Meta(ge=-40, le=-5)]


class TranscodePayload(Request, frozen=True, kw_only=True):
    """Give `preset` or `outputs`. With neither, the preset is `720p`."""

    preset: Annotated[str, Meta(max_length=64)] | None = None
    outputs: tuple[AnyOutput, ...] | None = None
    extra_outputs: tuple[AnyOutput, ...] | None = None  # Besides those of the preset.
    trim: Trim | None = None
    clips: Clips | None = None
    audio_tracks: AudioTracks | None = None
    crop: Crop | Literal["auto"] | None = None
    watermark: Watermark | None = None
    aspect: Aspect | None = None  # This and `fit` are the defaults of every output that has them.
    fit: Fit | None = None
    burn_subtitles: TrackName | None = None  # The default of every `video`.
    loudness: Loudness | None = None
    speed: Speed | None = None
    allow_partial: bool = False


def validate_outputs(
    outputs: Sequence[AnyOutput],
    max_outputs: int,
    field: str,
    seconds: float | None = None,
    extra: Sequence[AnyOutput] = (),
    existing: Sequence[AnyOutput] = (),
) -> tuple[AnyOutput, ...]:
    """Refuses what cannot work, and gives every output a name. `seconds` is the timeline's.

    `existing` are the outputs of an addition's parent, to which these may refer.
    """
    places = [f"{field}[{at}]" for at, _ in enumerate(outputs)]
    places += [f"payload.extraOutputs[{at}]" for at, _ in enumerate(extra)]
    outputs = [*outputs, *extra]
    if not 1 <= len(outputs) <= max_outputs:
        raise invalid(field, f"must have from 1 to {max_outputs} entries, and has {len(outputs)}")
    taken: set[str] = set()
    for at, output in enumerate(outputs):
        if any(map(output.is_repeat_of, outputs[:at])):
            raise invalid(
                f"{places[at]}.kind", f"is a second {output.kind} output, and a job can have one"
            )
        if output.name:
            if output.name.lower() in taken:  # They would collide on some file systems.
                raise invalid(f"{places[at]}.name", f"repeats the name {output.name}")
            taken.add(output.name.lower())
    named = []
    for at, output in enumerate(outputs):
        defaults = (f"{output.kind}-{n}" if n > 1 else output.kind for n in count(1))
        name = output.name or next(name for name in defaults if name not in taken)
        taken.add(name)
        named.append(replace(output, name=name).validate(places[at], seconds))
    for at, output in enumerate(named):
        output.check_references(places[at], [*named, *existing])
    return tuple(named)


def with_framing(payload: TranscodePayload) -> TranscodePayload:
    """Gives the payload's `aspect` and `fit` to the outputs that have none of their own."""
    check_aspect(payload.aspect, "payload")
    outputs = tuple(
        replace(each, aspect=each.aspect or payload.aspect, fit=each.fit or payload.fit)
        if isinstance(each, FramedOutput)
        else each
        for each in payload.outputs or ()
    )
    return replace(payload, outputs=outputs)


def with_burnt_subtitles(outputs: Sequence[AnyOutput], name: str) -> tuple[AnyOutput, ...]:
    if not any(isinstance(each, Video) for each in outputs):
        raise invalid("payload.burnSubtitles", "needs a `video` output, as in the preset 720p")
    return tuple(
        replace(each, burn_subtitles=each.burn_subtitles or name)
        if isinstance(each, Video)
        else each
        for each in outputs
    )


def needed_encoders(payload: TranscodePayload) -> list[str]:
    encoders = {encoder for output in payload.outputs or () for encoder in output.encoders()}
    return sorted(map(encoder_capability, encoders))
