"""Presets are data: the built-in ones and an operator's are read from the same kind of file."""

import json
import tomllib
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path

import msgspec

from transcoder.domain.errors import Refused, SetupError
from transcoder.domain.inputs import Input, map_inputs
from transcoder.domain.validation import explain
from transcoder.jobtypes.transcode.edits import clips as edits
from transcoder.jobtypes.transcode.edits.clips import Clip, Clips
from transcoder.jobtypes.transcode.edits.watermark import Watermark
from transcoder.jobtypes.transcode.outputs import AnyOutput
from transcoder.jobtypes.transcode.outputs.base import Name, Request, invalid
from transcoder.jobtypes.transcode.request import (
    Loudness,
    TranscodePayload,
    validate_outputs,
    with_burnt_subtitles,
    with_framing,
)
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.media.codecs.video import Speed

_DEFAULT_PRESET = "720p"


class Preset(Request, frozen=True, kw_only=True):
    name: Name
    description: str = ""
    outputs: tuple[AnyOutput, ...]
    clips: Clips | None = None  # The empty one stands for the job's own.
    watermark: Watermark | None = None
    speed: Speed | None = None
    loudness: Loudness | None = None


def load(settings: Settings) -> dict[str, Preset]:
    """An operator's preset replaces a built-in one of the same name."""
    built_in = files(__package__).joinpath("presets.toml").read_text(encoding="utf-8")
    presets = _parse(built_in, len(built_in), 0)
    if settings.presets_file:
        try:
            path = Path(settings.presets_file).expanduser().absolute()
            text = path.read_text(json.detect_encoding(path.read_bytes()))  # UTF-8, 16 or 32.
            for name, preset in _parse(text, settings.max_outputs, settings.max_clips).items():
                presets[name] = map_inputs(preset, partial(_located, path.parent), name)
        except OSError as error:
            raise SetupError(
                f"Cannot read the presets file {settings.presets_file}: {error.strerror}."
            ) from error
        except UnicodeDecodeError as error:
            raise SetupError(f"Save the presets file {settings.presets_file} as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            raise SetupError(
                f"Mend the presets file {settings.presets_file}, which must be TOML: {error}."
            ) from error
        except ValueError as error:
            raise SetupError(f"Mend the presets file {settings.presets_file}: {error}") from error
    return presets


def accept(
    offered: dict[str, Preset],
    settings: Settings,
    payload: TranscodePayload,
    existing: Sequence[AnyOutput] = (),
) -> TranscodePayload:
    """Expands a preset at submit, since a worker may not have the file that defines it."""
    edits.validate_trim(payload.trim, payload.clips)
    edits.validate_clips(payload.clips or (), settings.max_clips, "payload.clips")
    edits.validate_audio_tracks(payload.audio_tracks or (), "payload.audioTracks")
    clips, limit = edits.as_clips(payload.trim, payload.clips), settings.max_outputs
    if payload.outputs is not None:
        if payload.preset is not None:
            raise invalid("payload.outputs", "cannot be given together with `payload.preset`")
    else:
        name = _DEFAULT_PRESET if payload.preset is None else payload.preset
        if name not in offered:
            raise Refused(
                "unknown_preset", f"`preset` must be one of {', '.join(offered)}, and is {name!r}."
            )
        preset = offered[name]
        if preset.clips:
            clips = edits.within_preset(preset.clips, clips)
            payload = msgspec.structs.replace(payload, trim=None, clips=clips)
        payload = msgspec.structs.replace(
            payload,
            preset=name,
            outputs=preset.outputs,
            watermark=payload.watermark or preset.watermark,
            speed=payload.speed or preset.speed,
            loudness=preset.loudness if payload.loudness is None else payload.loudness,
        )
    outputs, extra = payload.outputs or (), payload.extra_outputs or ()
    if payload.burn_subtitles:
        burnt = with_burnt_subtitles((*outputs, *extra), payload.burn_subtitles)
        outputs, extra = burnt[: len(outputs)], burnt[len(outputs) :]
    if extra or payload.burn_subtitles or payload.preset is None:
        seconds = edits.known_seconds(clips)
        outputs = validate_outputs(outputs, limit, "payload.outputs", seconds, extra, existing)
    payload = msgspec.structs.replace(
        payload, outputs=outputs, extra_outputs=None, burn_subtitles=None
    )
    return with_framing(payload)


def _located(folder: Path, given: Input, place: str) -> Input:
    """A `path` is relative to the presets file."""
    if given.choices != 1 or given.part is not None:
        raise ValueError(f"`{place}` must have one of `path`, `url`, `uploadId` and `jobId`.")
    return given if given.path is None else Input(path=str(folder / Path(given.path).expanduser()))


def _parse(text: str, max_outputs: int, max_clips: int) -> dict[str, Preset]:
    presets = {}
    for name, table in tomllib.loads(text).items():
        if not isinstance(table, dict) or "name" in table:
            raise ValueError(f"`{name}` must be a table that is named by its heading, `[{name}]`.")
        table = {"name": name, **table}
        try:
            preset = msgspec.convert(table, Preset)
            outputs = validate_outputs(preset.outputs, max_outputs, f"{name}.outputs")
            edits.validate_clips(preset.clips or (), max_clips, f"{name}.clips")
            if preset.clips and preset.clips.count(Clip()) != 1:
                raise invalid(f"{name}.clips", "must have one empty entry, for the job's own input")
        except msgspec.ValidationError as error:
            raise ValueError(explain(str(error), table, Preset, name)) from error
        except Refused as error:
            raise ValueError(error.reason) from error
        presets[name] = msgspec.structs.replace(preset, outputs=outputs)
    return presets
