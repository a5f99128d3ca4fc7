"""How a `transcode` job adds to a completed one: its request, its names and its subtitle tracks."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import msgspec
from msgspec.structs import replace

from transcoder.domain.additions import Entry, Parent, output_name
from transcoder.domain.errors import Refused
from transcoder.jobtypes.transcode.outputs import AnyOutput
from transcoder.jobtypes.transcode.outputs.base import invalid
from transcoder.jobtypes.transcode.request import TranscodePayload
from transcoder.media.text.languages import language_name
from transcoder.plugin import Track

# An addition may give these. All other fields are the parent's, since they shape the timeline.
_OUTPUTS = ("preset", "outputs", "extra_outputs", "burn_subtitles")
_OVERRIDES = ("watermark", "aspect", "fit", "loudness", "speed")
_TEXT_KINDS = ("subtitles", "transcript")


def accept_addition(
    accept: Callable[[TranscodePayload, Sequence[AnyOutput]], TranscodePayload],
    payload: TranscodePayload,
    parent: Parent,
) -> TranscodePayload:
    stored = msgspec.json.decode(parent.request)
    inherited = msgspec.convert(stored | {"outputs": None}, TranscodePayload)
    for field in msgspec.structs.fields(payload):
        is_given = getattr(payload, field.name) != field.default
        if is_given and field.name not in (*_OUTPUTS, *_OVERRIDES):
            raise invalid(f"payload.{field.encode_name}", "cannot be given: it is the parent's")
    if payload.preset is None and payload.outputs is None:
        raise Refused("invalid_payload", "Give the `outputs` to add, or a `preset`.")
    entries = parent.outputs
    payload = replace(
        payload,
        outputs=payload.outputs and tuple(_with_names(payload.outputs, entries, "outputs")),
        extra_outputs=tuple(_with_names(payload.extra_outputs or (), entries, "extraOutputs")),
        **{name: getattr(inherited, name) for name in _OVERRIDES if getattr(payload, name) is None},
    )
    payload = accept(payload, _text_outputs(entries))
    _refuse_second_stream(payload.outputs or (), entries)
    if not needs_source(payload):  # Nor does it need the parent's other inputs.
        return TranscodePayload(preset=payload.preset, outputs=payload.outputs)
    return replace(inherited, **{name: getattr(payload, name) for name in (*_OUTPUTS, *_OVERRIDES)})


def needs_source(payload: TranscodePayload) -> bool:
    return any(output.needs_source for output in payload.outputs or ())


def subtitle_tracks(entries: Sequence[Entry]) -> list[Track]:
    """One for each text file among the outputs, if they include a stream."""
    return [
        Track(
            stream=stream["name"],
            name=f"text-{entry['name']}",
            kind="subtitles",
            position=0,
            target_duration=math.ceil(stream["durationSeconds"]),
            language=entry.get("language"),
            path=entry["path"],
            seconds=stream["durationSeconds"],
            label=_label(entry),
            forced=entry.get("forced", False),
        )
        for stream in entries
        if stream["kind"] == "hls"
        for entry in entries
        if entry["kind"] in _TEXT_KINDS
    ]


def _label(entry: Entry) -> str:
    """An earlier release's entries have no `label`."""
    name = entry.get("label") or entry.get("title") or language_name(entry.get("language"))
    return str(name or "Subtitles")


def _text_outputs(entries: Sequence[Entry]) -> list[AnyOutput]:
    return [
        msgspec.convert({"kind": each["kind"], "name": output_name(each)}, AnyOutput)
        for each in entries
        if each["kind"] in _TEXT_KINDS
    ]


def _with_names(
    outputs: Sequence[AnyOutput], entries: Sequence[Entry], field: str
) -> Iterator[AnyOutput]:
    """Names those whose usual default would replace the wrong output, or fail to replace one."""
    taken = {output.name.lower() for output in outputs if output.name}
    for at, output in enumerate(outputs):
        if output.name is None:
            same_kind = [each for each in entries if each["kind"] == output.kind]
            checked = output.validate(f"payload.{field}[{at}]", None)
            if stem := checked.name_when_added(same_kind):
                names = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
                name = next(name for name in names if name.lower() not in taken)
                taken.add(name.lower())
                output = replace(output, name=name)
        yield output


def _refuse_second_stream(outputs: Sequence[AnyOutput], entries: Sequence[Entry]) -> None:
    stream = next((each["name"] for each in entries if each["kind"] == "hls"), None)
    for at, output in enumerate(outputs):
        if stream and output.kind == "hls" and output.stem != stream:
            fault = f"must be {stream}, to replace the job's stream: a job can have one"
            raise invalid(f"payload.outputs[{at}].name", fault)
