"""Probes the inputs, and remuxes one that FFmpeg cannot decode as it is."""

import dataclasses
import math
from functools import partial
from pathlib import Path
from uuid import uuid4

from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.edits.crop import with_crop
from transcoder.jobtypes.transcode.encode.reconcile import as_decoded
from transcoder.jobtypes.transcode.plan.job import Fallback, InputPlan
from transcoder.jobtypes.transcode.request import TranscodePayload
from transcoder.jobtypes.transcode.toolchain import Toolchain
from transcoder.media.errors import BadImage
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.run import UNTAGGED, RunFailed
from transcoder.media.filters import audio as audio_filters
from transcoder.media.geometry import displayed
from transcoder.media.probe import display
from transcoder.media.probe.decode import decode
from transcoder.media.probe.duration import HEAD_BYTES
from transcoder.media.probe.header import with_shapes
from transcoder.media.probe.prober import Limits, Probe
from transcoder.media.streams import ProbedSource
from transcoder.plugin import Context, Input

_WITHOUT_ORIENTATION = {
    "h264": "h264_metadata=display_orientation=remove",
    "hevc": "filter_units=remove_types=39",  # Prefix SEI NAL units.
}


async def probe_inputs(
    toolchain: Toolchain, context: Context[TranscodePayload], fallback: Fallback
) -> list[InputPlan]:
    """The job's own input, and then each other one that its clips name."""
    source, copy = await _probe(toolchain, context, None, fallback)
    inputs = [InputPlan(source=source, remuxed=await context.save(copy) if copy else None)]
    fields: dict[tuple[Input, bool], str] = {}
    for at, clip in enumerate(context.payload.clips or ()):
        if clip.input:
            fields.setdefault((clip.input, clip.seconds is not None), f"clips[{at}].input")
    for (other, is_image), field in fields.items():
        try:
            if is_image:
                found, copy = await _probe_image(toolchain, context, other, source)
            else:
                found, copy = await _probe(
                    toolchain, context, other, fallback.of_input(len(inputs))
                )
        except JobFailed as error:
            hint = " A still image needs `seconds`." if error.code == "unsupported_media" else ""
            raise JobFailed(error.code, f"`{field}`: {error.reason}{hint}") from None
        except BadImage as fault:
            reason = f"`{field}` {fault}. Only a still image can have `seconds`."
            raise JobFailed("unsupported_media", reason) from None
        remuxed = await context.save(copy) if copy else None
        inputs.append(InputPlan(source=found, remuxed=remuxed, input=other, field=field))
    return inputs


async def _probe_image(
    toolchain: Toolchain, context: Context[TranscodePayload], image: Input, own: ProbedSource
) -> tuple[ProbedSource, Path]:
    # Pillow is loaded on first use.
    from transcoder.media.images.read import read_rgba
    from transcoder.media.probe.still import write_still

    copy, path = context.scratch / f"{uuid4().hex}.png", await context.input(image)
    longest = math.ceil(max(displayed(own.video.track))) if own.video else 1
    decoded = await read_rgba(await toolchain.runner(context), path, toolchain.settings.max_pixels)
    return await run_sync(write_still, decoded, copy, longest), copy


async def _probe(
    toolchain: Toolchain,
    context: Context[TranscodePayload],
    other: Input | None,
    fallback: Fallback,
) -> tuple[ProbedSource, Path | None]:
    """The stream info, and the remuxed copy that it describes if one was made.

    `crop` and `audioTracks` apply only to the job's own input, for which `other` is None.
    """
    settings, payload = toolchain.settings, context.payload
    file = context.inputs[other].file if other else context.input_file
    is_whole = not (payload.trim or payload.clips)
    input = await toolchain.open(context, file)
    # While a file opens, its own time limit must come before the stall watchdog's.
    stall_seconds = max(settings.stall_seconds, 2 * settings.probe_seconds)
    runner = dataclasses.replace(input.runner, stall_seconds=stall_seconds)
    probe = Probe(
        reader=dataclasses.replace(input, runner=runner),
        capabilities=(await toolchain.ffmpeg()).capabilities,
        limits=Limits(
            pixels=settings.max_pixels,
            seconds=settings.max_duration_seconds,
            tracks=settings.max_tracks,
            probe_seconds=settings.probe_seconds,
        ),
        head=await context.read(file, 0, HEAD_BYTES),
        read=partial(context.read, file),
        scratch=context.scratch,
        size=file.bytes,
        allow_partial=payload.allow_partial,
        scan_all=fallback.scan_all,
        # Chunks find a transport stream's discontinuities only if they cover all of it.
        trust_timestamps=is_whole and any(each.has_video for each in payload.outputs or ()),
        audio_tracks=() if other else payload.audio_tracks or (),
    )
    source = await probe.run()
    input, stored, remuxed = input.as_probed(source), source.video, None
    if source.discontinuities or fallback.strip_orientation:
        remuxed, source = await _remux(probe, input, source, fallback)
    source = as_decoded(source, fallback)
    if not (stored and (video := source.video)):
        return source, remuxed
    if fallback.scan_display or display.may_change_display(source):
        copy = dataclasses.replace(input, location=str(remuxed)) if remuxed else None
        every_frame = fallback.scan_display or stored.track.oriented_by_frames
        video = await display.with_display_formats(
            input, stored.track.index, video, copy, every_frame
        )
    if fallback.new_shapes:
        video = replace(video, track=with_shapes(video.track, fallback.new_shapes))
    probe.limit_pixels(video.track)
    reader = dataclasses.replace(input, location=str(remuxed)) if remuxed else input
    return await with_crop(
        reader, replace(source, video=video), None if other else payload.crop
    ), remuxed


async def _remux(
    probe: Probe, input: MediaInput, source: ProbedSource, fallback: Fallback
) -> tuple[Path, ProbedSource]:
    """FFmpeg corrects discontinuities equally in all tracks only if it reads them all in order."""
    path = probe.scratch / f"{uuid4().hex}.nut"
    arguments = input.input("-fflags", "+genpts")
    if source.video:
        arguments += ["-map", f"0:{source.video.track.index}", "-c:v", "copy"]
        if fallback.strip_orientation:
            arguments += ["-bsf:v", _WITHOUT_ORIENTATION.get(source.video.track.codec, "null")]
    for at, each in enumerate(source.audios):
        arguments += ["-map", f"0:{each.track.index}"]
        arguments += [f"-filter:a:{at}", audio_filters.normalize(each.track)]
        arguments += [f"-metadata:s:a:{at}", f"language={each.track.language or 'und'}"]
    try:
        await input.runner.ffmpeg(
            [*arguments, "-c:a", audio_filters.NORMALIZED_CODEC, *UNTAGGED, str(path)]
        )
    except RunFailed:
        for part in (source.video, *source.audios):
            if part and (await decode(input, part.track.index, None, None)).had_errors:
                raise JobFailed("input_damaged", "The file's timestamps are damaged.") from None
        raise
    reader = dataclasses.replace(input, location=str(path))
    tracks = tuple(range(1, len(probe.audio_tracks) + 1))
    copy = await dataclasses.replace(
        probe, reader=reader, scan_all=True, allow_partial=True, audio_tracks=tracks
    ).run()
    video = copy.video
    if video and source.video:  # The copy's container keeps less of the track's description.
        track = replace(source.video.track, index=video.track.index)
        track = replace(track, telecined=video.track.telecined, captions=video.track.captions)
        video = replace(video, track=track)
    remuxed = replace(source, video=video, audios=copy.audios, has_outliers=copy.has_outliers)
    return path, remuxed
