"""Encodes one stretch of the video, for every rendition and storyboard at once."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from loguru import logger

from transcoder.concurrency.task_group import gather
from transcoder.domain.errors import AttemptFailed
from transcoder.domain.work import Part, Publication, StoredFile
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.frames import cut_of, diagnosed, render, review
from transcoder.jobtypes.transcode.recipe import (
    EncodedChunk,
    Piece,
    Recipe,
    Rendition,
    Rethink,
    Storyboard,
    Stretch,
)
from transcoder.jobtypes.transcode.reconciling import reconcile_video
from transcoder.jobtypes.transcode.segments import Track, check_ends, publish_segments
from transcoder.media.codecs import video as encoders
from transcoder.media.colour import delivered
from transcoder.media.ffmpeg import hardware
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.log import Log
from transcoder.media.filters.video import Chunk, FilterOutput
from transcoder.media.mp4 import boxes, fragments, spatial
from transcoder.media.probe.seek import byte_range
from transcoder.media.verify.accounting import VideoAccount
from transcoder.media.verify.checks import OutputInvalid, require

_FRAGMENT_FRAMES = 300
_OPENING_NICENESS = 2


@dataclass(frozen=True)
class _Encoded:
    log: Log
    account: VideoAccount
    tracks: Sequence[Track | None]
    thumbnails: Sequence[Path | None]


async def encode_chunk(bench: Bench, recipe: Recipe, stretch: Stretch) -> Part:
    grids = [recipe.timeline.grid, *(rendition.grid for rendition in recipe.renditions)]
    end = stretch.end.exact if stretch.end else max(grid.time(grid.frames) for grid in grids)
    threads = bench.context.threads()
    if recipe.ladder and not stretch.start.exact and not bench.alone:
        # A viewer is waiting for this one, so it goes ahead of the chunks beside it.
        bench = bench.with_runner(dataclasses.replace(bench.runner, niceness=_OPENING_NICENESS))
        threads = bench.cores
    bytes_read = await _prove_clock(bench, recipe, stretch)
    cut = await cut_of(bench, recipe, stretch.start.exact, end, is_last=stretch.end is None)
    async with diagnosed(bench, recipe, cut):
        encoded = await _encode_somehow(bench, recipe, cut, threads)
    damaged = await review(bench, recipe, cut, encoded.log)

    files: list[Publication] = []
    pieces = await gather(
        *(
            partial(_store, bench, recipe, rendition, track, files)
            for rendition, track in zip(recipe.renditions, encoded.tracks, strict=True)
        )
    )
    thumbnails: list[StoredFile | None] = [
        await bench.keep(path) if path else None for path in encoded.thumbnails
    ]
    chunk = EncodedChunk(
        stretch=stretch,
        pieces=tuple(pieces),
        thumbnails=tuple(thumbnails),
        byte_range=bytes_read,
        damaged=damaged,
        account=encoded.account,
    )
    return Part(chunk, files)


async def _prove_clock(
    bench: Bench, recipe: Recipe, stretch: Stretch
) -> tuple[int | None, int | None]:
    """A broadcast that was only sampled may reset its clock anywhere. Each chunk reads its part."""
    source, timeline = recipe.source, recipe.timeline
    if source.scanned or source.container != "mpegts" or not source.video:
        return None, None
    start = timeline.origin + float(stretch.start) if stretch.start.exact else None
    end = timeline.origin + float(stretch.end) if stretch.end else None
    found = await byte_range(bench.source, source.video.track.index, start, end)
    if found.jumps:
        raise Rethink(recipe.lessons, scan_all=True)
    return found.first, found.after


async def _encode_somehow(bench: Bench, recipe: Recipe, cut: Chunk, threads: int) -> _Encoded:
    """Hardware that fails gives way to software, at no cost to the job's retries."""
    accelerator = bench.accelerator
    if accelerator and accelerator.can_decode(cut.video.track) and not recipe.lessons.software:
        try:
            return await _encode(bench, recipe, cut, threads, accelerator)
        except AttemptFailed as error:
            logger.warning("Decoding in software, since {} failed: {}", accelerator.family, error)
    try:
        return await _encode(bench, recipe, cut, threads, None)
    except AttemptFailed:
        if any(r.encoding.encoder not in encoders.SOFTWARE.values() for r in recipe.renditions):
            raise Rethink(recipe.lessons, software=True) from None  # Chunks cannot mix encoders.
        raise


async def _encode(
    bench: Bench, recipe: Recipe, cut: Chunk, threads: int, accelerator: Accelerator | None
) -> _Encoded:
    grid, outputs = recipe.timeline.grid, []
    videos = [bench.path(".mp4") if cut.frames(r.grid) else None for r in recipe.renditions]
    for at, (rendition, path) in enumerate(zip(recipe.renditions, videos, strict=True)):
        if path:
            outputs.append(_video_output(cut, rendition, f"v{at}", path, threads))
    counts = [_thumbnail_count(cut.frames(grid), board) for board in recipe.storyboards]
    sheets = [bench.path(".rgb") if count else None for count in counts]
    for at, (board, path) in enumerate(zip(recipe.storyboards, sheets, strict=True)):
        if path:
            tap = FilterOutput(
                label=f"b{at}", grid=grid, size=board.size, every=board.every, then="format=rgb24"
            )
            outputs.append((tap, ["-f", "rawvideo", str(path)]))
    if not outputs:
        return _Encoded(Log(), VideoAccount(), [None] * len(videos), sheets)

    leading = outputs[0][0]  # FFmpeg counts the frames of its first output.
    total = max(1, len(cut.frames(leading.grid)) / leading.every)
    log, account = await render(
        bench,
        recipe,
        cut,
        outputs,
        threads=threads,
        watch=lambda progress: bench.progress(min(progress.frames / total, 1) * 0.98),
        accelerator=accelerator,
        before=hardware.device_options([r.encoding.encoder for r in recipe.renditions]),
    )
    await reconcile_video(bench, recipe, account)
    for board, count, path in zip(recipe.storyboards, counts, sheets, strict=True):
        if path:
            size = (await anyio.Path(path).stat()).st_size if await anyio.Path(path).exists() else 0
            require(size == count * board.size.area * 3, "thumbnails are missing")
    tracks = [
        await run_sync(_read_track, path, rendition, cut) if path else None
        for rendition, path in zip(recipe.renditions, videos, strict=True)
    ]
    return _Encoded(log, account, tracks, sheets)


def _thumbnail_count(frames: range, board: Storyboard) -> int:
    return math.ceil(frames.stop / board.every) - math.ceil(frames.start / board.every)


def _ticks(rendition: Rendition) -> tuple[int, int]:
    """A time scale in which a frame lasts a whole number of ticks, and that number."""
    rate = rendition.grid.rate
    factor = math.ceil(12_000 / rate.numerator)
    return rate.numerator * factor, rate.denominator * factor


def _video_output(
    cut: Chunk, rendition: Rendition, label: str, path: Path, threads: int
) -> tuple[FilterOutput, list[str]]:
    track, encoding, size = cut.video.track, rendition.encoding, rendition.size
    tap = FilterOutput(
        label=label,
        grid=rendition.grid,
        size=size,
        keep_hdr=encoding.keep_hdr,
        captions=encoding.captions,
        then=hardware.upload_filter(encoding.encoder),
    )
    colour = delivered(track, encoding.keep_hdr)
    return tap, [
        *encoders.arguments(
            encoding, size, rendition.grid.rate, colour, track.hdr_metadata, threads
        ),
        *(*fragments.MUXER, "-video_track_timescale", str(_ticks(rendition)[0]), str(path)),
    ]


def _read_track(path: Path, rendition: Rendition, cut: Chunk) -> Track:
    """Check that the file has each of the cut's frames once, in the size and the order planned."""
    (scale, ticks), encoding = _ticks(rendition), rendition.encoding
    frames = cut.frames(rendition.grid)
    tags = spatial.sample_entry_boxes(cut.video.track, rendition.size)
    try:
        read = fragments.read(path)
        header = boxes.video_init_segment(
            read.header, encoding.delay * ticks, encoding.keep_hdr, tags
        )
        size, own_scale = boxes.video_size(header), boxes.timescale(header)
        boxes.codecs(header)
    except boxes.MalformedMp4:
        raise OutputInvalid("the encoded video is incomplete") from None
    samples = read.samples
    require(len(samples) == len(frames), f"it has {len(samples)} frames instead of {len(frames)}")
    require(size == (rendition.size.width, rendition.size.height), "it has the wrong size")
    start = samples[0].shown
    shown = sorted(sample.shown - start for sample in samples)
    require(
        own_scale == scale and all(time == n * ticks for n, time in enumerate(shown)),
        "its frames are off the planned grid",
    )
    require(
        all(s.shown - start >= (n - encoding.delay) * ticks for n, s in enumerate(samples)),
        "its frames are reordered too far",
    )
    keys = range(0, len(samples), encoding.keyframe_interval) if encoding.segmented else [0]
    require(
        all(samples[n].key and samples[n].shown - start == n * ticks for n in keys),
        "its keyframes are not where they were planned",
    )
    shift = (frames.start + encoding.delay) * ticks - start
    return Track(path, header, samples, frames.start, ticks, shift)


async def _store(
    bench: Bench,
    recipe: Recipe,
    rendition: Rendition,
    track: Track | None,
    files: list[Publication],
) -> Piece | None:
    if track is None:
        return None
    ladder, stop = recipe.ladder, track.first + len(track.samples)
    if rendition.folder and ladder:
        first = track.first // ladder.segment_frames
        last = ladder.segments if stop == ladder.grid.frames else stop // ladder.segment_frames
        cuts = [ladder.boundary(segment) for segment in range(first, last + 1)]
        await check_ends(bench, track, cuts, ends=last == ladder.segments)
        folder = f"{ladder.name}/{rendition.folder}"
        return await publish_segments(bench, track, cuts, first, folder, "video", files)
    path = bench.path(".m4s")
    cuts = [*range(track.first, stop, _FRAGMENT_FRAMES), stop]
    await run_sync(track.write, path, list(pairwise(cuts)))
    await anyio.Path(track.path).unlink()
    return track.piece(file=await bench.keep(path))
