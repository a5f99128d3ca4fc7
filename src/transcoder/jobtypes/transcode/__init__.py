"""The `transcode` job type: video and audio in, checked renditions out."""

from functools import partial

from msgspec.structs import replace

from transcoder.app.jobtype import Host, JobType
from transcoder.domain.errors import Refused
from transcoder.jobtypes.transcode import ladder, presets, rules
from transcoder.jobtypes.transcode.payload import TranscodePayload
from transcoder.jobtypes.transcode.pipeline import Pipeline
from transcoder.jobtypes.transcode.presets import Preset
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.jobtypes.transcode.studio import Studio, encoder_capability

__all__ = ["Settings", "job_type"]

DEFAULT_PRESET = "720p"


def job_type(settings: Settings, host: Host) -> JobType[TranscodePayload]:
    """Starts no process. Raises `SetupError` for a presets file that is not right."""
    offered, studio = presets.load(settings), Studio(settings, host)
    pipeline = Pipeline(settings, studio)
    return JobType(
        name="transcode",
        description="Turns video or audio into checked MP4, WebM, HLS, images and subtitles.",
        payload=TranscodePayload,
        start=pipeline.start,
        start_phase="planning",
        steps=pipeline.steps,
        accept=partial(_accept, offered, settings.max_outputs),
        needs=_needs,
        capabilities=studio.capabilities,
        preview=ladder.preview,
        presets=tuple(offered.values()),
    )


def _accept(offered: dict[str, Preset], most: int, payload: TranscodePayload) -> TranscodePayload:
    """Spell a preset out, since a worker may not have the file that defines it."""
    if payload.outputs is not None:
        if payload.preset is not None:
            raise rules.invalid("payload.outputs", "cannot be given together with `payload.preset`")
        payload = replace(payload, outputs=rules.settle(payload.outputs, most, "payload.outputs"))
    else:
        name = DEFAULT_PRESET if payload.preset is None else payload.preset
        if name not in offered:
            raise Refused(
                "unknown_preset",
                f"`preset` must be one of {', '.join(offered)}, and is {name!r}.",
            )
        preset = offered[name]
        payload = replace(
            payload,
            preset=name,
            outputs=preset.outputs,
            speed=payload.speed or preset.speed,
            loudness=preset.loudness if payload.loudness is None else payload.loudness,
        )
    rules.check_times(payload)
    return payload


def _needs(payload: TranscodePayload) -> list[str]:
    return sorted({encoder_capability(name) for name in rules.encoders_for(payload.outputs or ())})
