"""What a source is to become, and whether it already has. These functions block."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from transcoder.cli.folders.scan import Source
from transcoder.cli.folders.stamps import Stamp
from transcoder.cli.folders.state import Record, State, Subtitles
from transcoder.cli.local_inputs import subtitle_outputs
from transcoder.client.submitting import paths_in, with_inputs


@dataclass(frozen=True)
class Options:
    """`job_type` and `payload` decide the result. `labels` are the job's other fields."""

    job_type: str
    payload: dict[str, Any]
    labels: dict[str, Any]

    @classmethod
    def of(cls, request: Mapping[str, Any]) -> "Options":
        """Defaults are spelt out, so that spelling them out is no change of options."""
        labels = dict(request)
        job_type, payload = labels.pop("job_type") or "transcode", {**labels.pop("payload")}
        if preset := labels.pop("preset"):
            payload["preset"] = preset
        elif job_type == "transcode" and "outputs" not in payload:
            payload.setdefault("preset", "720p")
        return cls(job_type, payload, labels)

    @property
    def burnt_subtitles(self) -> set[str]:
        """The names of the sources' own subtitle files that the payload draws into a video."""
        outputs = self.payload.get("outputs")
        parts = [self.payload, *(outputs if isinstance(outputs, list) else ())]
        names = {str(each.get("burnSubtitles")).lower() for each in parts if isinstance(each, dict)}
        return {name for name in names if name.startswith("subtitles-")}


@dataclass(frozen=True)
class Content:
    stamp: Stamp
    digest: str


@dataclass(frozen=True)
class Plan:
    source: Source
    contents: dict[Path, Content]  # Of the source, its subtitles and the payload's files.
    subtitle_outputs: dict[str, dict[str, Any]]
    subtitles: Subtitles
    # The same for the same path, bytes and options. Subtitles are left out, since a job can gain
    # and lose them without encoding again, unless they are burnt in.
    key: str


def make_plan(source: Source, options: Options, digest: Callable[[Path, Stamp], str]) -> Plan:
    stamps = {path: Stamp.of(path) for path in (*source.files, *paths_in(options.payload))}
    digests = {path: digest(path, stamp) for path, stamp in stamps.items()}
    outputs = {each["name"]: each for each in subtitle_outputs(source.subtitles, video=source.path)}
    subtitles = {name: _hash(with_inputs(output, digests)) for name, output in outputs.items()}
    burnt = [subtitles[name] for name in subtitles if name.lower() in options.burnt_subtitles]
    identity = [os.fsencode(source.relative), digests[source.path], options.job_type, *burnt]
    return Plan(
        source,
        {path: Content(stamps[path], digests[path]) for path in stamps},
        outputs,
        subtitles,
        _hash([*identity, with_inputs(options.payload, digests)]),
    )


def record_for(plan: Plan, state: State) -> Record:
    source = bytes(plan.source.path)
    record = state.record(plan.key) or Record(plan.key, source)
    if record.source != source:  # The folder has moved.
        record.source = source
        state.save(record)
    return record


def usable_subtitles(plan: Plan, record: Record) -> Subtitles:
    return {name: each for name, each in plan.subtitles.items() if each not in record.refused}


def refused_subtitles(plan: Plan, record: Record) -> dict[str, str]:
    """Why each was left out of the result, by its relative path."""
    source, outputs = plan.source.relative, plan.subtitle_outputs
    return {
        str(Path(source).with_name(outputs[name]["input"].name)): record.refused[digest]
        for name, digest in plan.subtitles.items()
        if digest in record.refused
    }


def is_done(plan: Plan, record: Record, state: State) -> bool:
    saved = record.saved
    if saved is None or saved.subtitles != usable_subtitles(plan, record) or record.request:
        return False
    return all(state.absolute(each.path).exists() for each in state.written_for(record.key))


def plan_if_done(source: Source, options: Options, state: State) -> tuple[Plan, Record] | None:
    """A quick look, which reads no file. One whose digest is not known counts as not done."""
    if state.known_digest(source.path, source.stamps[0]) is None:
        return None
    try:
        plan = make_plan(source, options, lambda *file: state.known_digest(*file) or "")
        record = record_for(plan, state)
        return (plan, record) if is_done(plan, record, state) else None
    except OSError:
        return None  # Its conversion will say why.


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()
