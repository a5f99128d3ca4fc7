"""Files on the user's machine that a job takes besides its own input."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")  # The first is used, if a track has several.
_MARKS = {"forced": "forced", "sdh": "sdh", "cc": "sdh", "default": None}


def with_local_paths(value: Any) -> Any:
    """In `--payload`, an `input` may be `{"path": ...}`. The client uploads each `Path`."""
    if isinstance(value, list):
        return [with_local_paths(each) for each in value]
    if not isinstance(value, dict):
        return value
    changed = {key: with_local_paths(each) for key, each in value.items()}
    match value.get("input"):
        case {"path": str(path), **others} if not others:
            changed["input"] = Path(path).expanduser()
    return changed


def takes_subtitles(job_type: str | None, payload: Mapping[str, Any]) -> bool:
    """Whether the files beside a video go with it: not if the payload names some itself."""
    match payload.get("outputs", []), payload.get("extraOutputs"):
        case [*outputs], None if job_type in (None, "transcode"):
            return not any(isinstance(each, dict) and each.get("input") for each in outputs)
    return False


def subtitles_beside(video: Path) -> list[Path]:
    return subtitles_among(video.parent.iterdir(), video)


def subtitles_among(paths: Iterable[Path], video: Path) -> list[Path]:
    """Such as `talk.srt`, `talk.fr.vtt` and `talk.pt-BR.forced.srt`, for `talk.mov`."""
    candidates = (
        path
        for path in paths
        if path.name.lower().startswith(f"{video.stem.lower()}.")
        and path.suffix.lower() in SUBTITLE_SUFFIXES
        and path.name != video.name
    )
    found: dict[str, Path] = {}
    for path in sorted(candidates, key=lambda p: SUBTITLE_SUFFIXES.index(p.suffix.lower())):
        words = path.stem[len(video.stem) :].split(".")[1:]
        if len(_tags(words)) == len(words) and path.is_file() and path.stat().st_size:
            found.setdefault(path.stem.lower(), path)
    return sorted(found.values())


def subtitle_outputs(
    paths: Iterable[Path], language: str | None = None, video: Path | None = None
) -> list[dict[str, Any]]:
    """Unless it is given, the language is read from what each file's name adds to the video's.

    Without a `video` they are for an addition, where the service names them so as to replace only
    a track of the same language.
    """
    from transcoder.media.text.languages import language_name, parse_language

    outputs: dict[str, dict[str, Any]] = {}
    for path in paths:
        tags = [*filter(None, _tags(path.stem[len(video.stem) if video else 0 :].split(".")[1:]))]
        marks = [tag for tag in tags if tag in _MARKS]
        found = language or next((tag for tag in tags if tag not in marks), None)
        found = found and (parse_language(found) or found)
        output: dict[str, Any] = {"kind": "subtitles", "input": path, "language": found}
        if marks:
            notes = ", ".join("SDH" if mark == "sdh" else mark for mark in marks)
            output["label"] = f"{language_name(found) or 'Subtitles'} ({notes})"
            output["forced"] = "forced" in marks
        name = "-".join(["subtitles", found or "und", *marks])
        name += f"-{len(outputs) + 1}" if name in outputs else ""
        outputs[name] = output | ({"name": name} if video or "sdh" in marks else {})
    return list(outputs.values())


def _tags(words: list[str]) -> list[str | None]:
    """The marks and the one language with which a name ends."""
    from transcoder.media.text.languages import parse_language

    tags: list[str | None] = []
    for word in reversed(words):
        if word.lower() in _MARKS:
            tags.insert(0, _MARKS[word.lower()])
        elif (tag := parse_language(word)) and all(t is None or t in _MARKS for t in tags):
            tags.insert(0, tag)
        else:
            break
    return tags
