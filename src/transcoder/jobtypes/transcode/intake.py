"""Learns what an input is, first mending a clock that jumps."""

import dataclasses
from functools import partial

from msgspec.structs import replace

from transcoder.app.context import Context
from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.frames import UNTAGGED
from transcoder.jobtypes.transcode.payload import TranscodePayload
from transcoder.jobtypes.transcode.recipe import Lessons
from transcoder.jobtypes.transcode.reconciling import as_decoded
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.media.ffmpeg.run import RunFailed
from transcoder.media.filters import audio as audio_filters
from transcoder.media.probe import display
from transcoder.media.probe.decode import decode
from transcoder.media.probe.duration import HEAD_BYTES
from transcoder.media.probe.header import with_shapes
from transcoder.media.probe.prober import Limits, Probe
from transcoder.media.streams import Source

_WITHOUT_ORIENTATION = {
    "h264": "h264_metadata=display_orientation=remove",
    "hevc": "filter_units=remove_types=39",  # All SEI that precedes a video.
}


async def examine(bench: Bench, settings: Settings, lessons: Lessons) -> tuple[Bench, Source]:
    """The source, and a bench that reads it. One that `jumps` is read from this task's copy."""
    payload = bench.context.payload
    # While a file opens, its own time limit must come before the watchdog's.
    patient = max(settings.stall_seconds, 2 * settings.probe_seconds)
    probe = Probe(
        reader=bench.with_runner(dataclasses.replace(bench.runner, stall_seconds=patient)).source,
        capabilities=bench.capabilities,
        limits=Limits(
            pixels=settings.max_pixels,
            seconds=settings.max_duration_seconds,
            tracks=settings.max_tracks,
            probe_seconds=settings.probe_seconds,
        ),
        head=await _read(bench.context, 0, HEAD_BYTES),
        read=partial(_read, bench.context),
        scratch=bench.context.scratch,
        size=bench.context.input.bytes,
        allow_partial=payload.allow_partial,
        scan_all=lessons.scan_all,
        # Chunks prove a broadcast's clock as they go, which takes chunks over the whole of it.
        trust_clock=not payload.trim
        and any(wish.kind in ("video", "hls") for wish in payload.outputs or ()),
    )
    source = await probe.run()
    bench = bench.reading(source)
    original, stored = bench.source, source.video
    if is_remuxed(source, lessons):
        bench, source = await _mended(bench, probe, source, lessons)
    source = as_decoded(source, lessons)
    if stored and source.video and (lessons.scan_views or display.may_change_display(source)):
        copy = bench.source if is_remuxed(source, lessons) else None
        every_frame = lessons.scan_views or stored.track.oriented_by_frames
        video = await display.with_display_formats(
            original, stored.track.index, source.video, copy, every_frame
        )
        probe.limit_pixels(video.track)
        source = replace(source, video=video)
    if source.video and lessons.shapes:
        track = with_shapes(source.video.track, lessons.shapes)
        probe.limit_pixels(track)
        source = replace(source, video=replace(source.video, track=track))
    return bench, source


def is_remuxed(source: Source, lessons: Lessons) -> bool:
    return source.jumps or lessons.strip_orientation


async def _read(context: Context[TranscodePayload], start: int, end: int) -> bytes:
    async def read() -> bytes:
        blocks = context.storage.read(context.input.key, start, min(end, context.input.bytes))
        return b"".join([block async for block in blocks])

    return await retry_outages(read)


async def _mended(
    bench: Bench, probe: Probe, source: Source, lessons: Lessons
) -> tuple[Bench, Source]:
    """FFmpeg closes the jumps alike for every track, but only while it reads them all in order."""
    path = bench.path(".nut")
    arguments = bench.source.input("-fflags", "+genpts")
    if source.video:
        arguments += ["-map", f"0:{source.video.track.index}", "-c:v", "copy"]
        if lessons.strip_orientation:
            arguments += ["-bsf:v", _WITHOUT_ORIENTATION.get(source.video.track.codec, "null")]
    for at, each in enumerate(source.audios):
        arguments += [
            "-map",
            f"0:{each.track.index}",
            f"-filter:a:{at}",
            audio_filters.normalize(each.track),
        ]
        arguments += [f"-metadata:s:a:{at}", f"language={each.track.language or 'und'}"]
    try:
        await bench.runner.ffmpeg(
            [*arguments, "-c:a", audio_filters.NORMALIZED_CODEC, *UNTAGGED, str(path)]
        )
    except RunFailed:
        for part in (source.video, *source.audios):
            if part and (await decode(bench.source, part.track.index, None, None)).complained:
                raise JobFailed("input_damaged", "The file's timestamps are damaged.") from None
        raise
    reader = dataclasses.replace(bench.source, location=str(path))
    copy = await dataclasses.replace(probe, reader=reader, scan_all=True, allow_partial=True).run()
    video = copy.video
    if video and source.video:  # The copy's container keeps less of the track's description.
        track = replace(source.video.track, index=video.track.index)
        track = replace(track, telecined=video.track.telecined, captions=video.track.captions)
        video = replace(video, track=track)
    mended = replace(source, video=video, audios=copy.audios, has_outliers=copy.has_outliers)
    return dataclasses.replace(bench, source=reader), mended
