"""Joins encoded and copied tracks into a `video` or `audio` output, and checks it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.domain.work import Publication
from transcoder.jobtypes.transcode import audios
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.copying import own_grid
from transcoder.jobtypes.transcode.facts import picture_facts, sound_facts
from transcoder.jobtypes.transcode.frames import UNTAGGED
from transcoder.jobtypes.transcode.outputs import MovieOutput, PictureFacts
from transcoder.jobtypes.transcode.recipe import (
    EncodedChunk,
    Mixes,
    Movie,
    Recipe,
    Rendition,
    Rethink,
)
from transcoder.media import colour
from transcoder.media.codecs.audio import AudioEncoding, audio_encoding
from transcoder.media.codecs.video import VideoEncoding
from transcoder.media.ffmpeg.run import RunFailed, timeout_factor_for
from transcoder.media.filters.video import clock_options
from transcoder.media.mp4 import boxes, sei, spatial
from transcoder.media.streams import Spatial, VideoTrack
from transcoder.media.text import chapters
from transcoder.media.verify.checks import ExpectedVideo, OutputInvalid, check_media, require

_INDEX_FIRST = {
    "webm": ("-cues_to_front", "1"),
    "mp4": ("-movflags", "+faststart"),
    "m4a": ("-movflags", "+faststart"),
}


async def assemble_movie(
    bench: Bench,
    recipe: Recipe,
    movie: Movie,
    chunks: Sequence[EncodedChunk],
    mixes: Mixes | None,
    files: list[Publication],
    corrections: list[str],
) -> MovieOutput:
    rendition, mix = _rendition(recipe, movie), _mix(recipe, movie)
    seconds, copies = recipe.timeline.seconds, movie.copies_picture or movie.copies_sound
    video = None
    if rendition and recipe.source.video:
        video = ExpectedVideo(
            codec=rendition.encoding.codec,
            size=rendition.size,
            grid=rendition.grid,
            pixel_format="yuv420p10le" if rendition.encoding.keep_hdr else "yuv420p",
            spatial=spatial.kept(recipe.source.video.track),
        )
    try:
        removed = bench.path(".sei")
        path = await _mux(bench, recipe, movie, chunks, mixes, removed)
        if movie.copies_picture and await run_sync(_check_copy, path, removed, recipe):
            corrections.append("Removed user data from the video stream.")
        checks = await check_media(
            bench.runner,
            path,
            video,
            audios.expected(mix, seconds) if mix else None,
            copied=movie.copies_picture,
            chapters=len(recipe.chapters) if movie.has_chapters else 0,
        )
    except (RunFailed, OutputInvalid):
        if copies:
            raise Rethink(recipe.lessons, no_copy=True) from None
        raise
    if movie.max_bytes:
        _hold_to_size(recipe, movie, (await anyio.Path(path).stat()).st_size / movie.max_bytes)
        checks = (*checks, "maxBytes")
    file, size = await bench.publish(path, f"{movie.name}.{movie.extension}", movie.content_type)
    files.append(file)
    return MovieOutput(
        name=movie.name,
        kind=movie.kind,
        path=file.path,
        bytes=size,
        content_type=movie.content_type,
        checks=checks,
        duration_seconds=round(seconds, 3),
        video=PictureFacts(**picture_facts(recipe, rendition)) if rendition else None,
        audio=sound_facts(recipe, mix, movie.copies_sound) if mix else None,
    )


def _check_copy(path: Path, removed: Path, recipe: Recipe) -> bool:
    """Checks all of a copied video, of which the probe saw samples. True if it had user data."""
    try:
        messages = sei.read(removed)
        scale, runs = boxes.frame_durations(path)
    except (boxes.MalformedMp4, FileNotFoundError):
        raise OutputInvalid("the copied video is incomplete") from None
    require(not messages.needed, "its SEI messages cannot be removed")
    shortest = scale * recipe.timeline.grid.time(1) / 4
    bunched = sum(frames for frames, ticks in runs[:-1] if ticks < shortest)
    require(bunched <= 1, "its frames are bunched")
    return messages.user_data


def _hold_to_size(recipe: Recipe, movie: Movie, share: float) -> None:
    if share > 1:
        squeezes = recipe.lessons.squeezes
        earlier = squeezes.get(movie.name, ())
        # Each miss aims lower, since an encoder near its floor gives back less than is asked.
        cuts = (*earlier, 0.95 ** (1 + 2 * len(earlier)) / share)
        raise Rethink(recipe.lessons, squeezes={**squeezes, movie.name: cuts})


def _rendition(recipe: Recipe, movie: Movie) -> Rendition | None:
    if movie.copies_picture and recipe.source.video:
        return Rendition(
            size=recipe.source.video.track.shape.size,
            grid=own_grid(recipe.source.video, recipe.timeline.grid),
            encoding=VideoEncoding(codec="h264", encoder="copy", keyframe_interval=0),
        )
    return None if movie.rendition is None else recipe.renditions[movie.rendition]


def _mix(recipe: Recipe, movie: Movie) -> AudioEncoding | None:
    if movie.copies_sound:
        return audio_encoding(recipe.source.audios[0].track, "aac")
    return None if movie.mix is None else recipe.mixes[movie.mix]


async def _mux(
    bench: Bench,
    recipe: Recipe,
    movie: Movie,
    chunks: Sequence[EncodedChunk],
    mixes: Mixes | None,
    removed: Path,
) -> Path:
    """The SEI messages of a copied video go to `removed` instead."""
    source, path = recipe.source, bench.path(f".{movie.extension}")
    audio = await bench.fetch(mixes.files[movie.mix]) if mixes and movie.mix is not None else None
    has_chapters = movie.has_chapters and bool(recipe.chapters)
    if audio and movie.kind == "audio" and not has_chapters:
        return audio  # The encoder wrote it whole.
    inputs: list[list[str]] = []
    options: list[str] = []
    size, side_output = 0, []
    if movie.copies_picture or movie.copies_sound:
        inputs.append(bench.source.input(*clock_options(recipe.timeline.origin)))
        size += source.bytes
    if movie.copies_picture and source.video:
        video = ("-map", f"0:{source.video.track.index}")
        filters = ",".join([sei.ONLY_PICTURES, *_retag(source.video.track)])
        options += [*video, "-bsf:v", filters, "-tag:v", "avc1"]
        side_output = [*video, "-c", "copy", "-bsf:v", sei.ONLY_SEI, "-f", "data", str(removed)]
    if movie.rendition is not None:
        pieces = [piece for chunk in chunks if (piece := chunk.pieces[movie.rendition])]
        require(pieces and pieces[0].header, "the first chunk is missing")
        stored = [piece.file for piece in pieces if piece.file]
        joined = await bench.join(pieces[0].header, stored, ".mp4")
        options += ["-map", f"{len(inputs)}:v"]
        inputs.append(["-i", str(joined)])
        size += sum(file.bytes for file in stored)
    if movie.copies_sound:
        options += ["-map", f"0:{source.audios[0].track.index}"]
    elif audio:
        options += ["-map", f"{len(inputs)}:a"]
        inputs.append(["-i", str(audio)])
    if (movie.copies_sound or audio) and (language := source.audios[0].track.language):
        options += ["-metadata:s:a:0", f"language={language}"]
    is_spatial = source.video and spatial.kept(source.video.track) != Spatial()
    writes_boxes = is_spatial and (movie.kind, movie.extension) == ("video", "mp4")
    if writes_boxes:
        options += ["-strict", "unofficial"]  # FFmpeg writes those boxes only then.
    if has_chapters:
        listing, number = anyio.Path(bench.path(".txt")), str(len(inputs))
        write = (
            chapters.vorbis_comments if movie.extension in ("opus", "flac") else chapters.ffmetadata
        )
        await listing.write_text(write(recipe.chapters), "utf-8", "replace")
        inputs.append(["-f", "ffmetadata", "-i", str(listing)])
        options += [
            "-map_metadata:g",
            f"{number}:g",
            "-map_metadata:s",
            "-1",
            "-map_chapters",
            number,
        ]
    else:
        options += UNTAGGED
    # The index goes first, so that playback starts before the download ends.
    front = _INDEX_FIRST.get(movie.extension, ())
    seconds = recipe.timeline.seconds
    await bench.runner.ffmpeg(
        [
            *("-copyts", *(word for each in inputs for word in each), *side_output),
            *(*options, "-c", "copy", *front, "-fflags", "+bitexact", str(path)),
        ],
        watch=(lambda done: bench.progress(min(done.seconds / seconds, 1) * 0.8))
        if movie.rendition is None
        else None,
        timeout_factor=timeout_factor_for(
            size
        ),  # Moving the index to the front reports no progress.
    )
    if writes_boxes:
        # FFmpeg 9 adds Apple's box, which says less and overrides the others when it is read.
        await run_sync(boxes.blank_video_box, path, b"vexu")
    return path


def _retag(track: VideoTrack) -> Iterator[str]:
    """Write into a copied stream the colour tags that it lacks."""
    tags = colour.delivered(track)
    if replace(track.colour, full_range=False) != tags:
        yield (
            f"h264_metadata=matrix_coefficients={colour.MATRICES[str(tags.matrix)]}"
            f":colour_primaries={colour.PRIMARIES[str(tags.primaries)]}"
            f":transfer_characteristics={colour.TRANSFERS[str(tags.transfer)]}"
        )
