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
from transcoder.media import sound, views
from transcoder.media.decoding import decode
from transcoder.media.header import with_shapes
from transcoder.media.probe import Limits, Probe
from transcoder.media.process import RunFailed
from transcoder.media.promises import HEAD_BYTES
from transcoder.media.source import Source

_WITHOUT_ORIENTATION = {
    "h264": "h264_metadata=display_orientation=remove",
    "hevc": "filter_units=remove_types=39",  # All SEI that precedes a picture.
}


async def examine(bench: Bench, settings: Settings, lessons: Lessons) -> tuple[Bench, Source]:
    """The source, and a bench that reads it. One that `jumps` is read from this task's copy."""
    payload = bench.context.payload
    # While a file opens, its own time limit must come before the watchdog's.
    patient = max(settings.stall_seconds, 2 * settings.probe_seconds)
    probe = Probe(
        reader=bench.with_runner(dataclasses.replace(bench.runner, stall_seconds=patient)).source,
        toolchain=bench.toolchain,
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
    original, stored = bench.source, source.picture
    if is_remuxed(source, lessons):
        bench, source = await _mended(bench, probe, source, lessons)
    source = as_decoded(source, lessons)
    if stored and source.picture and (lessons.scan_views or views.may_change_view(source)):
        copy = bench.source if is_remuxed(source, lessons) else None
        every_frame = lessons.scan_views or stored.track.oriented_by_frames
        picture = await views.with_views(
            original, stored.track.index, source.picture, copy, every_frame
        )
        probe.limit_pixels(picture.track)
        source = replace(source, picture=picture)
    if source.picture and lessons.shapes:
        track = with_shapes(source.picture.track, lessons.shapes)
        probe.limit_pixels(track)
        source = replace(source, picture=replace(source.picture, track=track))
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
    if source.picture:
        arguments += ["-map", f"0:{source.picture.track.index}", "-c:v", "copy"]
        if lessons.strip_orientation:
            arguments += ["-bsf:v", _WITHOUT_ORIENTATION.get(source.picture.track.codec, "null")]
    for at, each in enumerate(source.sounds):
        arguments += ["-map", f"0:{each.track.index}", f"-filter:a:{at}", sound.steady(each.track)]
        arguments += [f"-metadata:s:a:{at}", f"language={each.track.language or 'und'}"]
    try:
        await bench.runner.ffmpeg([*arguments, "-c:a", sound.STEADY_CODEC, *UNTAGGED, str(path)])
    except RunFailed:
        for part in (source.picture, *source.sounds):
            if part and (await decode(bench.source, part.track.index, None, None)).complained:
                raise JobFailed("input_damaged", "The file's timestamps are damaged.") from None
        raise
    reader = dataclasses.replace(bench.source, location=str(path))
    copy = await dataclasses.replace(probe, reader=reader, scan_all=True, allow_partial=True).run()
    picture = copy.picture
    if picture and source.picture:  # The copy's container keeps less of the track's description.
        track = replace(source.picture.track, index=picture.track.index)
        track = replace(track, telecined=picture.track.telecined, captions=picture.track.captions)
        picture = replace(picture, track=track)
    mended = replace(source, picture=picture, sounds=copy.sounds, strays=copy.strays)
    return dataclasses.replace(bench, source=reader), mended
