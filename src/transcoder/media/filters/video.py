"""Builds the filter graph that feeds all of a task's video outputs from one decode."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from transcoder.media.codecs.video import Speed
from transcoder.media.colour import is_rgb, source_colour
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.run import UNTAGGED
from transcoder.media.filters import retiming
from transcoder.media.filters.conversion import SCALER, FilterOutput, convert, fixed_size, setparams
from transcoder.media.geometry import has_shape, place
from transcoder.media.streams import TimeRange, VideoStream, VideoTrack
from transcoder.media.timeline import MAX_PAD_SECONDS, FrameGrid
from transcoder.media.verify import accounting

_HIGH_BITS_PER_PIXEL = 0.1
_SHORT_GOP_SECONDS = 2.1
_EPSILON_SECONDS = 3e-6  # Far less than one tick of a track's clock.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# The filter removes one type of side data or all of them. Type 1 is closed captions.
_ALL_BUT_CAPTIONS = ",".join(f"sidedata=delete:type={kind}" for kind in range(40) if kind != 1)


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """A time range of the output, and the seek position in the source that reaches it.

    On a timeline of clips, `video` is that of the job's own input, and `parts` are what is decoded.
    """

    video: VideoStream
    origin: float
    start: Fraction
    end: Fraction
    seek: float | None = None
    has_outliers: bool = False
    is_last: bool = False
    reads_to_end: bool = False  # Also decode and count the source's frames after `end`.
    parts: tuple["Part", ...] = ()

    @property
    def preroll(self) -> float:
        """The seconds that are decoded before the first frame."""
        return (
            self.origin + self.start - (self.video.span.start if self.seek is None else self.seek)
        )

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.is_last

    @property
    def kept(self) -> TimeRange:
        """Frames outside these times of the output are dropped as outliers."""
        span = self.video.span
        if not self.has_outliers:
            return TimeRange(-math.inf, math.inf)
        return TimeRange(span.start - self.origin - 1, span.end - self.origin + 1)

    def frames(self, grid: FrameGrid) -> range:
        return range(grid.index(self.start), grid.index(self.end))


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """What a chunk needs of one clip."""

    clip: int
    input: int
    chunk: Chunk  # On the clip's own clock.
    grid: FrameGrid  # The timeline's.
    frames: range  # Of the whole clip, on that grid.


def clock_options(origin: float, seek: float | None = None) -> list[str]:
    """Input options that put timestamps on the output's timeline, with or without a seek."""
    # If the offset equals an MPEG-TS's start time, FFmpeg 5.1 uses the mapped streams' instead.
    options = ["-copyts", "-itsoffset", f"{_EPSILON_SECONDS - origin:.6f}"]
    if seek is not None:
        options += ["-seek_timestamp", "1", "-noaccurate_seek", "-ss", f"{seek:.6f}"]
    return options


def decoder_options(track: VideoTrack, decoders: frozenset[str]) -> list[str]:
    # Reinitialising the graph would reset `fps`. `scale` handles size changes by itself.
    options = ["-noautorotate", "-reinit_filter", "0"]
    if track.alpha and _ALPHA_DECODERS.get(track.codec) in decoders:
        options += ["-c:v", _ALPHA_DECODERS[track.codec]]  # The native decoder drops alpha.
    return options


def output_options(outputs: Sequence[tuple[FilterOutput, Sequence[str]]]) -> list[str]:
    return [
        word
        for out, arguments in outputs
        for word in ("-map", f"[{out.label}]", "-fps_mode", "passthrough", *UNTAGGED, *arguments)
    ]


def deblock_options(video: VideoStream, outputs: Sequence[FilterOutput], speed: Speed) -> list[str]:
    """Skip deblocking when a high-bit-rate source is scaled well down for every output."""
    track, area = video.track, video.track.shape.size.area
    high_rate = track.bit_rate >= _HIGH_BITS_PER_PIXEL * area * float(video.timing.rate)
    scaled_down = all(_halves_pixels(track, out) for out in outputs)
    invisible = track.codec == "h264" and high_rate and scaled_down
    # Skipped in reference frames too, the error grows until the next keyframe.
    everywhere = speed == "fast" and video.timing.keyframe_gap <= _SHORT_GOP_SECONDS
    return ["-skip_loop_filter", "all" if everywhere else "noref"] if invisible else []


def _halves_pixels(track: VideoTrack, out: FilterOutput) -> bool:
    """Pixels that are cropped away do not count, since cropping hides no blocking."""
    window, picture = place(track, out.size, out.fit)
    return 2 * picture.area <= (window.width * window.height if window else track.shape.size.area)


def graph(
    chunk: Chunk, outputs: Sequence[FilterOutput], accelerator: Accelerator | None = None
) -> str:
    """Convert once, at the largest size, and scale each smaller output from the previous one."""
    track, groups = chunk.video.track, grouped(outputs)
    branches = "".join(f"[g{n}]" for n in range(len(groups)))
    chains = [
        f"[0:{track.index}]{','.join([*preprocess(chunk), f'split={len(groups)}'])}{branches}"
    ]
    for n, group in enumerate(groups):
        out = group[0]
        frames = chunk.frames(out.grid)
        filters = [
            *constant_rate(chunk, out.grid, frames.stop),
            f"trim=start_pts={frames.start}:end_pts={frames.stop}",
            *_select_every_nth(out),
            convert(track, out, chunk.origin, frames, accelerator),
            without_side_data(group),
        ]
        chains += outputs_of(group, f"[g{n}]", filters, n)
    return ";".join(chains)


def grouped(outputs: Sequence[FilterOutput]) -> list[list[FilterOutput]]:
    """In a group, each output can be scaled from the one before."""
    groups: list[list[FilterOutput]] = []
    for out in sorted(outputs, key=lambda out: (out.every, -out.size.area)):
        for group in groups:
            if _can_feed(group[-1], out):
                group.append(out)
                break
        else:
            groups.append([out])
    return groups


def outputs_of(
    group: Sequence[FilterOutput], pad: str, first: Sequence[str], number: int
) -> Iterator[str]:
    """The chains from `pad` to each output. The filters `first` make the first output's frames."""
    captioned = any(out.captions for out in group)
    for at, out in enumerate(group):
        scale = f"scale={out.size.width}:{out.size.height}:{SCALER},setsar=1"
        filters = ",".join([*_select_every_nth(out), scale] if at else first)
        then = (
            f"sidedata=delete,{out.last_filter}"
            if captioned and not out.captions
            else out.last_filter
        )
        if out is group[-1]:
            yield f"{pad}{filters},{then}[{out.label}]"
        else:
            yield f"{pad}{filters},split[t{number}_{at}][s{number}_{at}]"
            yield f"[t{number}_{at}]{then}[{out.label}]"
            pad = f"[s{number}_{at}]"


def without_side_data(group: Sequence[FilterOutput]) -> str:
    """Side data would carry the source's rotation and HDR metadata into the new stream."""
    return _ALL_BUT_CAPTIONS if any(out.captions for out in group) else "sidedata=delete"


def _select_every_nth(out: FilterOutput) -> list[str]:
    return [f"select='not(mod(pts,{out.every}))'"] if out.every > 1 else []


def _can_feed(larger: FilterOutput, out: FilterOutput) -> bool:
    alike = (larger.grid, larger.keep_hdr, larger.fit) == (out.grid, out.keep_hdr, out.fit)
    alike &= has_shape(out.size, Fraction(larger.size.width, larger.size.height))
    return alike and larger.every == 1 and larger.size.area >= out.size.area


def preprocess(chunk: Chunk, name: str = "") -> Iterator[str]:
    """`name` tells the clips in one graph apart."""
    track = chunk.video.track
    yield from retiming.video_filters(chunk.video, chunk.origin)
    yield accounting.log_frames(name)
    if chunk.has_outliers:
        yield f"select='between(t,{chunk.kept.start:.3f},{chunk.kept.end:.3f})'"
    if chunk.reads_to_end:  # A frame past the end would close the graph, and stop the decoder.
        yield f"select='lt(t,{float(chunk.end):.6f})'"
    if track.alpha:
        alpha, colour = f"[alpha{name}]", f"[colour{name}]"
        yield f"split{alpha}{colour};{alpha}{accounting.LOG_TRANSPARENCY};{colour}null"
    yield setparams(source_colour(track), matrix=not is_rgb(track))
    if track.telecined:
        yield fixed_size(track, "interl=1")
        yield from _inverse_telecine(chunk)
    elif track.interlacing:  # Before scaling, which would blend the two fields.
        yield fixed_size(track, "interl=1")
        flagged = track.interlacing == "flagged"
        yield f"bwdif=send_frame:{'auto:interlaced' if flagged else f'{track.interlacing}:all'}"


def _inverse_telecine(chunk: Chunk) -> Iterator[str]:
    """Cycles of five frames count from the video's start, so that all chunks drop the same ones."""
    video, offset = chunk.video, chunk.video.span.start - chunk.origin
    stored, film = video.stored_rate, video.timing.rate.exact
    cycle = max(0, math.floor((chunk.start - offset) * stored / 5) - 1)
    yield f"settb=AVTB,setpts=PTS{-offset:+.6f}/TB"
    yield f"fps={stored}:eof_action=pass:start_time={float(5 * cycle / stored):.6f}"
    # An edit in mid-cycle leaves a field with no match, and that frame is deinterlaced.
    yield f"fieldmatch={video.track.interlacing}:combmatch=full,bwdif=send_frame:auto:interlaced"
    yield f"decimate,settb={1 / film},setpts=N{4 * cycle + round(offset * film):+}"


def constant_rate(chunk: Chunk, grid: FrameGrid, stop: int) -> Iterator[str]:
    """Puts the frames on `grid`, and holds the last until frame `stop` if need be."""
    rate = grid.rate.exact
    # After a seek the start is not padded, so an overshoot shows as missing frames.
    earliest = min(0, math.floor((chunk.video.span.start - chunk.origin) * rate)) / rate
    start = f":start_time={float(earliest):.6f}" if chunk.seek is None else ""
    yield f"fps={grid.rate}:eof_action=pass{start}"
    last_frame = chunk.video.timing.last_frame - chunk.origin
    padding = math.ceil(stop - (last_frame - MAX_PAD_SECONDS) * rate)
    if padding > 0:
        yield f"tpad=stop_mode=clone:stop={padding}"
