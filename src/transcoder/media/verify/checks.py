"""Checks an output against its plan, since FFmpeg can exit 0 after writing a bad file."""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio

from transcoder.concurrency.task_group import gather
from transcoder.domain.errors import AttemptFailed
from transcoder.media.codecs.audio import AAC_FRAME
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.log import LogFlag
from transcoder.media.ffmpeg.run import Runner
from transcoder.media.probe import packets
from transcoder.media.probe.decode import decode
from transcoder.media.probe.header import Json, number, read_header
from transcoder.media.streams import AudioTrack, Header, Size, Spatial, VideoTrack
from transcoder.media.timeline import FrameGrid

_SLACK_SECONDS = 0.1  # An audio codec pads its last frame.
_EDGE_SECONDS = 0.1
_COPY_DECODED_SECONDS = 15  # Stream-copied video up to this long is decoded in full.
_INTERLEAVE_SECONDS = 1.1  # One track may be read this far before the other starts.
_FRAMES = "frame=media_type,best_effort_timestamp_time,width,height"


class OutputInvalid(AttemptFailed):
    def __init__(self, fault: str) -> None:
        super().__init__("output_invalid", f"The result failed its check: {fault}.")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise OutputInvalid(fault)


@dataclass(frozen=True, kw_only=True)
class ExpectedVideo:
    codec: str
    size: Size
    grid: FrameGrid
    pixel_format: str = "yuv420p"
    spatial: Spatial = field(default_factory=Spatial)


@dataclass(frozen=True, kw_only=True)
class ExpectedAudio:
    codec: str
    channels: int
    sample_rate: int
    seconds: float


async def check_media(
    runner: Runner,
    path: Path,
    video: ExpectedVideo | None,
    audio: ExpectedAudio | None,
    *,
    copied: bool = False,
    chapters: int = 0,
) -> tuple[str, ...]:
    """Return the names of the checks passed, or raise `OutputInvalid`."""
    require(await anyio.Path(path).is_file(), "no file was written")
    ends = [*([video.grid.seconds] if video else []), *([audio.seconds] if audio else [])]
    frame = float(video.grid.time(1)) if video else 0
    opening, last = _INTERLEAVE_SECONDS + 5 * frame, min(ends) - _EDGE_SECONDS - frame
    edges = ("-read_intervals", f"%+{opening:.3f},{last:.3f}%")
    whole = last < 2 * opening or (copied and last < _COPY_DECODED_SECONDS)
    reader = MediaInput(runner, str(path))
    options = ["-show_format", "-show_streams", "-show_chapters", "-show_entries", _FRAMES]
    options += ["-skip_loop_filter", "all", "-threads", "2", *(() if whole else edges)]
    probes: list[Any] = [lambda: reader.report(*options)]
    if video and copied and not whole:
        probes.append(lambda: _check_keyframes(reader, video.size))
    (report, finished), *_ = await gather(*probes)
    require(finished.status == 0 and report, "it cannot be opened")
    header = read_header(report, ())
    require(len(header.chapters) == chapters, "it has the wrong chapters")
    chapter_tracks = bool(chapters) and header.container == "mov"
    found = (len(header.videos), len(header.audios), header.tracks - chapter_tracks)
    require(found == (bool(video), bool(audio), len(ends)), "it has the wrong tracks")
    require(not header.private_tags, "it carries the source's tags")
    seconds = header.seconds or 0
    require(
        abs(seconds - max(ends)) <= _SLACK_SECONDS,
        f"it lasts {seconds:.2f} s instead of {max(ends):.2f} s",
    )
    if video:
        await _check_video(reader, header, header.videos[0], video)
        slack = frame / 2 + (_SLACK_SECONDS if copied else 0)
        _check_edges(report, "video", video.grid.seconds - frame, slack)
        sizes = {(f.get("width"), f.get("height")) for f in _frames(report, "video")}
        require(sizes == {(video.size.width, video.size.height)}, "its size is not steady")
    if audio:
        _check_audio(header.audios[0], audio)
        _check_edges(report, "audio", audio.seconds, 2 * _SLACK_SECONDS)
    # Seeking into a stream-copied open GOP logs harmless decoder errors.
    log = finished.log
    damaged = LogFlag.CORRUPT in log.flags if copied and not whole else log.shows_damage
    require(not damaged, "it does not decode cleanly")
    return ("streams", *(("size", "frames") if video else ()), "duration", "decodes")


async def _check_video(
    reader: MediaInput, header: Header, track: VideoTrack, expected: ExpectedVideo
) -> None:
    require(
        (track.codec, track.pixel_format) == (expected.codec, expected.pixel_format),
        f"its video is {track.codec} {track.pixel_format}",
    )
    require(track.shape.size == expected.size, f"it is {track.shape.size}, not {expected.size}")
    plain = track.shape.sar.exact == 1 and not track.rotation and not track.mirrored
    require(plain and not track.interlacing, "its video would be shown askew")
    found, wanted = (
        (s.stereo, s.inverted, bool(s.projection)) for s in (track.spatial, expected.spatial)
    )
    require(found == wanted, "it has the wrong stereo or 360-degree tags")
    frames = track.stated_packets
    if header.container != "mov":  # Only MP4 lists its frames.
        scan = packets.Scan()
        await reader.listing(packets.ENTRIES, scan.add)
        frames = scan.tracks[track.index].count
    require(
        frames == expected.grid.frames, f"it has {frames} frames instead of {expected.grid.frames}"
    )


async def _check_keyframes(reader: MediaInput, size: Size) -> None:
    """A size can change only at a keyframe."""
    decoded = await decode(reader, 0, None, None, "-skip_frame", "nokey", "-threads", "2")
    require({shape.size for shape in decoded.shapes} == {size}, "its size is not steady")


def _check_audio(track: AudioTrack, expected: ExpectedAudio) -> None:
    found = (track.codec, track.channels, track.sample_rate)
    require(
        found == (expected.codec, expected.channels, expected.sample_rate),
        "its audio is {} with {} channels at {} Hz".format(*found),
    )
    if track.codec == "aac" and track.stated_packets:  # Overlapping timestamps can hide audio.
        stored = track.stated_packets * AAC_FRAME / track.sample_rate
        require(abs(stored - expected.seconds) <= 2 * _SLACK_SECONDS, "its audio is not continuous")


def _frames(report: Json, kind: str) -> list[Json]:
    return [frame for frame in report.get("frames", ()) if frame.get("media_type") == kind]


def _check_edges(report: Json, kind: str, last: float, slack: float) -> None:
    stamps = (number(frame.get("best_effort_timestamp_time")) for frame in _frames(report, kind))
    times = [time for time in stamps if time is not None]
    require(times and abs(min(times)) <= 0.05, f"the start of its {kind} does not decode")
    require(abs(max(times) - last) <= slack + 0.01, f"the end of its {kind} does not decode")


async def check_decodes(runner: Runner, path: Path, frames: int) -> None:
    """Decode a short single-track fragment, and check its frame count."""
    decoded: list[str] = []
    finished = await MediaInput(runner, str(path)).listing(
        "frame=media_type", decoded.append, "-skip_loop_filter", "all"
    )
    count = sum(line.startswith("frame|") for line in decoded)
    clean = finished.status == 0 and LogFlag.CORRUPT not in finished.log.flags
    require(clean and count == frames, "a segment does not decode")


async def check_image(runner: Runner, path: Path, size: Size, frames: int = 1) -> tuple[str, ...]:
    require(await anyio.Path(path).is_file(), "no image was written")
    if path.suffix == ".webp" and frames > 1:  # Most FFmpeg builds cannot read these back.
        data = await anyio.Path(path).read_bytes()
        require(_webp_canvas(data) == size, "the animation is cut short or has the wrong size")
        return ("size", "complete")
    reader = MediaInput(runner, str(path), formats="image2,jpeg_pipe,png_pipe,webp_pipe,gif")
    report, finished = await reader.report("-show_entries", _FRAMES)
    sizes = [(frame.get("width"), frame.get("height")) for frame in _frames(report, "video")]
    require(finished.status == 0 and not finished.log.shows_damage, "the image does not decode")
    require(sizes == [(size.width, size.height)] * frames, "the image has the wrong size or length")
    return ("size", "decodes")


def _webp_canvas(data: bytes) -> Size | None:
    riff_size = int.from_bytes(data[4:8], "little")
    if len(data) < 30 or data[8:12] != b"WEBP" or riff_size != len(data) - 8:
        return None
    if data[12:16] == b"VP8X":
        return Size(*(1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27)))
    # The encoder writes a plain image when nothing moves.
    return Size(*(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26)))
