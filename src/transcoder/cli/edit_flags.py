"""The flags of `submit` that edit the video, and the payload that they stand for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from transcoder.cli.flags import F, flag

Json = dict[str, Any]
Range = tuple[float, float | None]

_TIME = re.compile(r"([0-9]{1,7}(:[0-5]?[0-9]){0,2})?(\.[0-9]+)?")
_CROP = re.compile(r"([0-9]{1,5})x([0-9]{1,5})(?:\+([0-9]{1,5})\+([0-9]{1,5}))?", re.IGNORECASE)
_STILLS = (".png", ".jpg", ".jpeg", ".webp")
_TEXT_KINDS = {"embedded": "subtitles", "transcript": "transcript"}
_POSITIONS = ("top-left", "top-right", "bottom-left", "bottom-right", "center")


def parse_range(text: str) -> Range:
    """`START-END`, in which either may be left out."""
    times = [part.strip() for part in re.split("[-\N{EN DASH}]", text)]
    if len(times) != 2 or not any(times) or not all(map(_TIME.fullmatch, times)):
        raise ValueError(f"{text!r} is not START-END, such as 5-1:02.5, -30 or 1:00:00-.")
    start, end = (
        round(sum(float(part or 0) * 60**n for n, part in enumerate(time.split(":")[::-1])), 6)
        for time in times
    )
    if times[1] and end <= start:
        raise ValueError(f"{text!r} must end after it starts.")
    return start, end if times[1] else None


def _crop(text: str) -> Json | str:
    if text.strip().lower() == "auto":
        return "auto"
    if not (match := _CROP.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is neither auto nor WIDTHxHEIGHT+X+Y, such as 1920x800+0+140.")
    return dict(zip(("width", "height", "x", "y"), map(int, match.groups(0)), strict=True))


def _numbers(text: str) -> list[int]:
    if not re.fullmatch(r"\s*[0-9]{1,4}(\s*,\s*[0-9]{1,4})*\s*", text):
        raise ValueError(f"{text!r} is not a list of numbers, such as 1,2.")
    return [int(number) for number in text.split(",")]


def _input(text: str) -> Json | Path:
    """The client uploads a `Path`."""
    if "://" in text:
        return {"url": text}
    if not Path(text).is_file():
        raise ValueError(f"{text!r} is not a file.")
    return Path(text)


def _text_output(text: str) -> Json:
    if text in _TEXT_KINDS:
        return {"kind": _TEXT_KINDS[text]}
    return {"kind": "subtitles", "input": _input(text)}


_FLAGS = (
    flag(
        "--clip",
        "clips",
        metavar="START-END",
        type=parse_range,
        multiple=True,
        help="Keep this range, as in 5-1:02.5. Repeat it to join several.",
    ),
    flag(
        "--cut",
        "cuts",
        metavar="START-END",
        type=parse_range,
        multiple=True,
        help="Leave this range out. Can be repeated.",
    ),
    flag("--intro", metavar="FILE_OR_URL", type=_input, help="A video or an image to play first."),
    flag("--outro", metavar="FILE_OR_URL", type=_input, help="The same, to play last."),
    flag(
        "--still-seconds", type=float, default=3.0, help="How long an image is shown.  [default: 3]"
    ),
    flag("--audio-tracks", metavar="1,2", type=_numbers, help="The tracks to use, mixed."),
    flag("--watermark", metavar="FILE_OR_URL", type=_input, help="A PNG, JPEG or WebP logo."),
    flag("--watermark-position", type=click.Choice(_POSITIONS), help="[default: bottom-right]"),
    flag("--watermark-width", type=float, help="A share of the video's.  [default: 0.15]"),
    flag("--watermark-margin", type=float, help="A share of its width.  [default: 0.03]"),
    flag("--watermark-opacity", type=float, help="From 0 to 1.  [default: 1]"),
    flag("--crop", metavar="auto|WxH+X+Y", type=_crop, help="Remove black bars, or keep a region."),
    flag("--aspect", metavar="W:H", help="The shape of every output, such as 9:16."),
    flag(
        "--fit",
        type=click.Choice(["cover", "contain"]),
        help="Crop to it, or add bars.  [default: cover]",
    ),
    flag(
        "--burn-subtitles",
        metavar="FILE|embedded|transcript",
        type=_text_output,
        help="Draw these subtitles into the video.",
    ),
)


def edit_flags(command: F) -> F:
    for add in reversed(_FLAGS):
        command = add(command)
    return command


@dataclass(frozen=True, kw_only=True)
class Edits:
    clips: Sequence[Range]
    cuts: Sequence[Range]
    intro: Json | Path | None
    outro: Json | Path | None
    still_seconds: float
    audio_tracks: list[int] | None
    watermark: Json | Path | None
    watermark_position: str | None
    watermark_width: float | None
    watermark_margin: float | None
    watermark_opacity: float | None
    crop: Json | str | None
    aspect: str | None
    fit: str | None
    burn_subtitles: Json | None

    @classmethod
    def take_from(cls, options: Json) -> "Edits":
        return cls(**{field.name: options.pop(field.name) for field in fields(cls)})

    def applied(self, given: Json | None) -> Json:
        """The payload with these edits. A flag overrides the field that it stands for."""
        payload = dict(given or {})
        payload |= _given(
            audioTracks=self.audio_tracks, crop=self.crop, aspect=self.aspect, fit=self.fit
        )
        if watermark := _given(
            input=self.watermark,
            position=self.watermark_position,
            width=self.watermark_width,
            margin=self.watermark_margin,
            opacity=self.watermark_opacity,
        ):
            before = payload.get("watermark")
            payload["watermark"] = (before if isinstance(before, dict) else {}) | watermark
            if "input" not in payload["watermark"]:
                raise click.UsageError("The --watermark-... flags need --watermark.")
        if self.clips or self.cuts or self.intro or self.outro:
            if "clips" in payload or "trim" in payload:
                raise click.UsageError("Give clips as flags or in --payload, and not in both.")
            payload["clips"] = [*self._card(self.intro), *self._kept(), *self._card(self.outro)]
        if self.burn_subtitles:
            others = payload.get("extraOutputs")
            text = self.burn_subtitles | {"name": "burnt"}
            payload["extraOutputs"] = [*(others if isinstance(others, list) else ()), text]
            payload["burnSubtitles"] = text["name"]
        return payload

    def _card(self, input: Json | Path | None) -> Iterator[Json]:
        if input:
            name = input.name if isinstance(input, Path) else input["url"].partition("?")[0]
            is_still = name.lower().endswith(_STILLS)
            yield _given(input=input, seconds=self.still_seconds if is_still else None)

    def _kept(self) -> list[Json]:
        """Each clip, or else the whole input, without the cuts."""
        ranges = list(self.clips or [(0, None)])
        for cut in self.cuts:
            ranges = [part for each in ranges for part in _without(each, cut)]
        if not ranges:
            raise click.UsageError("--cut leaves nothing of the video.")
        return [_given(start=start, end=end) for start, end in ranges]


def _without(kept: Range, cut: Range) -> Iterator[Range]:
    (start, end), (cut_start, cut_end) = kept, cut
    if start < cut_start:
        yield start, cut_start if end is None else min(end, cut_start)
    if cut_end is not None and (end is None or cut_end < end):
        yield max(start, cut_end), end


def _given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}
