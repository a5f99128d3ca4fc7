"""Muxes encoded and copied tracks into the one file of a `video` or `audio` output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from transcoder.jobtypes.transcode.encode.audio_decoder import expected_audio
from transcoder.jobtypes.transcode.outputs.base import Entry, OutputRequest, Packaged
from transcoder.jobtypes.transcode.outputs.tracks import (
    AudioInfo,
    VideoInfo,
    audio_info,
    video_info,
)
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback, RedoOutput
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan, VideoRendition
from transcoder.jobtypes.transcode.task import Fragment, TranscodeTask
from transcoder.media import colour
from transcoder.media.ffmpeg.run import UNTAGGED, RunFailed, timeout_factor_for
from transcoder.media.filters.video import clock_options
from transcoder.media.mp4 import boxes, sei, spatial
from transcoder.media.streams import Chapter, Spatial, VideoTrack
from transcoder.media.text import chapters
from transcoder.media.verify.checks import ExpectedVideo, OutputInvalid, check_media, require

# The index goes first, so that playback starts before the download ends.
_FASTSTART = {
    "webm": ("-cues_to_front", "1"),
    "mp4": ("-movflags", "+faststart"),
    "m4a": ("-movflags", "+faststart"),
}
MUX_COST = 0.002  # For each second, in seconds of one core.


class FileEntry(Entry, frozen=True, kw_only=True):
    duration_seconds: float
    video: VideoInfo | None = None
    audio: AudioInfo | None = None


@dataclass(frozen=True)
class Container:
    extension: str
    content_type: str
    holds_chapters: bool = True


async def package_file(
    task: TranscodeTask,
    request: OutputRequest,
    plan: OutputPlan,
    fallback: OutputFallback,
    container: Container,
    max_bytes: int | None = None,
) -> Packaged:
    job, seconds = task.job, task.job.timeline.seconds
    video = plan.copied_video or next(iter(plan.video), None)
    audio = plan.copied_audio or next((each.encoding for each in plan.audio), None)
    parts = task.fragments(plan.video[0]) if plan.video else []
    chapter_list = job.chapters if container.holds_chapters else ()
    try:
        sei_path = task.path(".sei")
        path = await _mux(task, request, plan, parts, container.extension, chapter_list, sei_path)
        had_user_data = bool(plan.copied_video) and await run_sync(_check_copy, path, sei_path, job)
        checks = await check_media(
            task.runner,
            path,
            _expected_video(job, video) if video else None,
            expected_audio(audio, seconds) if audio else None,
            copied=plan.copied_video is not None,
            chapters=len(chapter_list),
        )
    except (RunFailed, OutputInvalid):
        if plan.copied_video or plan.copied_audio:
            raise RedoOutput(replace(fallback, no_copy=True)) from None
        raise
    if max_bytes and (share := (await anyio.Path(path).stat()).st_size / max_bytes) > 1:
        # The margin grows with each try, since an encoder overshoots a very low bit rate.
        earlier = fallback.bit_rate_factors
        factors = (*earlier, 0.95 ** (1 + 2 * len(earlier)) / share)
        raise RedoOutput(OutputFallback(no_copy=True, bit_rate_factors=factors))
    name = f"{request.stem}.{container.extension}"
    entry = FileEntry(
        name=request.stem,
        kind=request.kind,
        path=name,
        bytes=await task.publish(path, name, container.content_type),
        content_type=container.content_type,
        checks=(*checks, "maxBytes") if max_bytes else checks,
        duration_seconds=round(seconds, 3),
        video=video_info(job, video, parts[0].encoder if parts else "copy") if video else None,
        audio=audio_info(job, audio, copied=not plan.audio) if audio else None,
    )
    return Packaged([entry], ["Removed user data from the video stream."] if had_user_data else [])


def _expected_video(job: JobPlan, rendition: VideoRendition) -> ExpectedVideo:
    assert job.source.video is not None
    return ExpectedVideo(
        codec=rendition.encoding.codec,
        size=rendition.size,
        grid=rendition.grid,
        pixel_format="yuv420p10le" if rendition.encoding.keep_hdr else "yuv420p",
        spatial=spatial.kept(job.source.video.track),
    )


def _check_copy(path: Path, sei_path: Path, job: JobPlan) -> bool:
    """Checks every frame of a stream copy, as the probe only sampled. True if it had user SEI."""
    try:
        messages = sei.read(sei_path)
        scale, runs = boxes.frame_durations(path)
    except (boxes.MalformedMp4, FileNotFoundError):
        raise OutputInvalid("the copied video is incomplete") from None
    require(not messages.needed, "its SEI messages cannot be removed")
    shortest = scale * job.timeline.grid.time(1) / 4
    bunched = sum(frames for frames, ticks in runs[:-1] if ticks < shortest)
    require(bunched <= 1, "its frames are bunched")
    return messages.user_data


async def _mux(
    task: TranscodeTask,
    request: OutputRequest,
    plan: OutputPlan,
    parts: Sequence[Fragment],
    extension: str,
    chapter_list: Sequence[Chapter],
    sei_path: Path,
) -> Path:
    """`parts` are the encoded video's. The SEI messages of a copied video go to `sei_path`."""
    source, timeline, path = task.job.source, task.job.timeline, task.path(f".{extension}")
    stored = task.fragments(plan.audio[0])[0].file if plan.audio else None
    audio = stored and await task.context.fetch(stored)
    if audio and not request.has_video and not chapter_list:
        return audio  # The encoder wrote it whole.
    inputs: list[list[str]] = []
    options, side_output = list[str](), list[str]()
    size = sum(part.file.bytes for part in parts if part.file)
    if plan.copied_video or plan.copied_audio:
        inputs.append(task.input.input(*clock_options(timeline.origin)))
        size += source.bytes
    if plan.copied_video and source.video:
        video = ("-map", f"0:{source.video.track.index}")
        filters = ",".join([sei.ONLY_SLICES, *_retag(source.video.track)])
        options += [*video, "-bsf:v", filters, "-tag:v", "avc1"]
        side_output = [*video, "-c", "copy", "-bsf:v", sei.ONLY_SEI, "-f", "data", str(sei_path)]
    elif parts:
        options += ["-map", f"{len(inputs)}:v"]
        inputs.append(["-i", str(await task.join(parts, ".mp4"))])
    if plan.copied_audio:
        options += ["-map", f"0:{source.audios[0].track.index}"]
    elif audio:
        options += ["-map", f"{len(inputs)}:a"]
        inputs.append(["-i", str(audio)])
    if source.audios and (language := source.audios[0].track.language):
        options += ["-metadata:s:a:0", f"language={language}"]
    is_spatial = (
        extension == "mp4" and source.video and spatial.kept(source.video.track) != Spatial()
    )
    if is_spatial:
        options += ["-strict", "unofficial"]  # FFmpeg writes those boxes only then.
    if chapter_list:
        listing, number = anyio.Path(task.path(".txt")), str(len(inputs))
        write = chapters.vorbis_comments if extension in ("opus", "flac") else chapters.ffmetadata
        await listing.write_text(write(chapter_list), "utf-8", "replace")
        inputs.append(["-f", "ffmetadata", "-i", str(listing)])
        options += ["-map_metadata:g", f"{number}:g", "-map_metadata:s", "-1"]
        options += ["-map_chapters", number]
    else:
        options += UNTAGGED
    options += ["-c", "copy", *_FASTSTART.get(extension, ()), "-fflags", "+bitexact", str(path)]
    await task.runner.ffmpeg(
        ["-copyts", *(word for each in inputs for word in each), *side_output, *options],
        watch=lambda done: task.context.progress(min(done.seconds / timeline.seconds, 1) * 0.8),
        timeout_factor=timeout_factor_for(size),  # Moving the index reports no progress.
    )
    if is_spatial:
        # FFmpeg 9 adds Apple's `vexu` box, which holds less and overrides `st3d` and `sv3d`.
        await run_sync(boxes.blank_video_box, path, b"vexu")
    return path


def _retag(track: VideoTrack) -> Iterator[str]:
    """Write into a copied stream the colour tags that it lacks."""
    tags = colour.output_colour(track)
    if replace(track.colour, full_range=False) != tags:
        yield (
            f"h264_metadata=matrix_coefficients={colour.MATRICES[str(tags.matrix)]}"
            f":colour_primaries={colour.PRIMARIES[str(tags.primaries)]}"
            f":transfer_characteristics={colour.TRANSFERS[str(tags.transfer)]}"
        )
